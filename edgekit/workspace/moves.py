"""Find the deleted files that were in fact moved to a name that the patch would leave out."""

import tempfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from edgekit.workspace.git import Git

_COMPARE = ("diff-index", "--cached", "--find-renames", "--name-status", "-z")


def unpaired_deletions(git: Git) -> set[str]:
    """The staged deletions that are not one half of a rename."""
    return set(git.names(*_COMPARE, "--diff-filter=D", "HEAD")[1::2])


def likely_targets(deleted: Mapping[str, int], candidates: Mapping[str, int]) -> set[str]:
    """Those with the size or the stem of a deleted file, so that a build's output need not all be read."""
    sizes, stems = set(deleted.values()) - {0}, set(map(_stem, deleted))
    return {name for name, size in candidates.items() if size in sizes or _stem(name) in stems}


def find_moves(git: Git, deleted: Collection[str], targets: Collection[str]) -> dict[str, str]:
    """Each target that git takes for a rename, with its old name."""
    if not targets:
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        git = replace(git, index=Path(scratch, "index"))
        git("read-tree", "HEAD")
        git.names("update-index", "--force-remove", "-z", "--stdin", paths=deleted)
        git.names("update-index", "--add", "--replace", "-z", "--stdin", paths=sorted(targets))
        fields = git.names(*_COMPARE, "--diff-filter=R", "HEAD")
    return dict(zip(fields[2::3], fields[1::3], strict=True))


def _stem(name: str) -> str:
    return name.rpartition("/")[2].lstrip(".").partition(".")[0]
