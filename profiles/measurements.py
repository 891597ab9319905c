"""What `edgekit bench` has measured, here or elsewhere. Plans use it in place of predictions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

import msgspec

from edgekit.profiles.layout import Layout
from edgekit.profiles.profile import Profile
from edgekit.system import storage
from edgekit.system.errors import RefusedError

VERSION = 1
_MAX_FILE_BYTES = 16 * 2**20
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
    depth: _Count  # tokens already in the context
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
    def key(self) -> object:
        """Equal for two runs of the same benchmark."""
        return self.hardware, self.model, self.layout, self.threads

    def covers(self, depths: Iterable[int]) -> bool:
        return set(depths) <= {speed.depth for speed in self.speeds}

    def merged_with(self, earlier: "Measurement") -> "Measurement":
        """This run, plus an earlier run's speeds at the depths that this one left out, and its peaks."""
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
        """Both sets of records. Where two are of the same benchmark, the later wins."""
        runs: dict[object, Measurement] = {}
        for run in sorted((*self.measurements, *other.measurements), key=lambda record: record.date):
            runs[run.key] = run.merged_with(runs.get(run.key, run))
        tunings = sorted((*self.tunings, *other.tunings), key=lambda record: record.date)
        return Records(tuple(runs.values()), tuple({tuning.hardware: tuning for tuning in tunings}.values()))

    def tuning(self, profile: Profile, *, on_gpu: bool) -> Tuning | None:
        hardware = Hardware.of(profile, on_gpu=on_gpu)
        return next((tuning for tuning in self.tunings if tuning.hardware == hardware), None)

    def runs_on(
        self, profile: Profile, model: str, gpu_layers: int, threads: int, *, all_on_gpu: bool
    ) -> Iterator[Measurement]:
        """The runs of this model and offload on the profile's own hardware, latest first."""
        hardware, gpu = Hardware.of(profile, on_gpu=gpu_layers > 0), profile.gpu
        for run in sorted(self.measurements, key=lambda record: record.date, reverse=True):
            if (run.model, run.layout.gpu_layers) != (model, gpu_layers):
                continue
            same_machine = run.hardware == hardware and (all_on_gpu or run.threads == threads)
            same_card = gpu and gpu.backend == run.hardware.backend and gpu.is_product(run.hardware.gpu)
            if same_machine or (all_on_gpu and same_card):
                yield run


NO_RECORDS = Records(())


def saved() -> Records:
    return read(store_path(), "Delete it to start afresh.") if store_path().exists() else NO_RECORDS


def save(records: Records) -> None:
    content = {"version": VERSION, **msgspec.to_builtins(saved().merged(records))}
    storage.write_atomically(store_path(), msgspec.json.encode(content))


def read(path: Path, next_step: str = "Give a file that `edgekit bench --json` wrote.") -> Records:
    try:
        values = msgspec.json.decode(storage.read_small(path, _MAX_FILE_BYTES, "benchmark results").decode("utf-8-sig"))
        version = values.get("version") if isinstance(values, dict) else None
        if version not in (None, VERSION, str(VERSION)):
            raise RefusedError(f"{path} has results of version {version!r}; this edgekit reads {VERSION}. Update it.")
        return msgspec.convert(values, Records)
    except UnicodeDecodeError:
        raise RefusedError(f"{path} is not UTF-8 text. {next_step}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise RefusedError(f"{path} does not hold benchmark results: {error}. {next_step}") from None


def store_path() -> Path:
    return storage.home() / "measurements.json"
