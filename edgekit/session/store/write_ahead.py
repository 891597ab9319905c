"""The write-ahead journal that every apply, undo, redo and discard goes through.

An entry is written as `applying`, the user's files are changed, and the entry is renamed to `applied`. After a kill,
the first is rolled back and the second is finished. So the files, the patch and the steps always move together.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from edgekit.session.store.folder import InUseError, SessionFolder
from edgekit.session.store.undo_stack import KINDS, UndoKind
from edgekit.system import storage
from edgekit.system.display import some_names
from edgekit.system.errors import EdgekitError, cause_of
from edgekit.workspace import rollback
from edgekit.workspace.folder import WorkspaceFolder
from edgekit.workspace.lock import lock_project
from edgekit.workspace.states import FileState, Swap
from edgekit.workspace.transaction import Transaction

_STEP_VERSION, _ENTRY_VERSION = 1, 2


class _Record(msgspec.Struct, omit_defaults=True):
    """An apply's step has only the first three fields."""

    version: int
    root: bytes  # bytes, like the names, since paths need not be UTF-8
    swaps: list[tuple[bytes, FileState | None, FileState | None]]
    token: str = ""
    step: str = "undo/.apply"  # this and `spent` start at the session's folder
    content: bytes | None = None
    spent: list[str] = []
    patch: bytes = b""
    baseline: str | None = None

    @property
    def transaction(self) -> Transaction:
        swaps = [Swap(os.fsdecode(name), *sides) for name, *sides in self.swaps]
        return Transaction(Path(os.fsdecode(self.root)), swaps, self.token)


@dataclass(frozen=True, kw_only=True)
class Entry:
    transaction: Transaction  # with no swaps, if only the patch changes
    step: Path  # to write, so that this entry can be reversed
    content: bytes | None  # of that step; None for the transaction's record
    spent: Sequence[Path]  # steps to delete
    patch: bytes  # what is unapplied afterwards
    baseline: str | None  # the tree that the patch starts from; None if the workspace is no longer needed


@dataclass(frozen=True)
class Recovery:
    session: str
    message: str
    # What a user would call it: rolling back an apply is an undo, and so is finishing an undo.
    amounts_to: Literal["undo", "redo"] | None = None
    kind: UndoKind = "apply"


def commit(folder: SessionFolder, entry: Entry) -> None:
    """The caller holds the session's lock and, if there are swaps, the project's."""
    transaction = entry.transaction
    record = _Record(
        version=_ENTRY_VERSION,
        root=os.fsencode(transaction.root),
        swaps=[(os.fsencode(swap.name), swap.before, swap.after) for swap in transaction.swaps],
        token=transaction.token,
        step=str(entry.step.relative_to(folder.path)),
        content=entry.content,
        spent=[str(path.relative_to(folder.path)) for path in entry.spent],
        patch=entry.patch,
        baseline=entry.baseline,
    )
    try:
        storage.write_atomically(folder.pending_apply, msgspec.msgpack.encode(record))
        transaction.run()
        folder.pending_apply.rename(folder.committed)
    except BaseException as error:
        if folder.pending_apply.exists():  # otherwise it came before the entry, or just after the commit
            _roll_back(folder, transaction)
            if folder.kept.exists():
                error.add_note(f"What your saves replaced is in {folder.kept}.")
        raise
    _finish(folder, record)


def read_applied(step: Path) -> Transaction:
    return _read(step).transaction


def recover(folder: SessionFolder) -> Recovery | None:
    """Deal with an entry that a kill has left. The caller holds the session's lock."""
    if not (path := next((one for one in (folder.pending_apply, folder.committed) if one.exists()), None)):
        return None
    try:
        record = _read(path)
        transaction, is_forward = record.transaction, record.step.startswith(folder.undo.name)
        root, kind = transaction.root, next(kind for kind in KINDS if record.step.endswith(kind))
        if not root.is_dir():
            return Recovery(
                folder.name, f"A change to {root} was cut short. Put that folder back, and it will be mended."
            )
        with lock_project(root):
            if path == folder.committed:
                _finish(folder, record)
                message = f"A change to {root} was cut short at its end. It is now complete."
                return Recovery(folder.name, message, "redo" if is_forward else "undo", kind)
            edited = _roll_back(folder, transaction)
    except EdgekitError as error:
        return Recovery(folder.name, str(error))
    but = f", but for those you have edited since: {some_names(edited)}" if edited else ""
    kept = f" What they held before is in {folder.kept}." if edited and folder.kept.exists() else ""
    message = f"A change to {root} was cut short. Its files are back as they were before it{but}.{kept}"
    return Recovery(folder.name, message, "undo" if is_forward else "redo", kind)


def recover_all() -> Iterator[Recovery]:
    for folder in SessionFolder.all():
        if folder.pending_apply.exists() or folder.committed.exists():
            with suppress(InUseError, FileNotFoundError), folder.locked():
                yield from filter(None, [recover(folder)])


def _read(path: Path) -> _Record:
    with suppress(msgspec.DecodeError):
        record = msgspec.msgpack.decode(path.read_bytes(), type=_Record)
        if record.version <= _ENTRY_VERSION and record.step.endswith(KINDS):
            return record
    raise EdgekitError(f"{path} is damaged, or from a later edgekit. Update edgekit, or delete that file.")


def _roll_back(folder: SessionFolder, transaction: Transaction) -> list[str]:
    try:
        edited = rollback.roll_back(transaction, folder.kept)
        folder.pending_apply.unlink()
    except OSError as error:
        raise EdgekitError(
            f"A change to {transaction.root} stopped half way, and so did taking it back ({cause_of(error)}). "
            f"Nothing is lost: {folder.pending_apply} holds your files. Clear the cause, and start edgekit again."
        ) from None
    return edited


def _finish(folder: SessionFolder, record: _Record) -> None:
    """Each of these can be repeated."""
    content, workspace = record.content, WorkspaceFolder(folder.workspace)
    if content is None:
        content = msgspec.msgpack.encode(_Record(_STEP_VERSION, record.root, record.swaps))
    try:
        rollback.clean_up(record.transaction, folder.kept)
        storage.write_atomically(folder.path / record.step, content)
        workspace.mark_behind(record.baseline) if record.baseline else workspace.invalidate()
        folder.save_patch(record.patch)
        for step in record.spent:
            (folder.path / step).unlink(missing_ok=True)
        folder.committed.unlink()
    except OSError as error:
        raise EdgekitError(
            f"The change is made, but edgekit could not record it ({cause_of(error)}). "
            "Nothing is lost. Clear the cause, and start edgekit again."
        ) from None
