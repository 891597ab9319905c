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
    """Those with a deleted file's size, its name in another folder, or its place with another suffix.

    Others are not read, and a build's `dist/a.js` is not taken for `src/a.ts`.
    """
    sizes, names, places = set(deleted.values()) - {0}, set(map(_last, deleted)), set(map(without_suffixes, deleted))
    return {
        name
        for name, size in candidates.items()
        if size in sizes or _last(name) in names or without_suffixes(name) in places
    }


def without_suffixes(name: str) -> str:
    return name.removesuffix(_last(name)) + _last(name).lstrip(".").partition(".")[0]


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


def _last(name: str) -> str:
    return name.rpartition("/")[2]
