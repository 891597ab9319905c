"""Find the deleted files that were in fact moved to a name that the patch would leave out."""

import tempfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from edgekit.workspace.git import Git

SIMILAR, SAME = "--find-renames", "--find-renames=100%"
_COMPARE = ("diff-index", "--cached", "--name-status", "-z")
_FEW, _SMALL_BYTES = 200, 1_000_000


def unpaired_deletions(git: Git, tree: str = "HEAD", likeness: str = SIMILAR) -> set[str]:
    """The files of this tree that are staged as deleted, and not as one half of a rename."""
    return set(git.names(*_COMPARE, likeness, "--diff-filter=D", tree)[1::2])


def likely_targets(deleted: Mapping[str, int], candidates: Mapping[str, int]) -> set[str]:
    """Those with a deleted file's size, its name in another folder, or its place with another suffix.

    If there are few candidates, the others count too, but for a build's output such as `dist/a.js` from `src/a.ts`.
    """
    sizes, names, places = set(deleted.values()) - {0}, set(map(_last, deleted)), set(map(without_suffixes, deleted))
    stems, are_few = set(map(_last, places)), len(candidates) <= _FEW
    return {
        name
        for name, size in candidates.items()
        if size in sizes
        or _last(name) in names
        or without_suffixes(name) in places
        or (are_few and 0 < size <= _SMALL_BYTES and _last(without_suffixes(name)) not in stems)
    }


def without_suffixes(name: str) -> str:
    return name.removesuffix(_last(name)) + _last(name).lstrip(".").partition(".")[0]


def find_moves(
    git: Git, tree: str, likeness: str, deleted: Collection[str], targets: Collection[str]
) -> dict[str, str]:
    """Each target that git takes for a rename of a file in this tree, with its old name."""
    if not (targets and deleted):
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        git = replace(git, index=Path(scratch, "index"))
        git("read-tree", tree)
        git.names("update-index", "--force-remove", "-z", "--stdin", paths=deleted)
        git.names("update-index", "--add", "--replace", "-z", "--stdin", paths=sorted(targets))
        fields = git.names(*_COMPARE, likeness, "--diff-filter=R", tree)
    return dict(zip(fields[2::3], fields[1::3], strict=True))


def _last(name: str) -> str:
    return name.rpartition("/")[2]
