"""Find the project's Python environment, and the folders that it needs inside a sandbox.

The project controls its symlinks and pyvenv.cfg, so every path that they lead to is checked.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.workspace.listing import ENVIRONMENT_NAMES, path_in_repository

_MAX_SYMLINKS = 8
_MAX_FILE_BYTES = 2**20


def python_environment(repository: Path) -> Path | None:
    """The project's venv or conda environment, else the active one, else its pyenv version."""
    folders = [repository, *repository.parents[: (path_in_repository(repository) or "").count("/")]]
    for place in (folder / name for folder in folders for name in ENVIRONMENT_NAMES):
        if not place.is_symlink() and ((place / "pyvenv.cfg").is_file() or (place / "conda-meta").is_dir()):
            return place
    if active := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        return Path(active).absolute()
    versions = storage.user_path(os.environ.get("PYENV_ROOT") or "~/.pyenv") / "versions"
    for folder in folders:
        for name in re.findall(r"(?m)^[A-Za-z0-9][\w.-]{0,99}(?=\s*$)", _text(folder / ".python-version"))[:1]:
            patches = sorted(versions.glob(f"{name}.*"), key=lambda path: (len(path.name), path.name), reverse=True)
            if found := [path for path in (versions / name, *patches) if (path / "bin/python3").exists()]:
                return found[0].resolve()
    return None


def own_environment() -> Path:
    return Path(sys.prefix)


def runtime_paths(environment: Path, repository: Path) -> Iterator[Path]:
    """Yield the environment and the base installation that its `python` links to."""
    if (environment / "pyvenv.cfg").is_file():
        yield environment
    for prefix in dict.fromkeys(_prefixes(environment)):
        real = Path(os.path.realpath(prefix))
        if real.is_relative_to(repository) and prefix != environment:
            continue
        # Share only a real installation, and only its programs and libraries, since a prefix may be ~/.local.
        if any(real.glob("lib*/python3*/os.py")):
            for part in ("bin", "lib", "lib64", *(("share", "include") if (real / "conda-meta").is_dir() else ())):
                if (real / part).is_dir() and (real / part).resolve().is_relative_to(real):
                    yield prefix / part


def site_folders(environment: Path) -> list[Path]:
    return sorted(environment.glob("lib/python*/*-packages"))


def import_roots(environment: Path, repository: Path) -> list[Path]:
    """The folders that Python imports the project from, relative to the repository."""
    roots = [repository / "src", repository]
    for site in site_folders(environment):
        roots += (Path(line) for file in site.glob("*.pth") for line in _text(file).splitlines())
        for finder in site.glob("__editable__*finder.py"):
            for mapping in re.findall(r"(?m)^MAPPING\b.*", _text(finder)):
                roots += (Path(package).parent for package in re.findall(r": '(/[^']*)'", mapping))
    return list(dict.fromkeys(root.relative_to(repository) for root in roots if root.is_relative_to(repository)))


def _prefixes(environment: Path) -> Iterator[Path]:
    executable = environment / "bin" / "python3"
    for _ in range(_MAX_SYMLINKS):  # every link in the chain must exist in the sandbox too
        yield executable.parent.parent
        if not executable.is_symlink():
            break
        executable = Path(os.path.normpath(executable.parent / executable.readlink()))
    for home in re.findall(r"(?m)^home\s*=\s*(/[^\0\r\n]{1,1000})", _text(environment / "pyvenv.cfg"))[:1]:
        yield Path(os.path.normpath(home.strip())).parent  # a venv made with --copies has no link


def _text(path: Path) -> str:
    with suppress(OSError, RefusedError):
        return storage.read_small(path, _MAX_FILE_BYTES, "settings").decode("utf-8-sig", errors="replace")
    return ""
