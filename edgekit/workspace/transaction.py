"""Change the user's files so that every step can be taken back, and no save is overwritten.

Each file has a temporary name beside it. The new content is written there and exchanged with the file, so what was
displaced can be checked afterwards, and put back.
"""

import errno
import fcntl
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from secrets import token_hex
from typing import Self

from edgekit.workspace import nofollow, renames
from edgekit.workspace.merge import ConflictError, FileEdit, merge_edits
from edgekit.workspace.states import FOLDER, FileState, Swap, create, read_state

UNFINISHED = ".partial"  # added to a temporary name until its content is whole
# What the system says when a path is not as it was a moment ago.
PATH_CHANGED = (errno.EEXIST, errno.ENOENT, errno.ENOTEMPTY, errno.ENOTDIR, errno.ELOOP)


@dataclass(frozen=True)
class Transaction:
    root: Path
    swaps: Sequence[Swap]
    token: str = field(default_factory=lambda: token_hex(6))

    @cached_property
    def slots(self) -> list[tuple[Swap, str]]:
        """Each swap with its temporary name, folders first. The name is in the nearest folder that stays."""
        names = {swap.name for swap in self.swaps}
        slots = []
        for number, swap in enumerate(sorted(self.swaps, key=lambda swap: swap.name)):
            folder = next(above for above in PurePosixPath(swap.name).parents if str(above) not in names)
            slots.append((swap, str(folder / f"{nofollow.TEMPORARY_PREFIX}{self.token}-{number}")))
        return slots

    def run(self) -> None:
        """Raises ConflictError if the user changes one of the files meanwhile. The caller then rolls back."""
        try:
            for swap, slot in self.slots:  # all first, so that a full disk stops it before any change
                if swap.after and swap.after != FOLDER:
                    self.stage(slot, swap.after)
            for swap, slot in reversed(self.slots):
                if swap.before and not swap.is_replacement:
                    self._take_out(swap, slot)
            for swap, slot in self.slots:
                if swap.after:
                    self._put_in(swap, slot)
        except OSError as error:
            if error.errno in PATH_CHANGED:
                raise _saved_meanwhile(swap.name) from None
            raise
        if conflicts := list(self._late_conflicts()):
            raise ConflictError(conflicts)

    def stage(self, slot: str, state: FileState) -> None:
        create(self.root, slot + UNFINISHED, state)
        renames.move(self.root, slot + UNFINISHED, slot)

    def edits(self) -> list[FileEdit]:
        """The changes to files, without those to folders."""
        sides = ((swap.name, _unless_folder(swap.before), _unless_folder(swap.after)) for swap in self.swaps)
        return [FileEdit(name, before, after, name) for name, before, after in sides if before != after]

    def reversed(self) -> Self:
        return type(self)(self.root, [swap.reversed() for swap in self.swaps])

    def rebased(self, root: Path) -> Self:
        """The same changes, merged with what `root` holds now. Raises ConflictError."""
        made = {swap.name: swap.after for swap in self.swaps if swap.after == FOLDER}  # with their permissions
        swaps = merge_edits(root, self.edits(), {swap.name for swap in self.swaps if swap.before == FOLDER})
        return type(self)(root, [replace(swap, after=made.get(swap.name, swap.after)) for swap in swaps])

    def _take_out(self, swap: Swap, slot: str) -> None:
        self._check(swap)
        if swap.before == FOLDER:
            with nofollow.parent(self.root, swap.name) as (dir_fd, basename):
                os.rmdir(basename, dir_fd=dir_fd)
        else:
            renames.move(self.root, swap.name, slot)

    def _put_in(self, swap: Swap, slot: str) -> None:
        if swap.is_replacement:
            self._check(swap)
            renames.exchange(self.root, slot, swap.name)
        elif swap.after and swap.after == FOLDER:
            create(self.root, swap.name, swap.after)
        else:
            renames.move(self.root, slot, swap.name)

    def _check(self, swap: Swap) -> None:
        if read_state(self.root, swap.name) != swap.before:
            raise _saved_meanwhile(swap.name)

    def _late_conflicts(self) -> Iterator[str]:
        """A save may have come between a file's check and its exchange, or after both."""
        for swap, slot in self.slots:
            if _is_open_for_writing(self.root, slot):  # first: after this, no one can write to it
                yield f"{swap.name}: another program is writing to it"
            elif (
                read_state(self.root, slot) not in (swap.before, None) or read_state(self.root, swap.name) != swap.after
            ):
                yield str(_saved_meanwhile(swap.name))


def _saved_meanwhile(name: str) -> ConflictError:
    return ConflictError([f"{name}: you changed it just now"])


def _is_open_for_writing(root: Path, name: str) -> bool:
    """Linux refuses a read lease on such a file. Other systems cannot tell."""
    if sys.platform == "linux":
        with suppress(OSError), nofollow.open_file(root, name) as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease sends SIGIO otherwise, which kills
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return _has_local_leases(file.fileno())
    return False


def _has_local_leases(descriptor: int) -> bool:
    """NFS and SMB refuse every lease that their server has not granted, so a refusal there says nothing."""
    import psutil

    device = os.fstat(descriptor).st_dev
    remote = (part for part in psutil.disk_partitions(all=True) if part.fstype.startswith(("nfs", "cifs", "smb")))
    return all(Path(part.mountpoint).stat().st_dev != device for part in remote)


def _unless_folder(state: FileState | None) -> FileState | None:
    return None if state == FOLDER else state
