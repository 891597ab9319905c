"""Sandbox settings. They come from the user's config file, environment and flags, never from a project."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import psutil

from edgekit.system import storage
from edgekit.system.config import SandboxTable, config_file, from_environment, read_config
from edgekit.system.display import GIB, MIB
from edgekit.system.errors import RefusedError
from edgekit.system.units import read_size

_MIN_MEMORY = 64 * MIB


def _default_memory() -> int:
    return min(4 * GIB, psutil.virtual_memory().total // 2)


@dataclass(frozen=True)
class Limits:
    """Limits for each command. `growth` instead limits the workspace's disk growth over the session."""

    memory: int = field(default_factory=_default_memory)
    processes: int = 1024  # including threads
    growth: int = 2_000_000_000
    cpus: float | None = None  # in Docker; None: all but one


@dataclass(frozen=True)
class SandboxSettings:
    image: str | None = None
    read_only: tuple[Path, ...] = ()
    carry: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    git_history: bool = True


def read_settings(
    repository: Path, image: str | None = None, read_only: tuple[Path, ...] = (), carry: tuple[str, ...] = ()
) -> SandboxSettings:
    """Merge [sandbox], this project's table, the environment and the flags. Later values win; lists add up."""
    path = config_file()
    if path.exists() and path.resolve().is_relative_to(repository):
        raise RefusedError(f"{path} lies in the project, which may not set its own sandbox. Move EDGEKIT_HOME out.")
    config = read_config()
    own = [table for name, table in config.projects.items() if _is_same_project(name, repository, path)]
    tables = [config.sandbox, *own, _from_environment()]
    last = {key: value for table in tables for key, value in msgspec.structs.asdict(table).items() if value is not None}
    sizes = {key: _size(key, last[key]) for key in ("memory", "growth") if key in last}
    return SandboxSettings(
        image or last.get("image"),
        (*(repository / storage.user_path(name) for table in tables for name in table.read_only), *read_only),
        (*(pattern for table in tables for pattern in table.carry), *carry),
        {name: value for table in tables for name, value in table.variables.items()},
        Limits(**sizes, **{key: last[key] for key in ("processes", "cpus") if key in last}),
        last.get("git_history", True),
    )


def _is_same_project(name: str, repository: Path, config: Path) -> bool:
    project = storage.user_path(name)
    if not project.is_absolute():
        raise RefusedError(f"{config}: the project {name} needs its full path, starting with / or ~.")
    return os.path.exists(project) and project.samefile(repository)  # noqa: PTH110 (never raises)


def _from_environment() -> SandboxTable:
    values = {}
    for key in ("image", "memory", "processes", "growth", "cpus", "git_history"):
        if setting := from_environment(f"sandbox.{key}"):
            values[key] = setting.value
    try:
        return msgspec.convert(values, SandboxTable, strict=False)
    except msgspec.ValidationError as error:
        raise RefusedError(f"An EDGEKIT_SANDBOX_ variable has a mistake: {str(error).replace('$.', '')}.") from None


def _size(key: str, text: str) -> int:
    source = setting.source if (setting := from_environment(f"sandbox.{key}")) else config_file()
    try:
        size = read_size(text)
    except RefusedError as error:
        raise RefusedError(f"{source}: {error}") from None
    if key == "memory" and size < _MIN_MEMORY:
        raise RefusedError(f"{source}: no command could run in {text} of memory. Give at least 64MiB.")
    return size
