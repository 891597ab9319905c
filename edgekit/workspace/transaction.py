"""Change the user's files atomically, with a journal file for crash recovery and undo."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec

from edgekit.system import storage
from edgekit.system.errors import EdgekitError
from edgekit.workspace.merge import FileEdit, merge_edits
from edgekit.workspace.states import FOLDER, FileState, Swap, apply_swaps, parent_folders, read_state, remove_partials

FORMAT_VERSION = 1


class _JournalRecord(msgspec.Struct):
    version: int
    root: bytes  # bytes, like the names, since paths need not be UTF-8
    swaps: list[tuple[bytes, FileState | None, FileState | None]]


@dataclass(frozen=True)
class Transaction:
    root: Path
    swaps: Sequence[Swap]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            record = msgspec.msgpack.decode(path.read_bytes(), type=_JournalRecord)
        except msgspec.DecodeError:
            record = None
        if record is None or record.version != FORMAT_VERSION:
            raise EdgekitError(f"{path} is damaged, or from a later edgekit. Update edgekit, or delete that file.")
        return cls(Path(os.fsdecode(record.root)), [Swap(os.fsdecode(name), *sides) for name, *sides in record.swaps])

    def commit(self, pending: Path, done: Path | None) -> None:
        """Write the journal to `pending`, change the files, then rename the journal to `done` or delete it."""
        swaps = [(os.fsencode(swap.name), swap.before, swap.after) for swap in self.swaps]
        storage.write_atomically(
            pending, msgspec.msgpack.encode(_JournalRecord(FORMAT_VERSION, os.fsencode(self.root), swaps))
        )
        try:
            apply_swaps(self.root, self.swaps)
            if done:
                pending.rename(done)
            else:
                pending.unlink()
        except BaseException:
            if pending.exists():  # otherwise the interrupt came just after the commit
                self.roll_back(pending)
            raise

    def roll_back(self, pending: Path) -> list[str]:
        """Undo a partial commit. Return the files left alone because the user has edited them since."""
        try:
            remove_partials(self.root, self.swaps)
            back, edited = self._rollback_swaps()
            apply_swaps(self.root, back)
        except OSError as error:
            raise EdgekitError(
                f"A change to {self.root} stopped half way, and so did taking it back ({error.strerror}). "
                f"Nothing is lost: {pending} holds your files. Clear the cause, and start edgekit again."
            ) from None
        pending.unlink()
        return edited

    def _rollback_swaps(self) -> tuple[list[Swap], list[str]]:
        found = [(swap, read_state(self.root, swap.name)) for swap in self.swaps]
        edited = {swap.name: now for swap, now in found if now not in (swap.before, swap.after, None)}
        in_the_way = {name for name, now in edited.items() if now != FOLDER}
        back = {
            swap.name: Swap(swap.name, now, swap.before)
            for swap, now in found
            if now != swap.before and swap.name not in edited and not in_the_way & parent_folders([swap.name])
        }
        for name in sorted(back, reverse=True):
            inside = (self.root / name).iterdir() if back[name].before == FOLDER else ()
            if any(f"{name}/{path.name}" not in back for path in inside) and back.pop(name).after:
                edited[name] = FOLDER  # it holds the user's files now, so it cannot become a file again
        return list(back.values()), sorted(edited)

    def edits(self) -> list[FileEdit]:
        """The changes to files, without those to folders."""
        sides = ((swap.name, _unless_folder(swap.before), _unless_folder(swap.after)) for swap in self.swaps)
        return [FileEdit(name, before, after, name) for name, before, after in sides if before != after]

    def reversed(self) -> Self:
        return replace(self, swaps=[swap.reversed() for swap in self.swaps])

    def rebased(self, root: Path) -> Self:
        """The same changes, merged with what `root` holds now. Raises ConflictError."""
        made = {swap.name: swap.after for swap in self.swaps if swap.after == FOLDER}  # with their permissions
        swaps = merge_edits(root, self.edits(), {swap.name for swap in self.swaps if swap.before == FOLDER})
        return type(self)(root, [replace(swap, after=made.get(swap.name, swap.after)) for swap in swaps])


def _unless_folder(state: FileState | None) -> FileState | None:
    return None if state == FOLDER else state
