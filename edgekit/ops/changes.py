"""Apply, discard, reject, undo and redo the changes of an open session."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from edgekit.agent import records
from edgekit.agent.describe import changes_so_far
from edgekit.session.store.folder import check_patch_destination
from edgekit.session.store.journal import Journal
from edgekit.session.store.undo_stack import UndoKind
from edgekit.session.working_copy import WorkingCopy
from edgekit.system import storage
from edgekit.system.display import counted, some_names
from edgekit.system.errors import RefusedError
from edgekit.workspace import hunks
from edgekit.workspace.patch import Patch, is_named

if TYPE_CHECKING:  # `edgekit apply` should not wait for the agent and the engine to be imported
    from edgekit.session.session import Session

Direction = Literal["undo", "redo"]
DISCARDED = "(I discarded your earlier changes; the files are as they were before them.)"
TURN_UNDONE = "I undid the changes of your last turn."
_REJECTED = "(I rejected a part of your changes, and took it out of the files. {})"
_SUMMARIES = {
    ("undo", "apply"): "The apply is undone in your files",
    ("undo", "discard"): "The discard is undone",
    ("undo", "turn"): "The last turn is undone",
    ("redo", "apply"): "The changes are applied to your files again",
    ("redo", "discard"): "The changes are discarded again",
    ("redo", "turn"): "The turn is back",
}


@dataclass(frozen=True)
class Applied:
    session: str
    repository: Path
    patch: Patch  # the part that was applied; empty if the files had the changes already
    files_left: int = 0
    commit: str | None = None


@dataclass(frozen=True)
class Stepped:
    """The result of an undo or a redo."""

    session: str
    direction: Direction
    kind: UndoKind
    patch: Patch  # what is unapplied now
    patch_file: Path | None

    @property
    def summary(self) -> str:
        left = f"changes to {counted(len(self.patch.files), 'file')} are" if self.patch.files else "nothing is"
        return f"{_SUMMARIES[self.direction, self.kind]}; {left} waiting to be applied."

    @property
    def for_model(self) -> str:
        told = {
            ("undo", "turn"): TURN_UNDONE,
            ("redo", "apply"): "I applied your changes again.",
            ("redo", "discard"): "I discarded changes of yours again.",
        }.get((self.direction, self.kind), "I put back your earlier changes, unapplied.")
        return f"({told} {changes_so_far(self.patch)})"


def apply(session: "Session") -> Applied:
    return apply_copy(session.journal, session.copy)


def step(session: "Session", direction: Direction) -> Stepped:
    session.environment.first_run.cancel()
    stepped = step_copy(session.journal, session.copy, direction)
    session.environment.tracker.forget_all()
    session.conversation.tell(stepped.for_model)
    return stepped


def discard(session: "Session") -> None:
    session.copy.discard()
    session.conversation.tell(DISCARDED)


def reject(session: "Session", parts: Collection[hunks.HunkId]) -> None:
    """Take these hunks out of the patch."""
    if parts:
        session.copy.reject(parts)
        session.environment.tracker.forget_all()
        session.conversation.tell(_REJECTED.format(changes_so_far(session.copy.patch)))


def include(copy: WorkingCopy, name: str) -> list[str]:
    """Put a left-out file, or all of those in a folder, into the patch. Returns their names."""
    left_out = [*copy.patch.built, *copy.patch.left_out]
    if not (found := [path for path in left_out if is_named(path, name)]):
        others = f"Those left out are: {some_names(left_out)}" if left_out else "No file is."
        raise RefusedError(f"{name} is not left out of the patch as built or ignored. {others}")
    copy.include(found)
    return found


def save_patch(patch: Patch, rejected: Collection[hunks.HunkId], path: Path) -> None:
    """Write the accepted hunks for `git apply`."""
    check_patch_destination(path)
    storage.write_atomically(path, hunks.without(patch, rejected))


def apply_copy(journal: Journal, copy: WorkingCopy, chosen: Sequence[int] | None = None) -> Applied:
    part = copy.patch if chosen is None else hunks.part(copy.patch, chosen)
    copy.apply(chosen)
    if part.files:
        journal.add(records.Applied())
    return Applied(journal.folder.name, copy.repository, part, len(copy.patch.files))


def step_copy(journal: Journal, copy: WorkingCopy, direction: Direction) -> Stepped:
    kind = copy.undo() if direction == "undo" else copy.redo()
    if kind == "apply":
        journal.add(records.Applied(undone=direction == "undo"))
    return Stepped(journal.folder.name, direction, kind, copy.patch, copy.patch_file)
