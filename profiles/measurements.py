"""What `edgekit bench` has measured, here or elsewhere. Plans use it in place of predictions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

import msgspec

from edgekit import storage
from edgekit.errors import RefusedError
from edgekit.profiles.layout import Layout
from edgekit.profiles.profile import Profile

VERSION = 1
_LARGEST_FILE = 16 * 2**20
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**50)]
_Positive = Annotated[float, msgspec.Meta(ge=1e-9, le=1e9)]


@dataclass(frozen=True)
class Hardware:
    cpu: str
    gpu: str  # empty where the run used none
    backend: str

    @classmethod
    def of(cls, profile: Profile, *, on_gpu: bool) -> Self:
        gpu = profile.gpu if on_gpu else None
        return cls(profile.cpu, gpu.name, gpu.backend) if gpu else cls(profile.cpu, "", "cpu")


@dataclass(frozen=True)
class Speed:
    depth: _Count
    first_token_seconds: _Positive
    prefill_tps: _Positive
    decode_tps: _Positive
    decode_range: tuple[_Positive, _Positive]  # over the repeats


@dataclass(frozen=True)
class Measurement:
    hardware: Hardware
    model: str  # the fingerprint of its tensors
    layout: Layout
    threads: int
    date: str
    prompt_tokens: _Count
    load_seconds: _Positive
    speeds: Annotated[tuple[Speed, ...], msgspec.Meta(min_length=1)]  # by depth
    ram_bytes: _Count
    gpu_bytes: _Count  # without the driver's own

    @property
    def case(self) -> object:
        return self.hardware, self.model, self.layout, self.threads

    def covers(self, depths: Iterable[int]) -> bool:
        return set(depths) <= {speed.depth for speed in self.speeds}

    def after(self, earlier: "Measurement") -> "Measurement":
        """Depths that this run left out keep their earlier speeds, and the peaks that they reached."""
        kept = [speed for speed in earlier.speeds if not self.covers([speed.depth])]
        if not kept or earlier.prompt_tokens != self.prompt_tokens:
            return self
        return replace(
            self,
            speeds=tuple(sorted((*self.speeds, *kept), key=lambda speed: speed.depth)),
            ram_bytes=max(self.ram_bytes, earlier.ram_bytes),
            gpu_bytes=max(self.gpu_bytes, earlier.gpu_bytes),
        )


@dataclass(frozen=True)
class Tuning:
    hardware: Hardware
    date: str
    threads: Annotated[int, msgspec.Meta(ge=1, le=512)]
    ubatch: Annotated[int, msgspec.Meta(ge=1, le=8192)]


@dataclass(frozen=True)
class Records:
    measurements: tuple[Measurement, ...]
    tunings: tuple[Tuning, ...] = ()

    def merged(self, other: "Records") -> "Records":
        """Of two records of one case, the later stays."""
        runs: dict[object, Measurement] = {}
        for run in sorted((*self.measurements, *other.measurements), key=lambda one: one.date):
            runs[run.case] = run.after(runs.get(run.case, run))
        tunings = sorted((*self.tunings, *other.tunings), key=lambda one: one.date)
        return Records(tuple(runs.values()), tuple({one.hardware: one for one in tunings}.values()))

    def tuning(self, profile: Profile, *, on_gpu: bool) -> Tuning | None:
        return next((one for one in self.tunings if one.hardware == Hardware.of(profile, on_gpu=on_gpu)), None)

    def of_device(
        self, profile: Profile, model: str, gpu_layers: int, threads: int, *, all_on_gpu: bool
    ) -> Iterator[Measurement]:
        """Runs with this offload whose speed is this profile's own, the latest first."""
        hardware, gpu = Hardware.of(profile, on_gpu=gpu_layers > 0), profile.gpu
        for one in sorted(self.measurements, key=lambda one: one.date, reverse=True):
            if (one.model, one.layout.gpu_layers) != (model, gpu_layers):
                continue
            same_machine = one.hardware == hardware and (all_on_gpu or one.threads == threads)
            same_card = gpu and gpu.backend == one.hardware.backend and gpu.is_product(one.hardware.gpu)
            if same_machine or (all_on_gpu and same_card):
                yield one


NO_RECORDS = Records(())


def saved() -> Records:
    return read(store(), "Delete it to start afresh.") if store().exists() else NO_RECORDS


def save(records: Records) -> None:
    content = {"version": VERSION, **msgspec.to_builtins(saved().merged(records))}
    storage.write_atomically(store(), msgspec.json.encode(content))


def read(path: Path, next_step: str = "Give a file that `edgekit bench --json` wrote.") -> Records:
    try:
        values = msgspec.json.decode(storage.read_small(path, _LARGEST_FILE, "benchmark results").decode("utf-8-sig"))
        version = values.get("version") if isinstance(values, dict) else None
        if version not in (None, VERSION, str(VERSION)):
            raise RefusedError(f"{path} has results of version {version!r}; this edgekit reads {VERSION}. Update it.")
        return msgspec.convert(values, Records)
    except UnicodeDecodeError:
        raise RefusedError(f"{path} is not UTF-8 text. {next_step}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise RefusedError(f"{path} does not hold benchmark results: {error}. {next_step}") from None


def store() -> Path:
    return storage.home() / "measurements.json"
