"""A device as the planner sees it."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from edgekit.display import MIB
from edgekit.errors import RefusedError


@dataclass(frozen=True)
class Gpu:
    backend: str
    memory_bytes: int  # free for the model
    bandwidth: float  # GB/s
    unified: bool = False  # its memory is the host's
    device: str | None = None  # the engine's name for it, on this machine


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    host_bytes: int  # RAM free for the model
    host_bandwidth: float  # GB/s
    threads: int
    gpu: Gpu | None = None
    warnings: tuple[str, ...] = ()

    @property
    def budget_bytes(self) -> int:
        """The memory that decides how large a model runs at full speed."""
        return self.gpu.memory_bytes if self.gpu else self.host_bytes


@cache
def generic_profiles() -> Mapping[str, Profile]:
    tables = tomllib.loads(files(__package__).joinpath("generic.toml").read_text(encoding="utf-8"))
    return {name: _profile(name, table) for name, table in tables.items()}


def named_profile(name: str) -> Profile:
    profile = generic_profiles().get(name.strip().lower())
    if profile is None:
        raise RefusedError(f"There is no profile {name}. Choose from {', '.join(generic_profiles())}.")
    return profile


def _profile(name: str, table: dict[str, Any]) -> Profile:
    gpu = table.get("gpu")
    return Profile(
        name,
        table["description"],
        table["host_mib"] * MIB,
        table["host_bandwidth"],
        table["threads"],
        Gpu(gpu["backend"], gpu["memory_mib"] * MIB, gpu["bandwidth"], gpu.get("unified", False)) if gpu else None,
    )
