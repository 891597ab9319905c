"""File access under a root folder that never follows a symlink.

Paths are opened one component at a time with O_NOFOLLOW. Checking a path and then opening it would be a race.
"""

import errno
import os
import secrets
import stat
import subprocess
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from edgekit.workspace import metadata

TEMPORARY_PREFIX = ".edgekit-"  # of every name that edgekit gives to a file of its own in a project or a copy
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
MAX_PATH_LENGTH = 700  # leaves room for the root under macOS's 1,024
_BLOCK_BYTES = 4096  # so that empty files count


@contextmanager
def folder(root: Path, name: str, *, create: bool = False) -> Iterator[int]:
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in filter(None, name.split("/")):
            if part == "..":
                raise PermissionError(errno.EACCES, f"{name} leads out of the project")
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=descriptor)
            descriptor, outer = os.open(part, _FOLDER, dir_fd=descriptor), descriptor
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def parent(root: Path, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """Yield a descriptor of the folder that holds `name`, and the last component of `name`."""
    above, _, basename = name.rpartition("/")
    with folder(root, above, create=create) as descriptor:
        yield descriptor, basename


def open_file(root: Path, name: str) -> BinaryIO:
    """Open a regular file for reading. Anything else is refused, since reading a FIFO or device might never end."""
    with parent(root, name) as (dir_fd, basename):
        descriptor = os.open(basename, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=dir_fd)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, f"{name} is not a regular file")
    return os.fdopen(descriptor, "rb")


def create_file(
    dir_fd: int,
    name: str,
    data: bytes,
    permissions: int | None,
    *,
    executable: bool = False,
    inherited: metadata.Metadata | None = None,
) -> None:
    """With no `permissions`, the umask decides them."""
    default = 0o777 if executable else 0o666
    with os.fdopen(os.open(name, _NEW_FILE, default if permissions is None else 0o600, dir_fd=dir_fd), "wb") as file:
        file.write(data)
        file.flush()
        if inherited:
            metadata.write(file.fileno(), inherited)
        if permissions is not None:
            os.fchmod(file.fileno(), permissions)
        os.fsync(file.fileno())


def write_file(root: Path, name: str, data: bytes, permissions: int | None, *, executable: bool = False) -> None:
    """Replace a file atomically."""
    with _replacing(root, name) as (dir_fd, partial):
        create_file(dir_fd, partial, data, permissions, executable=executable)


def write_link(root: Path, name: str, target: bytes) -> None:
    with _replacing(root, name) as (dir_fd, partial):
        os.symlink(target, partial, dir_fd=dir_fd)


@contextmanager
def _replacing(root: Path, name: str) -> Iterator[tuple[int, str]]:
    partial = TEMPORARY_PREFIX + secrets.token_hex(6)
    with parent(root, name, create=True) as (dir_fd, basename):
        try:
            yield dir_fd, partial
            os.rename(partial, basename, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(partial, dir_fd=dir_fd)


def walk(
    root: Path, start: str = "", skip: Container[str] = (), *, unlock: bool = False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each entry with its path, except folders named in `skip`. An entry is valid only until the next.

    `unlock` makes unreadable folders accessible. That can follow symlinks, so no command may be running.
    """
    pending = [start]
    while pending:
        name = pending.pop()
        if unlock and not os.access(root / name, os.R_OK | os.W_OK | os.X_OK):
            with suppress(OSError):
                (root / name).chmod(stat.S_IRWXU)
        with suppress(OSError), folder(root, name) as dir_fd:  # deleted, unreadable, or replaced by a symlink
            for entry in list(os.scandir(dir_fd)):
                path = f"{name}/{entry.name}" if name else entry.name
                is_folder = entry.is_dir(follow_symlinks=False)
                if len(path) <= MAX_PATH_LENGTH and not (is_folder and entry.name in skip):
                    if is_folder:
                        pending.append(path)
                    yield path, entry


def tree_bytes(root: Path, *, unlock: bool = False) -> int:
    """The total size of a tree. A sparse file counts at its full length, which is what reading it costs."""
    total = 0
    for _, entry in walk(root, unlock=unlock):
        with suppress(OSError):
            total += size_on_disk(entry.stat(follow_symlinks=False).st_size)
    return total


def size_on_disk(size: int) -> int:
    return max(size, _BLOCK_BYTES)


def remove_tree(root: Path) -> None:
    """Delete a tree with `rm`. shutil.rmtree fails on unreadable or very deep folders, which a command can make."""

    def run(program: str, *options: str) -> bytes:
        argv = [program, *options, str(root.absolute())]
        return subprocess.run(argv, env={"PATH": f"{os.defpath}:{os.environ.get('PATH')}"}, capture_output=True).stderr

    if os.path.lexists(root) and run("rm", "-rf"):
        run("chmod", "-R", "u+rwX")
        if stderr := run("rm", "-rf"):
            raise OSError(errno.EIO, stderr.decode(errors="replace").splitlines()[0])
