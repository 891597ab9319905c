"""The state folder, checks on paths and disk space, and atomic writes."""

import fcntl
import glob
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic, sleep

from edgekit.system.display import file_size
from edgekit.system.errors import EdgekitError, RefusedError

_LOCK_POLL_SECONDS = 0.02


def user_path(text: str | Path) -> Path:
    """Expand ~, which the shell does not do in --repo=~/x."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own method raises on an unknown user)


def real_path(path: Path) -> Path:
    """Resolve all links but the file's own: in the hub cache, two files may link to one blob."""
    return path.parent.resolve() / path.name


def home() -> Path:
    import platformdirs  # here, like psutil below, so that `--help` does not wait for it

    if given := os.environ.get("EDGEKIT_HOME"):
        return user_path(given).absolute()
    usual = Path(platformdirs.user_data_dir("edgekit"))
    # Under Seatbelt, commands run in a folder in here, and the space in `Application Support` breaks many builds.
    return user_path("~/.local/share/edgekit") if sys.platform == "darwin" and not usual.exists() else usual


def read_small(path: Path, limit: int, expected: str) -> bytes:
    if not path.is_file():
        raise RefusedError(f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    if path.stat().st_size > limit:
        raise RefusedError(f"{path} is over {limit // 1024:,} KiB, too large for {expected}. Check the path.")
    return path.read_bytes()


def check_output(path: Path, *, overwrite: bool) -> None:
    """Refuse an unusable output path before any slow work starts."""
    if path.exists() and not path.is_file():
        raise RefusedError(f"{path} is a folder or a device. Give the name of a file to write.")
    if path.exists() and not overwrite:
        raise RefusedError(f"{path} already exists. Choose another name, or add --force to replace it.")
    if not can_write_in(folder := nearest_existing(path.parent)):
        raise RefusedError(f"{folder} is not a folder that you can write to. Choose another place for {path.name}.")


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())


def can_write_in(folder: Path) -> bool:
    """Whether the folder is writable, or could be created."""
    return (existing := nearest_existing(folder)).is_dir() and os.access(existing, os.W_OK)


def check_free_space(folder: Path, needed: int) -> None:
    folder = nearest_existing(folder)
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise EdgekitError(
            f"{folder} has {file_size(free)} free and this needs {file_size(needed)}. "
            "Free some space or write to another disk."
        )


@contextmanager
def lock_folder(folder: Path, if_busy: EdgekitError, *, shared: bool = False, wait: float = 0) -> Iterator[None]:
    """Lock the folder itself, which filelock cannot: on NFS, a folder with an open lock file cannot be deleted.

    The system releases the lock of a killed process.
    """
    lock, deadline = os.open(folder, os.O_RDONLY), monotonic() + wait
    try:
        while True:
            try:
                fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if monotonic() >= deadline:
                    raise if_busy from None
                sleep(_LOCK_POLL_SECONDS)
        yield
    finally:
        os.close(lock)


@contextmanager
def scratch_beside(path: Path, suffix: str) -> Iterator[Path]:
    """A temporary name on the same disk as `path`, removed on the way out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.{suffix}")
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` only if the block succeeds."""
    with scratch_beside(path, "partial") as partial:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)


def clear_abandoned(folder: Path, name: str | None = None) -> None:
    """Delete the partial files of dead processes in a folder: all of them, or those for `name`."""
    import psutil

    for partial in folder.glob(f".{glob.escape(name) if name else '*'}.*.partial"):
        pid = partial.name.split(".")[-2]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
            partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_output(path) as partial:
        partial.write_bytes(content)
