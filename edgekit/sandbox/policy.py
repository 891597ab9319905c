"""The sandbox policy: the paths and environment variables that commands get, in every kind of sandbox."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from edgekit.sandbox import interpreter, toolchains
from edgekit.sandbox.settings import SandboxSettings
from edgekit.sandbox.toolchains import COMMANDS, HOME_MARK, PACKAGES, Toolchains
from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.workspace import nofollow

TMPFS_BYTES = 2**30  # size limit of each in-memory folder, such as /dev/shm
SYSTEM_PATHS = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")))
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_NPM_SETTINGS = (Path("/usr/etc/npmrc"), Path("/usr/local/etc/npmrc"))
# These hold sockets and devices.
_SPECIAL = tuple(map(Path, ("/run", "/var/run", "/private/var/run", "/proc", "/sys", "/dev")))
NONINTERACTIVE_ENV = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
    # Python would run stale bytecode after an edit that keeps a file's size, made within the same second.
    "PYTHONDONTWRITEBYTECODE": "1",
}
_OFFLINE_ENV = {"PIP_RETRIES": "0", "UV_OFFLINE": "1", "UV_NO_SYNC": "1", "npm_config_offline": "true"}


@dataclass(frozen=True)
class SandboxPolicy:
    repository: Path
    settings: SandboxSettings
    environment: Path
    is_project_environment: bool  # False: `environment` is edgekit's own
    runtime: tuple[Path, ...]  # what the Python environment needs, besides the system's folders
    user_paths: tuple[Path, ...]  # what the user shared with --read-only
    imports_project: bool = True
    toolchains: Toolchains = field(default_factory=Toolchains)

    @classmethod
    def for_repository(cls, repository: Path, settings: SandboxSettings, own_env: Path | None = None) -> Self:
        """`own_env` is a Python environment to use instead, for a program that must not import the project."""
        found = own_env or interpreter.python_environment(repository)
        environment = found or interpreter.own_environment()
        runtime = tuple(
            path
            for path in interpreter.runtime_paths(environment, repository)
            if not any(map(path.is_relative_to, SYSTEM_PATHS)) and not _reason_not_to_share(path, repository)
        )
        user_paths = tuple(Path(os.path.normpath(path)) for path in settings.read_only)
        for path in user_paths:
            if reason := _reason_not_to_share(path, repository):
                raise RefusedError(f"{path} cannot be lent to the sandbox: {reason}")
        lent = [path for path in user_paths if path.name == PACKAGES and repository in path.parents]
        tools = _shareable(Toolchains() if own_env else toolchains.find(repository), repository, lent)
        user_paths = tuple(path for path in user_paths if path not in lent)
        return cls(repository, settings, environment, bool(found), runtime, user_paths, not own_env, tools)

    @property
    def read_only(self) -> tuple[Path, ...]:
        caches = (cache.path for cache in self.toolchains.caches if cache.read_only_variable or not cache.needs_writes)
        return tuple(dict.fromkeys((*self.runtime, *self.user_paths, *self.toolchains.programs, *caches)))

    @property
    def packages(self) -> list[Path]:
        """The project's node_modules folders."""
        return self.toolchains.packages

    @property
    def carry(self) -> tuple[str, ...]:
        return *self.settings.carry, *self.toolchains.carry

    @property
    def credentials(self) -> list[Path]:
        """Files in shared folders that may hold a password or a token."""
        found = (
            path.resolve() for path in (*self.toolchains.credentials, *_NPM_SETTINGS, self.environment / "pip.conf")
        )
        shared = (*SYSTEM_PATHS, *self.read_only)
        return [path for path in dict.fromkeys(found) if path.is_file() and any(map(path.is_relative_to, shared))]

    @property
    def mounted(self) -> list[str]:
        """The shared folders that are inside the project, as relative paths."""
        shared = (*self.read_only, *self.packages)
        return [str(path.relative_to(self.repository)) for path in shared if self.repository in path.parents]

    def prepare_mounts(self, copy: Path, paths: tuple[Path, ...]) -> Iterator[Path]:
        """Create a mount point for each path and yield it. Skip it if a command left a symlink in the way."""
        for path in dict.fromkeys(paths):
            with suppress(OSError):
                if self.repository in path.parents:
                    with nofollow.folder(copy, str(path.relative_to(self.repository)), create=True):
                        pass
                yield path

    def variables(self, home: Path, *, with_toolchains: bool = True, has_overlays: bool = False) -> dict[str, str]:
        """The environment of a confined command, except PATH."""
        own = {"HOME": str(home), "LANG": "C.UTF-8"}
        if with_toolchains:
            own |= {name: value.replace(HOME_MARK, str(home)) for name, value in self.toolchains.variables.items()}
        if with_toolchains and not has_overlays:
            own |= {one.read_only_variable: str(one.path) for one in self.toolchains.caches if one.read_only_variable}
        return NONINTERACTIVE_ENV | _OFFLINE_ENV | own | self.settings.variables

    def bin_folders(self, home: Path | None = None, *, with_environment: bool = True) -> list[str]:
        """The folders to put in front of the system's PATH. Given the sandbox's home, the toolchains' too."""
        folders = [path if path.name == "bin" else path / "bin" for path in self.user_paths]
        if with_environment:
            folders.insert(0, self.environment / "bin")
        found = [str(path) for path in folders if path.is_dir()]
        if home and self.toolchains.commands:
            others = (str(path) for path in self.toolchains.path if str(path) not in SYSTEM_PATH.split(":"))
            found += [str(home / COMMANDS), *others]
        return list(dict.fromkeys(found))

    def python_path(self, root: Path) -> list[str]:
        """PYTHONPATH entries that make the copy at `root` win over an editable install of the project."""
        folders = interpreter.import_roots(self.environment, self.repository) if self.imports_project else []
        return [str(root / inner) for inner in folders]


def _shareable(found: Toolchains, repository: Path, lent: list[Path]) -> Toolchains:
    """Leave out what is missing, what the sandbox has anyway, and what must not be shared."""

    def is_allowed(path: Path) -> bool:
        return path.is_absolute() and not (path.is_relative_to(repository) or _reason_not_to_share(path, repository))

    programs = {path for path in found.programs if not any(map(path.is_relative_to, (*SYSTEM_PATHS, Path("/etc"))))}
    programs = set(filter(is_allowed, programs))
    return replace(
        found,
        commands={name: real for name, real in found.commands.items() if _is_unusual(name, real)},
        programs=sorted(path for path in programs if programs.isdisjoint(path.parents)),
        caches=[cache for cache in found.caches if cache.path.is_dir() and is_allowed(cache.path)],
        packages=list(dict.fromkeys([*found.packages, *lent])),
    )


def _is_unusual(name: str, real: Path) -> bool:
    """Whether the system's PATH would lead elsewhere."""
    usual = shutil.which(name, path=SYSTEM_PATH)
    return not (usual and Path(usual).resolve() == real.resolve())


def _reason_not_to_share(path: Path, repository: Path) -> str | None:
    """Why a path must not be shared with the sandbox; None if it may be."""
    real = Path(os.path.realpath(path))
    if not (real.is_dir() or real.is_file()):
        return "it is not a file or a folder. Check the path."
    if any(a.is_relative_to(b) or b.is_relative_to(a) for a in (path, real) for b in _SPECIAL):
        return "it holds the system's sockets or devices. Name only what the tests read."
    if Path.home().resolve().is_relative_to(real) or storage.home().resolve().is_relative_to(real):
        return "it holds your home folder or edgekit's sessions. Name only what the tests read."
    if real == repository or real == Path("/tmp").resolve():
        return "commands have their own copy of it. Name only what the tests read."
    if repository in path.parents and real != path:
        return "it is reached by a link in the project, which could lead anywhere. Name the real place."
    if repository in path.parents and not real.is_dir():
        return "it is a file in the project. Use --carry for it."
    return None
