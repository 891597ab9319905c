"""Which Python the project's commands get, and the folders that it needs to run."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

ENVIRONMENT_NAMES = (".venv", "venv")


def python_environment(repository: Path) -> Path:
    """The project's own environment, else the active one, else edgekit's."""
    for name in ENVIRONMENT_NAMES:
        # Not through a link: a repository must not choose what the sandbox can read.
        if (repository / name / "pyvenv.cfg").is_file() and not (repository / name).is_symlink():
            return repository / name
    return Path(os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.prefix)


def runtime_paths(environment: Path) -> Iterator[Path]:
    """The environment, and the installation that its `python` leads to."""
    if (environment / "pyvenv.cfg").is_file():
        yield environment
    executable = environment / "bin" / "python3"
    for _ in range(8):  # each link on the way has to exist in the sandbox too
        prefix = executable.parent.parent
        # Only a real installation, and only its programs and libraries: a prefix may be ~/.local.
        if any(prefix.glob("lib*/python3*/os.py")):
            yield from (prefix / part for part in ("bin", "lib", "lib64") if (prefix / part).is_dir())
        if not executable.is_symlink():
            return
        executable = Path(os.path.normpath(executable.parent / executable.readlink()))
