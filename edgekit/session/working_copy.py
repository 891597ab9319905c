"""A session's workspace, with its patch kept on disk after every change."""

import hashlib
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from edgekit.session.store.folder import SessionFolder
from edgekit.session.store.undo_stack import UndoKind, UndoStack
from edgekit.system import storage
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.workspace import nofollow
from edgekit.workspace.hunks import HunkId, without
from edgekit.workspace.merge import ConflictError
from edgekit.workspace.patch import Patch
from edgekit.workspace.transaction import Transaction
from edgekit.workspace.workspace import Workspace, invalidate

_CHECK_THE_DISK = "Check the project's permissions and the free disk space."


class WorkingCopy:
    """The user's files change only in `apply`, and in the `undo` of one."""

    def __init__(
        self,
        repository: Path,
        folder: SessionFolder,
        patch_copy: Path | None = None,
        carry: Sequence[str] = (),
        mounted: Sequence[str] = (),
    ) -> None:
        self._folder = folder
        self._patch_copy = patch_copy
        self._undo = UndoStack(folder)
        self._workspace = workspace = Workspace(repository, folder.workspace, carry, mounted)
        self.repository, self.root = repository, workspace.copy
        self.patch = Patch()
        self._is_current = not workspace.reopened
        self._turn_is_noted = False
        saved = folder.patch_file.read_bytes() if folder.patch_file.exists() else b""
        self.saves = 0
        self.reopened = workspace.reopened
        self.had_unsaved_changes = False  # such as those of a command that a kill cut short
        self.warnings = list(filter(None, [folder.unfinished_apply]))
        if carry and not workspace.has_carried_files:
            self.warnings.append(f"No ignored file matches {', '.join(carry)}, so none is carried into the copy.")
        if saved and workspace.is_applied(saved):
            self._restart_from_repository()
        elif saved and not workspace.reopened and not workspace.restore(saved):  # the copy went to keep the size cap
            workspace.remove()
            raise RefusedError(
                f"The project has changed, and the patch of session {folder.name} no longer fits it. "
                f"Merge {folder.patch_file} by hand, or start a new session."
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

    @property
    def patch_file(self) -> Path | None:
        """Where the unapplied changes are saved. The file outlives the process."""
        return (self._patch_copy or self._folder.patch_file).absolute() if self.patch.files else None

    @property
    def undoable(self) -> UndoKind | None:
        return steps[-1].kind if (steps := self._undo.steps()) else None

    def digest(self) -> str:
        return hashlib.sha256(self._workspace.baseline_id() + self.patch.content).hexdigest()

    def begin_turn(self) -> set[str]:
        """Pick up what the user has edited, unless there are changes to keep. Returns those files.

        Otherwise what commands have built stays, though the patch leaves it out.
        """
        edited = set() if self.patch.files else self._workspace.edited_since()
        if not self.patch.files and (edited or not self._is_current):
            self._workspace.reset()
        self._is_current, self._turn_is_noted = True, False
        return edited

    def save(self) -> None:
        before, self.saves = self.patch.content, self.saves + 1
        patch = self._workspace.patch()
        if patch.content != before and not self._turn_is_noted:
            self._undo.push_patch("turn", before)
            self._turn_is_noted = True
        self._keep(patch)
        if patch.content != before:
            self.write_patch_copy()

    def restore(self, content: bytes) -> None:
        """Make the copy's changes those of an earlier patch of this turn."""
        if not self._workspace.restore(content):
            raise EdgekitError("The copy could not be put back as it was. Discard the changes, and ask again.")
        self.save()

    def start_over(self, start: Patch) -> None:
        """Like `restore`, and the ignored files made since then go too."""
        self.restore(start.content)
        for name in set(self.patch.left_out).difference(start.left_out):
            with nofollow.parent(self.root, name) as (folder, last):
                os.unlink(last, dir_fd=folder)
        self.save()

    def write_patch_copy(self) -> None:
        if self._patch_copy:
            storage.write_atomically(self._patch_copy, self.patch.content)

    def apply(self) -> None:
        """Change the user's files: all of them, or none."""
        if trouble := self._folder.unfinished_apply:
            raise EdgekitError(f"Nothing was applied. {trouble}")
        try:
            if self.patch.files:
                self._undo.push_apply(self._workspace.prepare(self.patch.content))
        except ConflictError as conflict:
            raise EdgekitError(
                f"Nothing was applied ({conflict}). Take that change of yours back, or discard and ask again."
            ) from None
        except OSError as error:
            raise EdgekitError(f"Nothing was applied ({error.strerror}). {_CHECK_THE_DISK}") from None
        self._release()

    def discard(self) -> None:
        if self.patch.files:
            self._undo.push_patch("discard", self.patch.content)
        self._release()
        self.write_patch_copy()

    def reject(self, rejected: Collection[HunkId]) -> None:
        """Take these parts of `hunks.split(self.patch)` out of the copy and the patch, as one discard."""
        if not rejected:
            return
        rest = without(self.patch, rejected)
        step = self._undo.push_patch("discard", self.patch.content)
        if not self._workspace.restore(rest):
            step.unlink()
            raise EdgekitError("Nothing was rejected: the other changes do not fit without those. Reject whole files.")
        self._reload_patch()

    def undo(self) -> UndoKind:
        """Take back the latest turn, discard or apply. Changes that were applied become unapplied again."""
        if not (steps := self._undo.steps()):
            raise RefusedError(f"Session {self._folder.name} has nothing to undo.")
        if trouble := self._folder.unfinished_apply:
            raise EdgekitError(f"Nothing was undone. {trouble}")
        step = steps[-1]
        if step.kind == "apply":
            self._unapply(Transaction.read(step.path))
        else:
            self._go_back(step.path)
        self._reload_patch()
        step.path.unlink()
        return step.kind

    def remove(self) -> None:
        self._workspace.remove()

    def _restart_from_repository(self) -> None:
        self.warnings.append("Your files already have this session's changes, so it goes on from them.")
        self.reopened = False
        if self.undoable != "apply":  # the user applied them, so no step here could take them back
            self._undo.clear()
        self._workspace.reset()

    def _recover_unsaved(self, saved: bytes) -> None:
        patch = self._workspace.patch()
        self.had_unsaved_changes = self.reopened and not self._workspace.are_equivalent(saved, patch.content)
        if self.had_unsaved_changes and self.undoable != "turn":
            self._undo.push_patch("turn", saved)
        self._keep(patch)

    def _go_back(self, earlier: Path) -> None:
        if not self.patch.files:  # the copy may be spent
            self._workspace.reset()
        if not self._workspace.restore(earlier.read_bytes()):
            raise EdgekitError(f"Nothing was undone: the project has changed, and {earlier} no longer fits it.")

    def _unapply(self, applied: Transaction) -> None:
        try:
            undoing = applied.reversed().rebased(self.repository)
            undoing.commit(self._folder.pending_apply, None)
        except ConflictError as conflict:
            raise EdgekitError(f"Nothing was undone ({conflict}). Take that change of yours back first.") from None
        except OSError as error:
            raise EdgekitError(f"Nothing was undone ({error.strerror}). {_CHECK_THE_DISK}") from None
        self._workspace.reset()
        # The record first: it also has what was back already, by the user's hand or by an undo that was killed.
        for source in (applied, undoing.reversed()):
            with suppress(ConflictError):
                self._workspace.edit(source.edits())
                break

    def _reload_patch(self) -> None:
        self._is_current = self._turn_is_noted = False
        self._keep(self._workspace.patch())
        self.write_patch_copy()

    def _release(self) -> None:
        invalidate(self._folder.workspace)
        self._is_current = self._turn_is_noted = False
        self._keep(Patch())

    def _keep(self, patch: Patch) -> None:
        self._folder.save_patch(patch.content)
        self.patch = patch
