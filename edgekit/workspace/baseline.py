"""The baseline: a private git repository of the project as it was copied, which patches are made against."""

import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec

from edgekit.workspace import metadata, risky_changes
from edgekit.workspace.folder import WorkspaceFolder, read_json
from edgekit.workspace.git import Git, GitError
from edgekit.workspace.merge import FileEdit
from edgekit.workspace.patch import FileChange, Patch, Status
from edgekit.workspace.states import FileState, parent_folders

_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv")
_RENAMES = "--find-renames"
# git cannot parse its own diff header if a folder's name ends in a space, unless the names are quoted.
_AMBIGUOUS_HEADER = re.compile(rb"^diff --git a/(?=.* /)(.*) b/\1$", re.MULTILINE)
_BASE = re.compile(
    rb"^index (?!0+\.)([0-9a-f]+)\.\.(?!0+\b)", re.MULTILINE
)  # of a file that is neither new nor deleted
_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}
_ABSENT, _PLAIN, _EXECUTABLE, _LINK = "000000", "100644", "100755", "120000"


@dataclass(frozen=True)
class _DiffEntry:
    old_mode: str
    mode: str
    old_blob: str
    blob: str
    status: Status
    old_path: str
    path: str
    added: int | None
    removed: int | None


def _rename_option(entries: list[_DiffEntry]) -> str:
    """Turn off rename detection if a folder replaces a renamed symlink, which `git apply` would refuse."""
    links = {entry.old_path for entry in entries if entry.status == "renamed" and entry.mode == _LINK}
    return "--no-renames" if links and links & parent_folders(entry.path for entry in entries) else _RENAMES


class Baseline:
    def __init__(self, git: Git, repository: Path, prefix: str) -> None:
        """`prefix` is the project's path in the user's repository. `git apply` expects it in a patch's paths."""
        self._git = git
        self._repository = repository
        self._prefix = prefix
        self._saved_bases: set[str] = set()

    @cached_property
    def tree(self) -> str:
        return self._git.object_id("rev-parse", "HEAD^{tree}")

    def patch_to(self, tree: str, start: str | None = None) -> Patch:
        """From the baseline, unless another tree is the `start`."""
        if tree == (start := start or self.tree):
            return Patch()
        entries = self._compare(start, tree)
        if (renames := _rename_option(entries)) != _RENAMES:
            entries = self._compare(start, tree, renames)
        content = self._git(*_DIFF, renames, "--patch", "--binary", self._prefixed(start), self._prefixed(tree))
        content = _AMBIGUOUS_HEADER.sub(rb'diff --git "a/\1" "b/\1"', content)
        return Patch(content, tuple(map(self._describe, entries)))

    def save_bases(self, patch: bytes, objects: Path) -> None:
        """Keep the files that a patch changes as they are in the baseline, for `rebased`."""
        if ids := {one.decode() for one in _BASE.findall(patch)} - self._saved_bases:
            objects.mkdir(exist_ok=True)
            replace(self._git, objects=objects).write_objects("blob", list(self._git.read_objects(ids).values()))
            self._saved_bases |= ids

    def rebased(self, patch: bytes, objects: Path) -> bytes:
        """A patch of an earlier baseline, merged into this one. Raises GitError.

        By its context alone, a hunk could land in another place that looks the same.
        """
        if not objects.is_dir():
            return self.patch_to(self.tree_after(patch)).content
        try:
            tree = self.tree_after(patch, "--3way", alternate=objects)
        except GitError as error:
            if "cannot be used together" not in error.stderr:  # before git 2.32
                raise
            tree = self.tree_after(patch)
        merging = Baseline(replace(self._git, alternate=objects), self._repository, self._prefix)
        return merging.patch_to(tree).content

    def tree_after(self, patch: bytes, *options: str, alternate: Path | None = None) -> str:
        """Return the tree that results from a patch. Raises GitError if it does not apply to the baseline."""
        if not patch:
            return self.tree
        with tempfile.TemporaryDirectory() as scratch:
            git = replace(self._git, index=Path(scratch, "index"), alternate=alternate)
            git("read-tree", self.tree)
            git("apply", "--cached", *options, "--whitespace=nowarn", f"-p{1 + self._prefix.count('/')}", stdin=patch)
            return git.object_id("write-tree")

    def are_equivalent(self, one: bytes, other: bytes) -> bool:
        """Whether two patches have the same effect, however they are written."""
        with suppress(GitError):
            return one == other or self.tree_after(one) == self.tree_after(other)
        return False

    def names_changed(self, tree: str) -> set[str]:
        return set(self._git.names(*_DIFF, "--no-renames", "--name-only", "-z", self.tree, tree))

    def tree_with(self, tree: str, files: Mapping[str, FileState | None]) -> str:
        """Return a tree in which these files are replaced or, for None, deleted."""
        states = {name: state for name, state in files.items() if state and state.kind in ("file", "link")}
        blobs = self._git.write_objects("blob", [state.content for state in states.values()])
        entries = [f"0 {'0' * len(tree)}\t{name}" for name in files if name not in states]
        for (name, state), blob in zip(states.items(), blobs, strict=True):
            mode = _LINK if state.kind == "link" else _EXECUTABLE if state.executable else _PLAIN
            entries.append(f"{mode} {blob}\t{name}")
        with tempfile.TemporaryDirectory() as scratch:
            git = replace(self._git, index=Path(scratch, "index"))
            git("read-tree", tree)
            git.names("update-index", "-z", "--index-info", paths=entries)
            return git.object_id("write-tree")

    def edits(self, old_tree: str, tree: str) -> list[FileEdit]:
        entries = self._compare(old_tree, tree)
        sides = [side for entry in entries for side in ((entry.old_mode, entry.old_blob), (entry.mode, entry.blob))]
        blobs = self._git.read_objects({blob for mode, blob in sides if mode != _ABSENT})

        def state(mode: str, blob: str) -> FileState | None:
            if mode == _ABSENT:
                return None
            return FileState("link" if mode == _LINK else "file", blobs[blob], mode == _EXECUTABLE)

        return [
            FileEdit(entry.path, state(entry.old_mode, entry.old_blob), state(entry.mode, entry.blob), entry.old_path)
            for entry in entries
        ]

    def _compare(self, old_tree: str, tree: str, renames: str = _RENAMES) -> list[_DiffEntry]:
        """Parse git's output, which has a --raw entry for each file and then a --numstat entry for each."""
        fields = iter(self._git.names(*_DIFF, renames, "--raw", "--numstat", "-z", old_tree, tree))
        raw, counts = [], []
        for field in fields:
            if field.startswith(":"):
                old_mode, mode, old_blob, blob, letters = field[1:].split()
                status, old_path = _STATUSES.get(letters[0], "modified"), next(fields)
                path = next(fields) if status == "renamed" else old_path
                raw.append((old_mode, mode, old_blob, blob, status, old_path, path))
            else:
                added, removed, path = field.split("\t", 2)
                counts.append((None, None) if added == "-" else (int(added), int(removed)))
                if not path:  # a rename's two names follow
                    next(fields), next(fields)
        return [_DiffEntry(*entry, *count) for entry, count in zip(raw, counts, strict=True)]

    def _describe(self, entry: _DiffEntry) -> FileChange:
        mode = None
        if entry.mode != entry.old_mode and entry.status != "deleted":
            was_executable = "not executable" if entry.old_mode == _EXECUTABLE else None
            mode = {_LINK: "link", _EXECUTABLE: "executable"}.get(entry.mode, was_executable)
        flag = risky_changes.flag_for_link(entry.path, self._link_target) if entry.mode == _LINK else None
        for path in (entry.path, entry.old_path):
            flag = flag or risky_changes.flag_for_name(self._prefix + path)
        if entry.status in ("modified", "renamed") and (
            lost := metadata.what_is_lost(self._repository / entry.old_path)
        ):
            flag = f"{flag}, and {lost}" if flag else lost
        old_path = entry.old_path if entry.status == "renamed" else None
        return FileChange(entry.path, entry.added, entry.removed, entry.status, old_path, mode, flag)

    def _link_target(self, name: str) -> str | None:
        try:
            return os.readlink(self._git.work_tree / name)  # noqa: PTH115 (Path would normalize the target)
        except OSError:
            return None

    def _prefixed(self, tree: str) -> str:
        """Nest a tree under the prefix. git's --src-prefix would miss the `rename from` and `rename to` lines."""
        for folder in reversed(self._prefix.split("/")[:-1]):
            tree = self._git.object_id("mktree", "-z", stdin=os.fsencode(f"040000 tree {tree}\t{folder}\0"))
        return tree


def read_patch(workspace: Path, repository: Path, prefix: str, content: bytes) -> Patch | None:
    """Describe a saved patch without touching the copy. None if its baseline is gone."""
    folder = WorkspaceFolder(workspace)
    if folder.original.exists():
        with suppress(GitError, OSError):
            git = Git(folder.copy if folder.copy.is_dir() else workspace, folder.baseline)
            baseline = Baseline(git, repository, prefix)
            left_out = msgspec.convert(read_json(folder.left_out, {}), Patch)
            patch = baseline.patch_to(baseline.tree_after(content))
            return replace(left_out, content=patch.content, files=patch.files)
    return None
