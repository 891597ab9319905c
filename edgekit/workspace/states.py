"""Read what a path holds, and replace it."""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, Self

from edgekit.workspace import nofollow


@dataclass(frozen=True)
class FileState:
    kind: Literal["file", "link", "folder", "special"]
    content: bytes = b""  # for a symlink, its target
    executable: bool = False
    permissions: int | None = field(default=None, compare=False)  # None: the umask decides


FOLDER = FileState("folder")


@dataclass(frozen=True)
class Swap:
    name: str
    before: FileState | None
    after: FileState | None

    def reversed(self) -> Self:
        return type(self)(self.name, self.after, self.before)


def read_state(root: Path, name: str) -> FileState | None:
    """None if the path does not exist, or is behind a symlink."""
    try:
        with nofollow.parent(root, name) as (dir_fd, basename):
            mode = os.lstat(basename, dir_fd=dir_fd).st_mode
            if stat.S_ISLNK(mode):
                return FileState("link", os.readlink(os.fsencode(basename), dir_fd=dir_fd))
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise
    if not stat.S_ISREG(mode):
        return FileState("folder", permissions=stat.S_IMODE(mode)) if stat.S_ISDIR(mode) else FileState("special")
    with nofollow.open_file(root, name) as file:
        return FileState("file", file.read(), bool(mode & stat.S_IXUSR), stat.S_IMODE(mode))


def parent_folders(names: Iterable[str]) -> set[str]:
    return {str(folder) for name in names for folder in PurePosixPath(name).parents[:-1]}


def apply_swaps(root: Path, swaps: Iterable[Swap]) -> None:
    """Write the swaps to disk. Each file is replaced atomically, so it is never missing or half written."""
    ordered = sorted(swaps, key=lambda swap: swap.name)
    for swap in reversed(ordered):  # a folder's content before the folder
        if swap.before and (swap.after is None or FOLDER in (swap.before, swap.after)):
            with nofollow.parent(root, swap.name) as (dir_fd, basename):
                (os.rmdir if swap.before == FOLDER else os.unlink)(basename, dir_fd=dir_fd)
    for swap in ordered:
        if swap.after:
            _write(root, swap.name, swap.after)


def remove_partials(root: Path, swaps: Iterable[Swap]) -> None:
    for name in {swap.name.rpartition("/")[0] for swap in swaps}:
        with suppress(OSError), nofollow.folder(root, name) as dir_fd:
            os.unlink(nofollow.PARTIAL_NAME, dir_fd=dir_fd)


def _write(root: Path, name: str, state: FileState) -> None:
    if state.kind == "file":
        nofollow.write_file(root, name, state.content, state.permissions, executable=state.executable)
    elif state.kind == "link":
        nofollow.write_link(root, name, state.content)
    else:
        with nofollow.folder(root, name, create=True) as dir_fd:
            if state.permissions is not None:
                os.fchmod(dir_fd, state.permissions)
