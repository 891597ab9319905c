"""A session's workspace, with its patch kept on disk after every change."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from edgekit.session.steps import Steps
from edgekit.session.store import spares, write_ahead
from edgekit.session.store.folder import SessionFolder
from edgekit.session.store.undo_stack import UndoKind
from edgekit.system import storage
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.workspace import hunks, nofollow
from edgekit.workspace.git import GitError
from edgekit.workspace.merge import ConflictError
from edgekit.workspace.patch import Patch
from edgekit.workspace.workspace import Workspace


class WorkingCopy:
    """The user's files change only in `apply`, and in the `undo` or `redo` of one."""

    def __init__(
        self,
        repository: Path,
        folder: SessionFolder,
        patch_copy: Path | None = None,
        carry: Sequence[str] = (),
        mounted: Sequence[str] = (),
        include: Sequence[str] = (),
        *,
        with_history: bool | None = True,
    ) -> None:
        self._folder = folder
        self._patch_copy = patch_copy
        recovery = write_ahead.recover(folder)
        if not folder.workspace.exists():
            spares.take(folder, repository)
        spares.withdraw(folder)
        self.workspace = workspace = Workspace(
            repository,
            folder.workspace,
            carry,
            mounted,
            include,
            with_history=with_history,
            prefix=folder.prefix(repository),
        )
        self._steps = Steps(folder, workspace)
        self.repository, self.root = repository, workspace.copy
        self.patch = Patch()
        self._is_current = not workspace.reopened
        self._turn_is_noted = False
        self.saves = 0
        self.reopened = workspace.reopened
        self.had_unsaved_changes = False  # such as those of a command that a kill cut short
        self.warnings = workspace.warnings
        self.warnings += filter(None, [recovery.message if recovery else folder.unfinished_apply])
        self._resume(folder.read_patch())

    @property
    def patch_file(self) -> Path | None:
        """Where the unapplied changes are saved. The file outlives the process."""
        return (self._patch_copy or self._folder.patch_file).absolute() if self.patch.files else None

    @property
    def undoable(self) -> UndoKind | None:
        return self._steps.undoable

    def files(self) -> set[str]:
        """The project's, and those that the patch adds."""
        return {*self.workspace.files, *(change.path for change in self.patch.files)}

    def digest(self) -> str:
        return hashlib.sha256(f"{self.workspace.baseline.tree}\n".encode() + self.patch.content).hexdigest()

    def begin_turn(self, before_reset: Callable[[], None] = lambda: None) -> set[str]:
        """Pick up what the user has edited, unless there are changes to keep. Returns those files.

        Otherwise what commands have built stays, though the patch leaves it out.
        """
        self._complete_last_step()
        edited = set() if self.patch.files else self.workspace.edited_since()
        if not self.patch.files and (edited or not self._is_current):
            before_reset()
            self._keep_left_out()
            self.workspace.reset()
            self.patch = Patch()
        self._is_current, self._turn_is_noted = True, False
        return edited

    def save(self) -> None:
        before, self.saves = self.patch.content, self.saves + 1
        patch = self.workspace.patch()
        if patch.content != before and not self._turn_is_noted:
            self._steps.note_turn(before)
            self._turn_is_noted = True
        self._keep(patch)
        if patch.content != before:
            self.write_patch_copy()

    def restore(self, content: bytes) -> None:
        """Make the copy's changes those of an earlier patch of this turn."""
        if not self.workspace.restore(content):
            raise EdgekitError("The copy could not be put back as it was. Discard the changes, and ask again.")
        self.save()

    def start_over(self, start: Patch) -> None:
        """Like `restore`, and the ignored and built files made since then go too."""
        self.restore(start.content)
        for name in {*self.patch.left_out, *self.patch.built}.difference(start.left_out, start.built):
            with nofollow.parent(self.root, name) as (folder, last):
                os.unlink(last, dir_fd=folder)
        self.save()

    def leave_out_test_output(self) -> None:
        """After a test run on the unchanged copy. Only what it built, and its ignored files, stay in the copy."""
        output = self.workspace.test_output
        output.end_run()
        made = self.workspace.patch().files
        self.restore(b"")
        output.note_usual(change.path for change in made if change.status == "added")

    def include(self, names: Iterable[str]) -> None:
        """Put files that were left out as ignored or built into the patch."""
        self.workspace.include(names)
        self._turn_is_noted = False
        self.save()

    def write_patch_copy(self) -> None:
        if self._patch_copy:
            storage.write_atomically(self._patch_copy, self.patch.content)

    def apply(self, chosen: Collection[int] | None = None) -> None:
        """Change the user's files: all of them, or none. `chosen` has indexes of the patch's files."""
        self._begin_step()
        if self.patch.files:
            self._steps.apply(self.patch, chosen)
            self._follow_step()

    def discard(self) -> None:
        self._begin_step()
        if self.patch.files:
            self._steps.discard(self.patch.content)
        self._follow_step()
        self.write_patch_copy()

    def reject(self, rejected: Collection[hunks.HunkId]) -> None:
        """Take these parts of `hunks.split(self.patch)` out of the copy and the patch, as one discard."""
        if rejected:
            self._complete_last_step()
            self._steps.reject(self.patch.content, hunks.without(self.patch, rejected))
            self._follow_step()
            self.write_patch_copy()

    def undo(self) -> UndoKind:
        """Take back the latest turn, discard or apply. Changes that were applied become unapplied again."""
        self._begin_step()
        kind = self._steps.undo(self.patch)
        self._follow_step()
        self.write_patch_copy()
        return kind

    def redo(self) -> UndoKind:
        """Bring back what the latest undo took away."""
        self._begin_step()
        kind = self._steps.redo(self.patch)
        self._follow_step()
        if kind != "apply":
            self.write_patch_copy()
        return kind

    def release(self) -> None:
        """The workspace is not needed again. A large one is kept for the project's next session."""
        self._keep_left_out()
        if len(self.workspace.files) >= spares.MIN_FILES:
            spares.keep(self._folder, self.repository)
        self.workspace.remove()

    def set_aside(self) -> None:
        """The session is closing, and may be resumed."""
        if len(self.workspace.files) >= spares.MIN_FILES and self.patch.is_whole and not self.workspace.is_behind:
            spares.offer(self._folder, self.repository)

    def _resume(self, saved: bytes) -> None:
        workspace = self.workspace
        if workspace.is_behind:
            workspace.catch_up(saved)
        if saved and workspace.is_applied(saved):
            self._restart_from_repository(saved)
        elif saved and not workspace.reopened and not self._rebuild(saved):  # the copy went to keep the size cap
            workspace.remove()
            raise RefusedError(
                f"The project has changed, and the patch of session {self._folder.name} no longer fits it. "
                f"Merge {self._folder.patch_file} by hand, or start a new session."
            )
        if saved or workspace.reopened:
            self._recover_unsaved(saved)
        if self.patch.files:
            self.write_patch_copy()
            try:
                workspace.prepare(self.patch.content)
            except ConflictError as conflict:
                self.warnings.append(
                    f"This session's changes conflict with your files as they are now ({conflict}), so its patch "
                    "will not apply. If you have merged it yourself, start a new session."
                )

    def _rebuild(self, saved: bytes) -> bool:
        rebased = self._steps.rebased(saved)
        return rebased is not None and self.workspace.restore(rebased)

    def _restart_from_repository(self, saved: bytes) -> None:
        self.warnings.append(
            "Your files already have this session's changes, so it goes on from them. "
            f"Its patch is kept in {self._folder.earlier}."
        )
        self.reopened = False
        self._steps.retire(saved)
        self._folder.save_patch(b"")
        self.workspace.reset()

    def _recover_unsaved(self, saved: bytes) -> None:
        patch = self.workspace.patch()
        if self.reopened and patch.left_out and patch.content != saved:  # the user may have come to ignore a file of it
            with suppress(GitError):
                names = self.workspace.baseline.names_changed(self.workspace.baseline.tree_after(saved))
                self.workspace.include(names.intersection(patch.left_out))
                patch = self.workspace.patch()
        self.had_unsaved_changes = self.reopened and not self.workspace.baseline.are_equivalent(saved, patch.content)
        if self.had_unsaved_changes:
            self._steps.note_turn(saved)
        self._keep(patch)

    def _begin_step(self) -> None:
        self._complete_last_step()
        self._keep_left_out()

    def _keep_left_out(self) -> None:
        self.workspace.link_left_out(self.patch, self._folder.left_out)

    def _complete_last_step(self) -> None:
        """After an error or an interrupt in the middle of one. Nothing may be saved on top of it."""
        if self._folder.committed.exists():
            recovery = write_ahead.recover(self._folder)
            if recovery and not recovery.amounts_to:
                raise EdgekitError(recovery.message)
            self._follow_step()
        elif self.workspace.is_behind:
            self._follow_step()

    def _follow_step(self) -> None:
        """The journal has saved the new patch. Bring the copy to it, if the copy is still needed."""
        self._is_current = self._turn_is_noted = False
        self.patch = Patch()
        if self.workspace.is_behind:
            self.workspace.catch_up(self._folder.read_patch())
            self._keep(self.workspace.patch())

    def _keep(self, patch: Patch) -> None:
        self.workspace.baseline.save_bases(patch.content, self._folder.bases)
        self._folder.save_patch(patch.content)
        self.patch = patch
