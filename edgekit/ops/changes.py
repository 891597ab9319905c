"""Apply, discard, reject and undo a session's changes, whether it is open or saved."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edgekit.agent.describe import changes_so_far
from edgekit.session.session import Session
from edgekit.session.store.folder import check_patch_destination
from edgekit.session.store.journal import Journal
from edgekit.session.store.saved import SavedSession, find_session
from edgekit.session.store.undo_stack import UndoKind, recover_applies
from edgekit.session.working_copy import WorkingCopy
from edgekit.system import progress, storage
from edgekit.system.display import counted
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnReport
from edgekit.workspace import hunks
from edgekit.workspace.patch import Patch

_DISCARDED = "(I discarded your earlier changes; the files are as they were before them.)"
_REJECTED = "(I rejected a part of your changes, and took it out of the files. {})"
_UNDONE = {
    "apply": "The apply is undone in your files",
    "discard": "The discard is undone",
    "turn": "The last turn is undone",
}


@dataclass(frozen=True)
class Applied:
    session: str
    repository: Path
    patch: Patch  # empty if the files had the changes already


@dataclass(frozen=True)
class Undone:
    session: str
    kind: UndoKind
    patch: Patch  # what is unapplied now
    patch_file: Path | None

    @property
    def summary(self) -> str:
        left = f"changes to {counted(len(self.patch.files), 'file')} are" if self.patch.files else "nothing is"
        return f"{_UNDONE[self.kind]}; {left} waiting to be applied."

    @property
    def for_model(self) -> str:
        if self.kind == "turn":
            return f"(I undid the changes of your last turn. {changes_so_far(self.patch)})"
        return f"(I put back your earlier changes, unapplied. {changes_so_far(self.patch)})"


def apply(session: Session) -> Applied:
    return _apply(session.name, session.copy)


def apply_saved(reference: str, repository: Path, on_report: OnReport) -> Applied:
    saved = _find(reference, repository, on_report)
    name = saved.folder.name
    if not saved.folder.patch_file.exists():
        raise RefusedError(f"Session {name} has no unapplied changes. `edgekit sessions` lists the others.")
    with _reopened(saved) as (_, copy):
        if copy.patch.files and copy.had_unsaved_changes:
            raise RefusedError(
                f"Nothing was applied: session {name} had changes that its patch did not show. "
                f"Review {saved.folder.patch_file} again, then repeat this command."
            )
        return _apply(name, copy)


def undo(session: Session) -> Undone:
    undone = _undo(session.name, session.copy)
    session.environment.tracker.forget_all()
    session.conversation.tell(undone.for_model)
    return undone


def undo_saved(reference: str, repository: Path, on_report: OnReport) -> Undone:
    saved = _find(reference, repository, on_report)
    with _reopened(saved) as (journal, copy):
        if not copy.undoable:  # the warnings may say why
            for warning in copy.warnings:
                on_report(progress.Warning(warning))
        undone = _undo(saved.folder.name, copy)
        journal.tell_model(undone.for_model)
        return undone


def discard(session: Session) -> None:
    session.copy.discard()
    session.conversation.tell(_DISCARDED)


def reject(session: Session, parts: Collection[hunks.HunkId]) -> None:
    """Take these hunks out of the patch."""
    if parts:
        session.copy.reject(parts)
        session.environment.tracker.forget_all()
        session.conversation.tell(_REJECTED.format(changes_so_far(session.copy.patch)))


def save_patch(patch: Patch, rejected: Collection[hunks.HunkId], path: Path) -> None:
    """Write the accepted hunks for `git apply`."""
    check_patch_destination(path)
    storage.write_atomically(path, hunks.without(patch, rejected))


def _apply(name: str, copy: WorkingCopy) -> Applied:
    applied = Applied(name, copy.repository, copy.patch)
    copy.apply()
    return applied


def _undo(name: str, copy: WorkingCopy) -> Undone:
    kind = copy.undo()
    return Undone(name, kind, copy.patch, copy.patch_file)


def _find(reference: str, repository: Path, on_report: OnReport) -> SavedSession:
    for recovered in recover_applies():
        on_report(progress.Warning(recovered))
    return find_session(reference, repository)


@contextmanager
def _reopened(saved: SavedSession) -> Iterator[tuple[Journal, WorkingCopy]]:
    """A saved session's log and copy, with no model loaded."""
    saved.check_project()
    with Journal(saved.folder.name, saved.repository) as journal:
        copy = WorkingCopy(saved.repository, journal.folder)
        try:
            yield journal, copy
        finally:
            if not copy.patch.files:
                copy.remove()
