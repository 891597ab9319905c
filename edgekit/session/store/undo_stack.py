"""What a session can take back, as numbered files: the patch before a turn or a discard, or an apply's record."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from edgekit.session.store.folder import InUseError, SessionFolder
from edgekit.system import storage
from edgekit.system.errors import EdgekitError
from edgekit.workspace.transaction import Transaction

MOST_STEPS = 20
UndoKind = Literal["turn", "discard", "apply"]
_KINDS: tuple[UndoKind, ...] = get_args(UndoKind)


@dataclass(frozen=True)
class UndoStep:
    path: Path
    kind: UndoKind


@dataclass(frozen=True)
class UndoStack:
    folder: SessionFolder

    def steps(self) -> list[UndoStep]:
        """The latest last."""
        found = (UndoStep(path, kind) for kind in _KINDS for path in self.folder.undo.glob(f"[0-9]*.{kind}"))
        return sorted(found, key=lambda step: step.path.name)

    def push_patch(self, kind: UndoKind, earlier: bytes) -> Path:
        storage.write_atomically(path := self._next(kind), earlier)
        return path

    def push_apply(self, transaction: Transaction) -> None:
        transaction.commit(self.folder.pending_apply, self._next("apply"))

    def clear(self) -> None:
        for step in self.steps():
            step.path.unlink()

    def _next(self, kind: UndoKind) -> Path:
        steps = self.steps()
        for step in steps[: 1 - MOST_STEPS]:
            step.path.unlink()
        self.folder.undo.mkdir(exist_ok=True)
        return self.folder.undo / f"{int(steps[-1].path.stem) + 1 if steps else 1:06}.{kind}"


def recover_applies() -> Iterator[str]:
    """Take back every apply that a kill cut short. Gives what to tell the user."""
    for folder in SessionFolder.all():
        if folder.pending_apply.exists():
            with suppress(InUseError, FileNotFoundError), folder.locked():
                yield _recover(folder.pending_apply)


def _recover(pending: Path) -> str:
    try:
        transaction = Transaction.read(pending)
        if not transaction.root.is_dir():
            return f"A change to {transaction.root} was cut short. Put that folder back, and it will be mended."
        edited = transaction.roll_back(pending)
    except EdgekitError as error:
        return str(error)
    but = f", but for those you have edited since: {', '.join(edited)}" if edited else ""
    return f"A change to {transaction.root} was cut short. Its files are back as they were before it{but}."
