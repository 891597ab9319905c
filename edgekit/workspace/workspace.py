"""The agent's private copy of a repository, and the patch that its changes make."""

import os
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edgekit.system.display import some_names
from edgekit.workspace import copying, history, nofollow
from edgekit.workspace.baseline import Baseline
from edgekit.workspace.copying import FileStats
from edgekit.workspace.folder import WorkspaceFolder, read_json, write_json
from edgekit.workspace.git import Git, GitError
from edgekit.workspace.ignoring import path_in_repository
from edgekit.workspace.listing import list_carried, list_files, list_unlisted_folders
from edgekit.workspace.merge import ConflictError, FileEdit, merge_edits
from edgekit.workspace.patch import Patch
from edgekit.workspace.staging import StagingArea
from edgekit.workspace.states import FOLDER, apply_swaps, parent_folders, read_state
from edgekit.workspace.test_output import TestOutput
from edgekit.workspace.transaction import Transaction

_MAX_PASSES = 4
_MAX_VERSIONS = 1000


class Workspace:
    """A copy of the project for the agent to change, and a baseline that the sandbox cannot see.

    The copy has its own .git, so that git works for the model. edgekit never opens that one after making it.
    """

    _original: dict[str, list[int]]
    _included: set[str]
    _staging: StagingArea

    def __init__(
        self,
        repository: Path,
        folder: Path,
        carry: Sequence[str] = (),
        mounted: Sequence[str] = (),
        include: Sequence[str] = (),
        *,
        with_history: bool | None = False,
        prefix: str | None = None,
    ) -> None:
        """Reopen the workspace in `folder`, or create one.

        Ignored files that match `carry` are copied too. Neither they nor the `mounted` folders are ever in the patch.
        New files that match `include` always are. `with_history` is None where no command will run.
        """
        self.repository = repository
        self._folder = files = WorkspaceFolder(folder)
        self.copy = files.copy
        self.warnings: list[str] = []
        self._carry, self._mounted, self._include, self._with_history = carry, mounted, include, with_history
        self._git = Git(self.copy, files.baseline)
        self._prefix = path_in_repository(repository) or "" if prefix is None else prefix
        self.reopened = self._reopen()
        if not self.reopened:
            self.reset()
            return
        self._copy_carried(self._carried(self._original))
        if with_history is not None and with_history != read_json(files.has_history):
            self._give_repository(self._history())

    @property
    def files(self) -> Collection[str]:
        """The baseline's."""
        return self._original.keys()

    @property
    def has_carried_files(self) -> bool:
        return bool(self._excluded.difference(self._mounted))

    @property
    def is_behind(self) -> bool:
        """Whether the saved patch is newer than the copy. `catch_up` must then come first."""
        return self._folder.next_baseline.exists()

    def reset(self) -> None:
        """Drop every change, and take the user's files as they are now."""
        folder, files = self._folder, list_files(self.repository)
        carried = self._carried(files)
        folder.invalidate()
        try:
            with ThreadPoolExecutor(1) as beside:
                commits = beside.submit(self._history)
                unreadable = copying.synchronize(self.repository, files, folder)
            copying.copy_carried(self.repository, carried, self.copy)
            unreadable += self._make_empty_folders(files)
            for stale in (folder.included, folder.test_output, folder.left_out, folder.next_baseline):
                stale.unlink(missing_ok=True)
            self._load(_stat_cache(files), carried)
            self._give_repository(commits.result())
        except BaseException:
            self.remove()
            raise
        if unreadable:
            self.warnings.append(f"Left out of the copy, because you cannot read them: {some_names(unreadable)}")
        write_json(folder.carried, sorted(self._excluded))
        write_json(folder.original, self._original)

    def catch_up(self, saved: bytes) -> None:
        """Move to the baseline that an apply or an undo has left, and to this patch of it."""
        tree = self._git.object_id("rev-parse", f"{self._folder.next_baseline.read_text()}^{{tree}}")
        if changed := self.baseline.edits(self.baseline.tree, tree):
            for edit in changed:
                self._original.pop(edit.old_name, None)
            # With no ctime, the next turn that starts from no patch reads the user's file again.
            self._original |= {edit.name: [0, len(edit.wanted.content)] for edit in changed if edit.wanted}
            write_json(self._folder.original, self._original)
            self._git.commit_as_head(tree)
            self._load(self._original, self._excluded)
        if not self.restore(saved):
            raise GitError("the saved patch does not fit its baseline")
        self._folder.next_baseline.unlink()

    def patch(self) -> Patch:
        """Diff the copy while no command runs. Paths in the diff start at the top of the user's git repository."""
        left_out = self._stage()
        patch = self.baseline.patch_to(self.tree)
        if not left_out.is_whole or self._folder.left_out.exists():
            write_json(self._folder.left_out, {key: names for key, names in vars(left_out).items() if names})
        return replace(left_out, content=patch.content, files=patch.files)

    def prepare(self, content: bytes) -> Transaction:
        """What applying this patch would do to the user's files as they are now. Raises ConflictError."""
        edits = self.baseline.edits(self.baseline.tree, self.baseline.tree_after(content))
        return Transaction(self.repository, merge_edits(self.repository, edits))

    def is_applied(self, content: bytes) -> bool:
        """Whether the user's files already have all of this patch's changes."""
        if self.reopened:
            with suppress(ConflictError, GitError):
                return not self.prepare(content).swaps
        return self._git_applies(content, "--reverse") and not self._git_applies(content)

    def restore(self, content: bytes) -> bool:
        """Set the copy to the baseline plus this patch. Return False if the patch does not apply."""
        try:
            wanted = self.baseline.tree_after(content)
        except GitError:
            return False
        for _ in range(_MAX_PASSES):  # a change to .gitignore can reveal more files
            self._stage()
            if self.tree == wanted:
                return True
            self._overwrite(edits := self.baseline.edits(self.tree, wanted))
        self.include(edit.name for edit in edits if edit.wanted)  # the user has come to ignore them
        return True

    def include(self, names: Iterable[str]) -> None:
        """Have these new files in the patch, although they are ignored or built."""
        self._included.update(names)
        write_json(self._folder.included, sorted(self._included))

    def link_left_out(self, patch: Patch, folder: Path) -> None:
        """Give the files that the patch leaves out a second name, which outlasts the copy."""
        for name in (*patch.left_out, *patch.built, *patch.too_large):
            with suppress(OSError), nofollow.parent(self.copy, name) as (source, basename):
                status = os.lstat(basename, dir_fd=source)  # fails for a deletion
                with nofollow.parent(folder.parent, f"{folder.name}/{name}", create=True) as (target, _):
                    for version in (basename, *(f"{basename}.~{number}~" for number in range(1, _MAX_VERSIONS))):
                        with suppress(FileExistsError):
                            os.link(basename, version, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
                        if os.path.samestat(status, os.lstat(version, dir_fd=target)):
                            break

    def edited_since(self) -> set[str]:
        """The user's files that have come, gone or changed since they were copied."""
        now = _stat_cache(list_files(self.repository))
        return {name for name in now | self._original if now.get(name) != self._original.get(name)}

    def remove(self) -> None:
        self._folder.invalidate()
        nofollow.remove_tree(self._folder.path)

    def _stage(self) -> Patch:
        known = len(self._included)
        left_out = self._staging.update(self.tree)
        if len(self._included) > known:  # saved, since `edgekit apply` is not given the patterns
            self.include(())
        self.tree: str = self._git.object_id("write-tree")
        return left_out

    def _reopen(self) -> bool:
        """Load an existing workspace. Return False if it is missing or damaged: the saved patch can rebuild it."""
        folder = self._folder
        with suppress(ValueError, GitError, FileNotFoundError, NotADirectoryError):
            if (original := read_json(folder.original)) is None:
                return False
            for lock in (*folder.baseline.glob("*.lock"), *folder.baseline.glob("refs/heads/*.lock")):
                lock.unlink()  # left by a killed git
            if self.is_behind and not self.copy.exists():  # another session took it
                self.copy.mkdir()
                self._git("read-tree", "--reset", "-u", "HEAD")
                self._make_empty_folders(original)
            self._load(original, read_json(folder.carried, []))
            self._git("diff-index", "--cached", "--name-only", "HEAD")
            return True
        return False

    def _history(self) -> history.History | None:
        try:
            return history.update(self.repository, self._folder.history) if self._with_history else None
        except GitError as error:
            self.warnings.append(f"The sandbox does not have the project's git history ({error.stderr}).")
            return None

    def _give_repository(self, commits: history.History | None) -> None:
        folder = self._folder
        folder.has_history.unlink(missing_ok=True)
        nofollow.remove_tree(self.copy / ".git")
        if self._with_history is not None:
            history.create_repository(self._git, folder.history, commits, self._excluded)
            write_json(folder.has_history, self._with_history)

    def _make_empty_folders(self, files: Collection[str]) -> list[str]:
        """Return the folders that cannot be read."""
        empty, unreadable = list_unlisted_folders(self.repository, files)
        for name in empty.difference(self._mounted):
            with suppress(OSError), nofollow.folder(self.copy, name, create=True):
                pass
        return unreadable

    def _edit(self, edits: Collection[FileEdit]) -> None:
        apply_swaps(self.copy, merge_edits(self.copy, edits))

    def _overwrite(self, edits: Collection[FileEdit]) -> None:
        """Apply edits to the copy, deleting whatever is in the way. That can only be a cache or an ignored file."""
        wanted = {edit.name: edit.wanted for edit in edits if edit.wanted}
        names, folders = {name for edit in edits for name in (edit.name, edit.old_name)}, parent_folders(wanted)
        found = {name: state for name in names | folders if (state := read_state(self.copy, name))}
        self._edit([FileEdit(name, state, None, name) for name, state in found.items() if state != FOLDER])
        for name in wanted:
            if found.get(name) == FOLDER:
                nofollow.remove_tree(self.copy / name)
        self._edit([FileEdit(name, None, state, name) for name, state in wanted.items()])

    def _load(self, stats: dict[str, list[int]], excluded: Collection[str]) -> None:
        self.baseline = Baseline(self._git, self.repository, self._prefix)
        self.tree = self.baseline.tree  # the copy's, when it was last staged
        self._original = stats
        self._excluded = {*excluded, *self._mounted}
        self._included, self.test_output = set(read_json(self._folder.included, [])), TestOutput(self._folder)
        sizes = {name: size for name, (_, size) in stats.items()}
        self._staging = StagingArea(
            self._git, self.repository, sizes, self._excluded, self.test_output, self._included, self._include
        )

    def _carried(self, files: Collection[str]) -> FileStats:
        return {name: st for name, st in list_carried(self.repository, self._carry).items() if name not in files}

    def _copy_carried(self, carried: FileStats) -> None:
        """Copy those that are missing. Their names are saved first, so that a crash cannot put a secret in a patch."""
        self._excluded.update(carried)
        write_json(self._folder.carried, sorted(self._excluded))
        for name in carried:
            if not os.path.lexists(self.copy / name):
                with suppress(ConflictError, PermissionError):  # the model has put a file in the way
                    self._edit([FileEdit(name, None, read_state(self.repository, name), name)])

    def _git_applies(self, content: bytes, *options: str) -> bool:
        git = replace(self._git, work_tree=self.repository)
        try:
            git("apply", "--check", "--whitespace=nowarn", f"-p{1 + self._prefix.count('/')}", *options, stdin=content)
        except GitError:
            return False
        return True


def _stat_cache(files: FileStats) -> dict[str, list[int]]:
    return {name: [st.st_ctime_ns, st.st_size] for name, st in files.items()}
