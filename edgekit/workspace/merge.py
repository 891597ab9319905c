"""Three-way merge of edits with the files on disk, which may have changed since. Nothing is written here."""

import os
import tempfile
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edgekit.system.errors import EdgekitError
from edgekit.workspace import nofollow
from edgekit.workspace.git import Git, GitError
from edgekit.workspace.states import FOLDER, FileState, Swap, parent_folders, read_state

_MAX_LISTED = 5


@dataclass(frozen=True)
class FileEdit:
    name: str
    base: FileState | None
    wanted: FileState | None
    old_name: str  # differs from `name` in a rename


class ConflictError(EdgekitError):
    def __init__(self, conflicts: list[str]) -> None:
        more = f"; and {len(conflicts) - _MAX_LISTED:,} more" if len(conflicts) > _MAX_LISTED else ""
        super().__init__("; ".join(conflicts[:_MAX_LISTED]) + more)


def merge_edits(root: Path, edits: Collection[FileEdit], prunable: Collection[str] | None = None) -> list[Swap]:
    """Return the swaps that apply the edits to `root`. Raises ConflictError.

    Folders that become empty are removed: all of them, or only those in `prunable`.
    """
    swaps: dict[str, Swap] = {}
    conflicts = list(_case_collisions(root, edits))
    for edit in edits:
        try:
            swaps |= {swap.name: swap for swap in _swaps_for(root, edit) if swap.before != swap.after}
        except ConflictError as conflict:
            conflicts.append(f"{edit.old_name}: {conflict}")
    conflicts += _arrange_folders(root, swaps, prunable)
    if conflicts:
        raise ConflictError(conflicts)
    return list(swaps.values())


def _case_collisions(root: Path, edits: Collection[FileEdit]) -> Iterator[str]:
    """Report names that a case-insensitive disk takes for one. Renaming `a` to `A` there would only delete `a`."""
    seen: dict[str, str] = {}
    for name in sorted({name for edit in edits for name in (edit.name, edit.old_name)}):
        other = seen.setdefault(unicodedata.normalize("NFD", name).casefold(), name)
        with suppress(OSError):
            if other != name and os.path.samestat(os.lstat(root / name), os.lstat(root / other)):
                yield f"{name}: this disk takes it for {other}, so rename it yourself"


def _swaps_for(root: Path, edit: FileEdit) -> Iterator[Swap]:
    if ".git" in edit.name.lower().split("/"):
        raise ConflictError(["it is in git's own folder"])
    present = read_state(root, edit.name)
    current = None if present == FOLDER else present  # `_arrange_folders` deals with folders
    moved = read_state(root, edit.old_name) if edit.old_name != edit.name else None
    if moved and moved != FOLDER:
        yield Swap(edit.old_name, moved, None)
        result = merge_states(None, current, merge_states(edit.base, moved, edit.wanted))
    else:
        result = merge_states(edit.base, current, edit.wanted)
    if result != current:
        yield Swap(edit.name, present, result)


def merge_states(base: FileState | None, current: FileState | None, wanted: FileState | None) -> FileState | None:
    if current == wanted:
        return current
    if base and current and wanted and base.kind == current.kind == wanted.kind == "file":
        content = _merged_content(base.content, current.content, wanted.content)
        if wanted.executable in (base.executable, current.executable):
            return replace(current, content=content)
        assert current.permissions is not None
        executable = (current.permissions & 0o444) >> 2 if wanted.executable else 0  # for whoever can read it
        permissions = current.permissions & ~0o111 | executable
        return replace(current, content=content, executable=wanted.executable, permissions=permissions)
    if current == base:
        return wanted
    if base is None:
        raise ConflictError(["you have another file of that name"])
    raise ConflictError(["you have changed it" if current else "you have deleted it"])


def _merged_content(base: bytes, current: bytes, wanted: bytes) -> bytes:
    if current == base or wanted in (base, current):
        return wanted if current == base else current
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, content in {"current": current, "base": base, "wanted": wanted}.items():
            (scratch / name).write_bytes(content)
        git = Git(scratch, scratch / "git")
        git.init()
        try:
            return git("merge-file", "--stdout", "current", "base", "wanted")
        except GitError as error:  # git prints nothing on a conflict, and an error on binary files
            raise ConflictError([f"you have changed {'it' if error.stderr else 'the same lines'}"]) from None


def _arrange_folders(root: Path, swaps: dict[str, Swap], prunable: Collection[str] | None) -> list[str]:
    """Add the folders to create and remove to `swaps`. Return the conflicts."""
    blocked = []
    needed = parent_folders(name for name, swap in swaps.items() if swap.after)
    for name in sorted(needed):
        if (present := read_state(root, name)) != FOLDER:
            if present and name not in swaps:
                blocked.append(f"{name}: it is in the way of a folder")
            swaps[name] = Swap(name, present, FOLDER)
    replaced = {name for name, swap in swaps.items() if swap.before == FOLDER}
    emptied = parent_folders(name for name, swap in swaps.items() if not swap.after) - needed
    for name in sorted(emptied | replaced, reverse=True):
        with nofollow.folder(root, name) as dir_fd:
            is_empty = all(f"{name}/{inner}" in swaps for inner in os.listdir(dir_fd))  # noqa: PTH208
        if name in replaced:
            if not is_empty:
                blocked.append(f"{name}: a folder of that name is in the way")
        elif is_empty and (prunable is None or name in prunable):
            swaps[name] = Swap(name, read_state(root, name), None)
    return blocked
