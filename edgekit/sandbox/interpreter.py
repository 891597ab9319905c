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
from edgekit.workspace.ignoring import folders_to_top
from edgekit.workspace.listing import ENVIRONMENT_NAMES

_MAX_SYMLINKS = 8
_MAX_FILE_BYTES = 2**20


def python_environment(repository: Path) -> Path | None:
    """The project's venv or conda environment, else the active one, else its pyenv version."""
    folders = folders_to_top(repository)
    for place in (folder / name for folder in folders for name in ENVIRONMENT_NAMES):
        if not place.is_symlink() and ((place / "pyvenv.cfg").is_file() or (place / "conda-meta").is_dir()):
            return place
    if active := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        return Path(active).absolute()
    versions = storage.user_path(os.environ.get("PYENV_ROOT") or "~/.pyenv") / "versions"
    for folder in folders:
        for name in re.findall(r"(?m)^[A-Za-z0-9][\w.-]{0,99}(?=\s*$)", read_text(folder / ".python-version"))[:1]:
            if found := newest_version(versions, name, "bin/python3"):
                return found
    return None


def newest_version(versions: Path, name: str, program: str) -> Path | None:
    """In a version manager's folder: that version, or else the latest that starts with it."""
    later = sorted(versions.glob(f"{name}.*"), key=lambda path: list(map(int, re.findall(r"\d+", path.name))))
    return next((path.resolve() for path in (versions / name, *later[::-1]) if (path / program).exists()), None)


def links_of(program: Path) -> Iterator[Path]:
    """The path and all that it leads through. Each must exist in the sandbox too."""
    for _ in range(_MAX_SYMLINKS):
        yield program
        if not program.is_symlink():
            break
        program = Path(os.path.normpath(program.parent / program.readlink()))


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
        roots += (Path(line) for file in site.glob("*.pth") for line in read_text(file).splitlines())
        for finder in site.glob("__editable__*finder.py"):
            for mapping in re.findall(r"(?m)^MAPPING\b.*", read_text(finder)):
                roots += (Path(package).parent for package in re.findall(r": '(/[^']*)'", mapping))
    return list(dict.fromkeys(root.relative_to(repository) for root in roots if root.is_relative_to(repository)))


def _prefixes(environment: Path) -> Iterator[Path]:
    yield from (program.parent.parent for program in links_of(environment / "bin/python3"))
    for home in re.findall(r"(?m)^home\s*=\s*(/[^\0\r\n]{1,1000})", read_text(environment / "pyvenv.cfg"))[:1]:
        yield Path(os.path.normpath(home.strip())).parent  # a venv made with --copies has no link


def read_text(path: Path) -> str:
    with suppress(OSError, RefusedError):
        return storage.read_small(path, _MAX_FILE_BYTES, "settings").decode("utf-8-sig", errors="replace")
    return ""
