"""The baseline: a private git repository of the project as it was copied, which patches are made against."""

import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from pathlib import Path

from edgekit.workspace import risky_changes
from edgekit.workspace.git import Git
from edgekit.workspace.merge import FileEdit
from edgekit.workspace.patch import FileChange, Patch, Status
from edgekit.workspace.states import FileState, parent_folders

_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv")
_RENAMES = "--find-renames"
# git cannot parse its own diff header if a folder's name ends in a space, unless the names are quoted.
_AMBIGUOUS_HEADER = re.compile(rb"^diff --git a/(?=.* /)(.*) b/\1$", re.MULTILINE)
_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}
_ABSENT, _EXECUTABLE, _LINK = "000000", "100755", "120000"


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
    def __init__(self, git: Git, prefix: str) -> None:
        """`prefix` is the project's path in the user's repository. `git apply` expects it in a patch's paths."""
        self._git = git
        self._prefix = prefix

    @cached_property
    def tree(self) -> str:
        return self._git.object_id("rev-parse", "HEAD^{tree}")

    def patch_to(self, tree: str) -> Patch:
        if tree == self.tree:
            return Patch()
        entries = self._compare(self.tree, tree)
        if (renames := _rename_option(entries)) != _RENAMES:
            entries = self._compare(self.tree, tree, renames)
        content = self._git(*_DIFF, renames, "--patch", "--binary", self._prefixed(self.tree), self._prefixed(tree))
        content = _AMBIGUOUS_HEADER.sub(rb'diff --git "a/\1" "b/\1"', content)
        return Patch(content, tuple(map(self._describe, entries)))

    def tree_after(self, patch: bytes) -> str:
        """Return the tree that results from a patch. Raises GitError if it does not apply to the baseline."""
        if not patch:
            return self.tree
        with tempfile.TemporaryDirectory() as scratch:
            git = replace(self._git, index=Path(scratch, "index"))
            git("read-tree", self.tree)
            git("apply", "--cached", "--whitespace=nowarn", f"-p{1 + self._prefix.count('/')}", stdin=patch)
            return git.object_id("write-tree")

    def edits(self, old_tree: str, tree: str) -> list[FileEdit]:
        entries = self._compare(old_tree, tree)
        sides = [side for entry in entries for side in ((entry.old_mode, entry.old_blob), (entry.mode, entry.blob))]
        blobs = self._read({blob for mode, blob in sides if mode != _ABSENT})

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

    def _read(self, blobs: Iterable[str]) -> dict[str, bytes]:
        stream = BytesIO(self._git("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs).encode()))
        found = {}
        while heading := stream.readline().split():
            found[heading[0].decode()] = stream.read(int(heading[2]) + 1)[:-1]
        return found
