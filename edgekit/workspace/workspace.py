"""The agent's private copy of a repository, and the patch that its changes make."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edgekit.system import storage
from edgekit.workspace import nofollow
from edgekit.workspace.baseline import Baseline
from edgekit.workspace.copying import FileStats, copy_project
from edgekit.workspace.git import Git, GitError
from edgekit.workspace.listing import list_carried, list_empty_folders, list_files, path_in_repository
from edgekit.workspace.merge import ConflictError, FileEdit, merge_edits
from edgekit.workspace.patch import Patch
from edgekit.workspace.staging import StagingArea
from edgekit.workspace.states import FOLDER, apply_swaps, parent_folders, read_state
from edgekit.workspace.transaction import Transaction

_STATS_FILE = "original.json"  # each copied file's ctime and size; exists only while the copy is valid
_EXCLUDED_FILE = "lent.json"
_MAX_PASSES = 4


class Workspace:
    """A copy of the project for the agent to change, and a baseline that the sandbox cannot see.

    The copy has its own .git, so that `git diff` works for the model. edgekit never opens that one.
    """

    def __init__(self, repository: Path, folder: Path, carry: Sequence[str] = (), mounted: Sequence[str] = ()) -> None:
        """Reopen the workspace in `folder`, or create one.

        Ignored files that match `carry` are copied too. Neither they nor the `mounted` folders are ever in the patch.
        """
        self.repository = repository
        self.copy = folder / "copy"
        self._folder = folder
        self._carry, self._mounted = carry, mounted
        self._git = Git(self.copy, folder / "baseline.git")
        self._prefix = path_in_repository(repository) or ""
        self.reopened = self._reopen()
        if self.reopened:
            self._copy_carried(self._carried(self._original))
        else:
            self.reset()

    def reset(self) -> None:
        """Drop every change, and copy the user's files as they are now."""
        files = list_files(self.repository)
        carried = self._carried(files)
        self.remove()
        try:
            copy_project(self.repository, files, carried, self.copy, self._folder / "baseline.git")
            for name in list_empty_folders(self.repository, files).difference(self._mounted):
                (self.copy / name).mkdir(parents=True, exist_ok=True)
        except BaseException:
            self.remove()
            raise
        self._load(_stat_cache(files), carried)
        self._copy_carried({})  # only saves the names
        storage.write_atomically(self._folder / _STATS_FILE, json.dumps(self._original).encode())

    def patch(self) -> Patch:
        """Diff the copy while no command runs. Paths in the diff start at the top of the user's git repository."""
        ignored, too_large = self._staging.update()
        patch = self._baseline.patch_to(self._git.object_id("write-tree"))
        return replace(patch, left_out=tuple(ignored), too_large=tuple(too_large))

    def prepare(self, content: bytes) -> Transaction:
        """What applying this patch would do to the user's files as they are now. Raises ConflictError."""
        edits = self._baseline.edits(self._baseline.tree, self._baseline.tree_after(content))
        return Transaction(self.repository, merge_edits(self.repository, edits))

    def is_applied(self, content: bytes) -> bool:
        """Whether the user's files already have all of this patch's changes."""
        if self.reopened:
            with suppress(ConflictError, GitError):
                return not self.prepare(content).swaps
        return self._git_applies(content, "--reverse") and not self._git_applies(content)

    def are_equivalent(self, one: bytes, other: bytes) -> bool:
        """Whether two patches have the same effect, however they are written."""
        with suppress(GitError):
            return one == other or self._baseline.tree_after(one) == self._baseline.tree_after(other)
        return False

    def restore(self, content: bytes) -> bool:
        """Set the copy to the baseline plus this patch. Return False if the patch does not apply."""
        try:
            wanted = self._baseline.tree_after(content)
        except GitError:
            return False
        for _ in range(_MAX_PASSES):  # a change to .gitignore can reveal more files
            self._staging.update()
            if (tree := self._git.object_id("write-tree")) == wanted:
                break
            self._overwrite(self._baseline.edits(tree, wanted))
        return True

    def edit(self, edits: Collection[FileEdit]) -> None:
        apply_swaps(self.copy, merge_edits(self.copy, edits))

    def edited_since(self) -> set[str]:
        """The user's files that have come, gone or changed since they were copied."""
        now = _stat_cache(list_files(self.repository))
        return {name for name in now | self._original if now.get(name) != self._original.get(name)}

    @property
    def has_carried_files(self) -> bool:
        return bool(self._excluded.difference(self._mounted))

    def baseline_id(self) -> bytes:
        return f"{self._baseline.tree}\n".encode()

    def remove(self) -> None:
        invalidate(self._folder)
        nofollow.remove_tree(self._folder)

    def _reopen(self) -> bool:
        """Load an existing workspace. Return False if it is missing or damaged: the saved patch can rebuild it."""
        stats, excluded = self._folder / _STATS_FILE, self._folder / _EXCLUDED_FILE
        with suppress(ValueError, GitError, FileNotFoundError, NotADirectoryError):
            self._load(json.loads(stats.read_bytes()), json.loads(excluded.read_bytes()) if excluded.exists() else [])
            (self._folder / "baseline.git/index.lock").unlink(missing_ok=True)  # left by a killed git
            self._git("diff-index", "--cached", "--name-only", "HEAD")
            return True
        return False

    def _overwrite(self, edits: Collection[FileEdit]) -> None:
        """Apply edits to the copy, deleting whatever is in the way. That can only be a cache or an ignored file."""
        wanted = {edit.name: edit.wanted for edit in edits if edit.wanted}
        names, folders = {name for edit in edits for name in (edit.name, edit.old_name)}, parent_folders(wanted)
        found = {name: state for name in names | folders if (state := read_state(self.copy, name))}
        self.edit([FileEdit(name, state, None, name) for name, state in found.items() if state != FOLDER])
        for name in wanted:
            if found.get(name) == FOLDER:
                nofollow.remove_tree(self.copy / name)
        self.edit([FileEdit(name, None, state, name) for name, state in wanted.items()])

    def _load(self, stats: dict[str, list[int]], excluded: Collection[str]) -> None:
        self._baseline = Baseline(self._git, self._prefix)
        self._original = stats
        self._excluded = {*excluded, *self._mounted}
        sizes = {name: size for name, (_, size) in stats.items()}
        self._staging = StagingArea(self._git, self.repository, sizes, self._excluded)

    def _carried(self, files: Collection[str]) -> FileStats:
        return {name: st for name, st in list_carried(self.repository, self._carry).items() if name not in files}

    def _copy_carried(self, carried: FileStats) -> None:
        """Copy new carried files. Their names are saved first, so that a crash cannot put a secret in a patch."""
        new = carried.keys() - self._excluded
        self._excluded |= new
        storage.write_atomically(self._folder / _EXCLUDED_FILE, json.dumps(sorted(self._excluded)).encode())
        for name in new:
            state = read_state(self.repository, name)
            with suppress(ConflictError):  # the model has created a file of that name
                self.edit([FileEdit(name, None, state, name)])

    def _git_applies(self, content: bytes, *options: str) -> bool:
        git = replace(self._git, work_tree=self.repository)
        try:
            git("apply", "--check", "--whitespace=nowarn", f"-p{1 + self._prefix.count('/')}", *options, stdin=content)
        except GitError:
            return False
        return True


def invalidate(folder: Path) -> None:
    """Mark the workspace in this folder as stale, so that it is not reopened."""
    (folder / _STATS_FILE).unlink(missing_ok=True)


def _stat_cache(files: FileStats) -> dict[str, list[int]]:
    return {name: [st.st_ctime_ns, st.st_size] for name, st in files.items()}
