"""Profiles as TOML: the built-in ones, and users' own files."""

import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import msgspec
import tomli_w

from edgekit.profiles.profile import DataSource, Gpu, Processor, Profile
from edgekit.system import storage
from edgekit.system.display import MIB
from edgekit.system.errors import RefusedError

_VERSION = 1
_MAX_FILE_BYTES = 64 * 1024
_NAME = re.compile(r"\w[\w.-]{0,63}")
_RESERVED_NAMES = ("all", "generic", "here")  # these mean something else to `bench --profile`
_ALIASES = {"rtx-3050": "rtx-3050-laptop", "rtx-4050": "rtx-4050-laptop"}
_BACKENDS = ("cuda", "metal", "vulkan", "rocm", "sycl", "opencl", "musa")
_DRIVER_MIB = {"cuda": 140, "rocm": 140}  # reported for CUDA on small cards

# The lower bounds catch a size written in GB.
_Mib = Annotated[int, msgspec.Meta(ge=128, le=2**24)]
_Rate = Annotated[float, msgspec.Meta(ge=1, le=10**6)]


class _GpuTable(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    backend: str
    memory_mib: _Mib
    bandwidth: _Rate
    name: str = ""
    unified: bool = False
    driver_mib: Annotated[int, msgspec.Meta(ge=0, le=2**16)] | None = None
    prefill_tps: _Rate | None = None
    toolkit: str = ""

    def __post_init__(self) -> None:
        self.backend = self.backend.strip().lower()
        if self.backend not in _BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(_BACKENDS)}")


class _ProfileTable(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    description: str = ""
    source: DataSource = "reported"
    host_mib: _Mib
    host_bandwidth: _Rate
    threads: Annotated[int, msgspec.Meta(ge=1, le=512)]
    processor: Processor = "x86"
    cpu: str = ""
    gpu: _GpuTable | None = None


@cache
def builtin_profiles() -> Mapping[str, Profile]:
    tables = tomllib.loads(files(__package__).joinpath("builtin.toml").read_text(encoding="utf-8"))
    return {name: _profile(name, msgspec.convert(table, _ProfileTable)) for name, table in tables.items()}


def generic_profiles() -> Mapping[str, Profile]:
    """The built-in profiles that stand for a class of devices and name no product."""
    return {name: p for name, p in builtin_profiles().items() if not (p.gpu and p.gpu.name)}


def all_profiles() -> tuple[list[Profile], list[str]]:
    """Every profile, and an error message for each of the user's files that could not be read."""
    known, errors = dict(builtin_profiles()), []
    for name, path in user_files().items():
        try:
            known[name] = read_profile(path)
        except RefusedError as error:
            known.pop(name, None)
            errors.append(str(error))
    return list(known.values()), errors


def user_files() -> dict[str, Path]:
    found = sorted(path for path in folder().glob("[!.]*") if path.suffix.lower() == ".toml")
    return {path.stem.lower(): path for path in found}


def folder() -> Path:
    return storage.home() / "profiles"


def named_profile(reference: str) -> Profile:
    """Find a profile by name, the user's own before a built-in one, or by the path of its file."""
    name, path = reference.strip().lower(), storage.user_path(reference.strip())
    if own := user_files().get(name):
        return read_profile(own)
    if builtin := builtin_profiles().get(_ALIASES.get(dashed := "-".join(name.split()), dashed)):
        return builtin
    if name.endswith(".toml") or "/" in name:
        return read_profile(path)
    known = [*user_files(), *builtin_profiles()]
    # The same card in full comes before another card that is spelled alike.
    close = [full for full in known if f"-{dashed}-" in f"-{full}-"] or get_close_matches(dashed, known, n=1)
    suggestion = f" Did you mean {' or '.join(close[:3])}?" if close else ""
    raise RefusedError(
        f"There is no profile {reference}.{suggestion} "
        f"Choose from {', '.join(generic_profiles())}, another that `edgekit profiles` lists, or a .toml file."
    )


def read_profile(path: Path) -> Profile:
    example = "`edgekit profiles gpu-4gb` prints an example."
    try:
        values = tomllib.loads(storage.read_small(path, _MAX_FILE_BYTES, "a profile").decode("utf-8-sig"))
        if str(version := values.pop("version", _VERSION)) != str(_VERSION):
            raise RefusedError(f"{path} is a profile of version {version!r}; this edgekit reads {_VERSION}. Update it.")
        values |= {key: str(values[key]).strip().lower() for key in ("source", "processor") if key in values}
        return _profile(path.stem, msgspec.convert(values, _ProfileTable))
    except UnicodeDecodeError:
        raise RefusedError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RefusedError(f"{path} is not valid TOML: {error}. {example}") from None
    except msgspec.ValidationError as error:
        raise RefusedError(f"{path} has a mistake: {str(error).replace('$.', '')}. {example}") from None


def as_toml(profile: Profile) -> str:
    table = _ProfileTable(
        description=profile.description,
        source=profile.source,
        host_mib=profile.host_bytes // MIB,
        host_bandwidth=profile.host_bandwidth,
        threads=profile.threads,
        processor=profile.processor,
        cpu=profile.cpu,
    )
    if gpu := profile.gpu:
        memory_mib, driver_mib = gpu.memory_bytes // MIB, -(-gpu.driver_bytes // MIB)
        table.gpu = _GpuTable(
            gpu.backend, memory_mib, gpu.bandwidth, gpu.name, gpu.unified, driver_mib, gpu.prefill_tps, gpu.toolkit
        )
    return tomli_w.dumps({"version": _VERSION, "source": profile.source} | msgspec.to_builtins(table))


def file_for(name: str, *, overwrite: bool) -> Path:
    """Where to save a new profile."""
    name = name.strip().lower().removesuffix(".toml")
    if not _NAME.fullmatch(name):
        raise RefusedError(f"{name!r} cannot name a profile. Use up to 64 letters, digits and dashes, as in my-laptop.")
    if name in builtin_profiles() or name in _RESERVED_NAMES:
        raise RefusedError(f"{name} is a built-in name. Choose another, such as my-laptop.")
    path = user_files().get(name, folder() / f"{name}.toml")
    storage.check_output(path, overwrite=overwrite)
    return path


def _profile(name: str, table: _ProfileTable) -> Profile:
    return Profile(
        name,
        table.description or name,
        table.host_mib * MIB,
        table.host_bandwidth,
        table.threads,
        _gpu(table.gpu) if table.gpu else None,
        processor=table.processor,
        source=table.source,
        cpu=table.cpu,
    )


def _gpu(table: _GpuTable) -> Gpu:
    driver_mib = _DRIVER_MIB.get(table.backend, 0) if table.driver_mib is None else table.driver_mib
    return Gpu(
        table.backend,
        table.memory_mib * MIB,
        table.bandwidth,
        table.unified or table.backend == "metal",
        name=table.name,
        driver_bytes=driver_mib * MIB,
        prefill_tps=table.prefill_tps,
        toolkit=table.toolkit,
    )
