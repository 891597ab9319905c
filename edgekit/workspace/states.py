"""Read what a path holds, and replace it."""

import errno
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, Self

from edgekit.workspace import metadata, nofollow
from edgekit.workspace.metadata import Metadata


@dataclass(frozen=True)
class FileState:
    kind: Literal["file", "link", "folder", "special"]
    content: bytes = b""  # for a symlink, its target
    executable: bool = False
    permissions: int | None = field(default=None, compare=False)  # None: the umask decides
    metadata: Metadata | None = field(default=None, compare=False)


FOLDER = FileState("folder")


@dataclass(frozen=True)
class Swap:
    name: str
    before: FileState | None
    after: FileState | None

    @property
    def is_replacement(self) -> bool:
        """Whether a file or a link takes the place of another."""
        return all(side and side != FOLDER for side in (self.before, self.after))

    def reversed(self) -> Self:
        return type(self)(self.name, self.after, self.before)


def read_state(root: Path, name: str) -> FileState | None:
    """None if the path does not exist, or is behind a symlink."""
    try:
        with nofollow.parent(root, name) as (dir_fd, basename):
            mode = os.lstat(basename, dir_fd=dir_fd).st_mode
            if stat.S_ISLNK(mode):
                return FileState("link", os.readlink(os.fsencode(basename), dir_fd=dir_fd))
        if not stat.S_ISREG(mode):
            return FileState("folder", permissions=stat.S_IMODE(mode)) if stat.S_ISDIR(mode) else FileState("special")
        with nofollow.open_file(root, name) as file:
            is_executable = bool(mode & stat.S_IXUSR)
            return FileState("file", file.read(), is_executable, stat.S_IMODE(mode), metadata.read(file.fileno()))
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def parent_folders(names: Iterable[str]) -> set[str]:
    return {str(folder) for name in names for folder in PurePosixPath(name).parents[:-1]}


def apply_swaps(root: Path, swaps: Iterable[Swap]) -> None:
    """Write the swaps to the copy. The user's own files change only through a `Transaction`."""
    ordered = sorted(swaps, key=lambda swap: swap.name)
    for swap in reversed(ordered):  # a folder's content before the folder
        if swap.before and not swap.is_replacement:
            with nofollow.parent(root, swap.name) as (dir_fd, basename):
                (os.rmdir if swap.before == FOLDER else os.unlink)(basename, dir_fd=dir_fd)
    for swap in ordered:
        if swap.after:
            _write(root, swap.name, swap.after)


def create(root: Path, name: str, state: FileState) -> None:
    """Raises FileExistsError if the name is taken."""
    with nofollow.parent(root, name) as (dir_fd, basename):
        if state.kind == "file":
            permissions, inherited = state.permissions, state.metadata
            nofollow.create_file(
                dir_fd, basename, state.content, permissions, executable=state.executable, inherited=inherited
            )
        elif state.kind == "link":
            os.symlink(state.content, basename, dir_fd=dir_fd)
        else:
            os.mkdir(basename, 0o777 if state.permissions is None else state.permissions, dir_fd=dir_fd)
            _write(root, name, state)  # the umask may have taken some


def _write(root: Path, name: str, state: FileState) -> None:
    if state.kind == "file":
        nofollow.write_file(root, name, state.content, state.permissions, executable=state.executable)
    elif state.kind == "link":
        nofollow.write_link(root, name, state.content)
    else:
        with nofollow.folder(root, name, create=True) as dir_fd:
            if state.permissions is not None:
                os.fchmod(dir_fd, state.permissions)
