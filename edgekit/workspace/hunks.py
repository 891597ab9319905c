"""Split a patch into hunks that a user can accept or reject one by one."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from edgekit.system.errors import RefusedError
from edgekit.workspace.patch import FileChange, Patch
from edgekit.workspace.states import parent_folders

HunkId = tuple[int, int]  # the file's index, and the hunk's

# Content cannot match these: its lines start with +, - or a space, and binary data has no spaces.
_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_HUNK = re.compile(rb"^(?=@@ )", re.MULTILINE)
_RANGES = re.compile(rb"@@ -\d+(?:,(?P<old_count>\d+))? \+(?P<start>\d+)(?:,(?P<count>\d+))? @@")
_INDEX = re.compile(rb"^index .*\n", re.MULTILINE)
_INDIVISIBLE = re.compile(rb"^(new file mode|deleted file mode|index \S+ 120000)", re.MULTILINE)


@dataclass(frozen=True)
class FileDiff:
    change: FileChange
    header: bytes  # everything but the hunks, including binary data and both headers of a type change
    hunks: tuple[bytes, ...]

    @property
    def parts(self) -> int:
        return 1 if _INDIVISIBLE.search(self.header) else max(len(self.hunks), 1)


def split(patch: Patch) -> list[FileDiff]:
    return [diff for diff, _ in _files(patch)]


def without(patch: Patch, rejected: Collection[HunkId]) -> bytes:
    """Remove hunks from a patch. A new file goes too if its path is only free after a rejected change."""
    files, unwanted = list(_files(patch)), set(rejected)
    choices = [[(index, hunk) for hunk in range(diff.parts)] for index, (diff, _) in enumerate(files)]
    if unwanted.difference(*choices):
        raise RefusedError("The patch has changed since you reviewed it. Review it again.")
    dropped = _with_dependents(patch, {index for index, parts in enumerate(choices) if unwanted.issuperset(parts)})
    return b"".join(
        whole if unwanted.isdisjoint(parts) else _select_hunks(diff, [one not in unwanted for one in parts])
        for index, ((diff, whole), parts) in enumerate(zip(files, choices, strict=True))
        if index not in dropped
    )


def part(patch: Patch, chosen: Collection[int], *, must_apply: bool = True) -> Patch:
    """The changes to the files with these indexes."""
    others = set(range(len(patch.files))).difference(chosen)
    if must_apply and (blocked := _with_dependents(patch, others) - others):
        path = patch.files[min(blocked)].path
        raise RefusedError(f"{path} takes the place of a file or folder that the patch removes. Name that too.")
    kept = [(diff.change, whole) for index, (diff, whole) in enumerate(_files(patch)) if index not in others]
    return replace(patch, content=b"".join(whole for _, whole in kept), files=tuple(change for change, _ in kept))


def _files(patch: Patch) -> Iterator[tuple[FileDiff, bytes]]:
    sections = iter(_SECTION.split(patch.content)[1:])
    for change in patch.files:
        own = [next(sections)]
        if change.status == "modified" and b"\ndeleted file mode " in own[0]:  # git writes a type change as two diffs
            own.append(next(sections))
        pieces = [_HUNK.split(section) for section in own]
        hunks = tuple(hunk for _, *rest in pieces for hunk in rest) if change.added is not None else ()
        yield FileDiff(change, b"".join(header for header, *_ in pieces), hunks), b"".join(own)


def _select_hunks(diff: FileDiff, wanted: list[bool]) -> bytes:
    """Keep the wanted hunks and renumber them, since git could apply one at the wrong place where lines repeat."""
    kept, shift = [_INDEX.sub(b"", diff.header)], 0  # its hash assumes that every hunk is applied
    for hunk, is_wanted in zip(diff.hunks, wanted, strict=True):
        ranges = _RANGES.match(hunk)
        assert ranges
        if is_wanted:
            start, end = ranges.span("start")
            kept.append(b"%s%d%s" % (hunk[:start], int(ranges["start"]) - shift, hunk[end:]))
        else:
            shift += int(ranges["count"] or 1) - int(ranges["old_count"] or 1)
    return b"".join(kept)


def _with_dependents(patch: Patch, dropped: set[int]) -> set[int]:
    """Add the changes that cannot apply without the dropped ones, since no path is both a file and a folder."""
    latest = dropped
    while latest:
        changes = (patch.files[index] for index in latest)
        staying = {change.old_path or change.path for change in changes if change.status != "added"}
        folders = parent_folders(staying)
        latest = {
            index
            for index, change in enumerate(patch.files)
            if index not in dropped and (change.path in folders or staying & parent_folders([change.path]))
        }
        dropped = dropped | latest
    return dropped
