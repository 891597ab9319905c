"""Apply, discard, undo and redo, each as one entry of the write-ahead journal. None of them touches the copy."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from edgekit.session.store import write_ahead
from edgekit.session.store.folder import SessionFolder
from edgekit.session.store.undo_stack import Step, StepStack, UndoKind
from edgekit.session.store.write_ahead import Entry
from edgekit.system import storage
from edgekit.system.errors import EdgekitError, RefusedError, cause_of
from edgekit.workspace import hunks
from edgekit.workspace.git import GitError
from edgekit.workspace.lock import lock_project
from edgekit.workspace.merge import ConflictError, merge_states
from edgekit.workspace.patch import Patch
from edgekit.workspace.states import FileState, read_state
from edgekit.workspace.transaction import Transaction
from edgekit.workspace.workspace import Workspace

_AFTER_A_CONFLICT = {
    "applied": "Take that change of yours back, apply the other files by name, or discard and ask again.",
    "undone": "Take that change of yours back first.",
    "redone": "Take that change of yours back first.",
}


class Steps:
    def __init__(self, folder: SessionFolder, workspace: Workspace) -> None:
        self._folder, self._workspace = folder, workspace
        self._undo, self._redo = StepStack(folder.undo), StepStack(folder.redo)

    @property
    def undoable(self) -> UndoKind | None:
        return step.kind if (step := self._undo.top()) else None

    def note_turn(self, before: bytes) -> None:
        """Call it before a turn's first change is saved."""
        for step in self._outdated():
            step.unlink()
        storage.write_atomically(self._undo.next_path("turn"), before)

    def apply(self, patch: Patch, chosen: Collection[int] | None) -> None:
        self._apply(patch, chosen, self._outdated(), "applied")

    def discard(self, current: bytes) -> None:
        self._change_patch(self._undo.next_path("discard"), current, self._outdated(), b"", keeps_copy=False)

    def reject(self, current: bytes, rest: bytes) -> None:
        if not self._fits(rest):
            raise EdgekitError("Nothing was rejected: the other changes do not fit without those. Reject whole files.")
        self._change_patch(self._undo.next_path("discard"), current, self._outdated(), rest)

    def undo(self, current: Patch) -> UndoKind:
        step = self._begin(self._undo, current, "undo")
        if step.kind == "apply":
            self._unapply(step)
        else:
            self._trade(step, self._redo, current, "undone")
        return step.kind

    def redo(self, current: Patch) -> UndoKind:
        step = self._begin(self._redo, current, "redo")
        if step.kind == "apply":
            trees = self._workspace.baseline
            names = trees.names_changed(trees.tree_after(self._patch_of(step, "redone")))
            chosen = [index for index, change in enumerate(current.files) if change.paths & names]
            self._apply(current, chosen, [step.path], "redone")
        else:
            self._trade(step, self._undo, current, "redone")
        return step.kind

    def retire(self, patch: bytes) -> None:
        """The user has applied the patch by hand, so no step could take it back. All of them stay as files."""
        earlier = self._folder.earlier
        place = earlier / str(len(list(earlier.glob("*"))) + 1)
        storage.write_atomically(place / self._folder.patch_file.name, patch)
        for stack in (self._undo, self._redo) if self.undoable != "apply" else ():
            if stack.steps():
                stack.folder.rename(place / stack.folder.name)

    def rebased(self, patch: bytes) -> bytes | None:
        """None if it conflicts with the project as it was last copied."""
        with suppress(GitError):
            return self._workspace.baseline.rebased(patch, self._folder.bases)
        return None

    def _begin(self, stack: StepStack, current: Patch, verb: str) -> Step:
        if not (step := stack.top()):
            raise RefusedError(f"Session {self._folder.name} has nothing to {verb}.")
        if not current.files:  # the copy may be spent
            self._workspace.reset()
        return step

    def _apply(self, patch: Patch, chosen: Collection[int] | None, spent: Sequence[Path], done: str) -> None:
        workspace, part, rest, baseline = self._workspace, patch.content, b"", None
        if chosen is not None and len(chosen) < len(patch.files):
            baseline = workspace.baseline.tree_after(part := hunks.part(patch, chosen).content)
            rest = workspace.baseline.patch_to(workspace.tree, start=baseline).content
        with self._changing_files(done):
            transaction, step = workspace.prepare(part), self._undo.next_path("apply")
            entry = Entry(transaction=transaction, step=step, content=None, spent=spent, patch=rest, baseline=baseline)
            write_ahead.commit(self._folder, entry)

    def _unapply(self, step: Step) -> None:
        """The baseline takes the files as they will be, and the patch takes the changes back."""
        workspace, applied = self._workspace, write_ahead.read_applied(step.path)
        trees = workspace.baseline
        with self._changing_files("undone"):
            undoing = applied.reversed().rebased(workspace.repository)
            without, with_changes = _both_versions(applied, undoing)
            baseline = trees.tree_with(trees.tree, without)
            entry = Entry(
                transaction=undoing,
                step=self._redo.next_path("apply"),
                content=trees.patch_to(trees.tree_with(baseline, with_changes), start=baseline).content,
                spent=[step.path],
                patch=trees.patch_to(trees.tree_with(workspace.tree, with_changes), start=baseline).content,
                baseline=baseline,
            )
            write_ahead.commit(self._folder, entry)

    def _trade(self, step: Step, other: StepStack, current: Patch, done: str) -> None:
        """The step's patch becomes the current one, and the current one a step on the other stack."""
        self._refuse_if_unfinished(done)
        self._change_patch(other.next_path(step.kind), current.content, [step.path], self._patch_of(step, done))

    def _change_patch(
        self, step: Path, current: bytes, spent: Sequence[Path], patch: bytes, *, keeps_copy: bool = True
    ) -> None:
        self._refuse_if_unfinished("discarded")
        nothing, baseline = Transaction(self._workspace.repository, []), self._workspace.baseline.tree
        entry = Entry(
            transaction=nothing,
            step=step,
            content=current,
            spent=spent,
            patch=patch,
            baseline=baseline if keeps_copy else None,
        )
        write_ahead.commit(self._folder, entry)

    def _outdated(self) -> list[Path]:
        """The redo steps that new work makes pointless. Those with changes that are nowhere else stay."""
        return [step.path for step in self._redo.steps() if step.kind == "apply" or not step.path.stat().st_size]

    def _fits(self, patch: bytes) -> bool:
        with suppress(GitError):
            return bool(self._workspace.baseline.tree_after(patch))
        return False

    def _patch_of(self, step: Step, done: str) -> bytes:
        if (patch := self.rebased(step.path.read_bytes())) is None:
            raise EdgekitError(f"Nothing was {done}: the project has changed, and {step.path} no longer fits it.")
        return patch

    def _refuse_if_unfinished(self, done: str) -> None:
        if trouble := self._folder.unfinished_apply:
            raise EdgekitError(f"Nothing was {done}. {trouble}")

    @contextmanager
    def _changing_files(self, done: str) -> Iterator[None]:
        self._refuse_if_unfinished(done)
        for _ in write_ahead.recover_all():  # another session may have been killed in this project
            pass
        try:
            with lock_project(self._workspace.repository):
                yield
        except ConflictError as conflict:
            notes = getattr(conflict, "__notes__", [])
            raise EdgekitError(
                " ".join([f"Nothing was {done} ({conflict}).", _AFTER_A_CONFLICT[done], *notes])
            ) from None
        except OSError as error:
            raise EdgekitError(
                f"Nothing was {done} ({cause_of(error)}). Check the project's permissions and the free disk space."
            ) from None


def _both_versions(
    applied: Transaction, undoing: Transaction
) -> tuple[dict[str, FileState | None], dict[str, FileState | None]]:
    """Each file without the apply's changes, and with them. The user may have taken some out already."""
    without = {edit.name: edit.wanted for edit in undoing.edits()}
    with_changes = {edit.name: edit.base for edit in undoing.edits()}
    for edit in applied.edits():
        if edit.name not in without:
            without[edit.name], with_changes[edit.name] = read_state(undoing.root, edit.name), edit.wanted
            with suppress(ConflictError):
                with_changes[edit.name] = merge_states(edit.base, without[edit.name], edit.wanted)
    return without, with_changes
