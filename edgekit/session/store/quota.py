"""Keep stored state under its cap. What is cheapest to make again goes first, and an unapplied patch never does."""

import os
from contextlib import suppress
from pathlib import Path
from time import time
from typing import TYPE_CHECKING

from edgekit.session.store import spares
from edgekit.session.store.folder import InUseError, SessionFolder
from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.system.units import read_size
from edgekit.workspace.folder import WorkspaceFolder
from edgekit.workspace.nofollow import remove_tree, tree_bytes

if TYPE_CHECKING:
    from edgekit.chat.local import StateStore

_VARIABLE = "EDGEKIT_STATE_LIMIT"
_DEFAULT_BYTES = 5_000_000_000
_SETTLED_SECONDS = 60  # a younger folder may not have been locked yet


def limit() -> int:
    given = os.environ.get(_VARIABLE, "").strip()
    try:
        return _DEFAULT_BYTES if not given else 0 if given == "0" else read_size(given)
    except RefusedError as error:
        raise RefusedError(f"{_VARIABLE}: {error}") from None


def state_store(conversation: Path | None = None) -> "StateStore":
    """Private, like a session: a system prompt holds the project's AGENTS.md."""
    from edgekit.chat.local import StateStore  # slow to import

    _prompt_cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return StateStore(_prompt_cache_folder(), conversation, limit())


def used_bytes() -> int:
    prompts = sum(map(_file_bytes, _prompt_cache_folder().glob("*.state")))
    return sum(map(size, SessionFolder.all())) + prompts + sum(map(_spare_bytes, spares.spares_root().glob("*")))


def size(folder: SessionFolder) -> int:
    parts = [part for part in folder.path.glob("*") if part != folder.workspace]
    files = [*parts, *(path for part in parts if part.is_dir() for path in part.rglob("*"))]
    return sum(_file_bytes(path) for path in files if path.is_file()) + _workspace_bytes(folder)


def trim() -> None:
    """A session that is open counts, but is not touched."""
    prompts = _prompt_cache_folder()
    storage.clear_abandoned(prompts)
    folders = sorted(SessionFolder.all(), key=lambda folder: _last_used(folder.log))
    for folder in folders:
        if not (folder.log.exists() or folder.holds_user_work) and time() - _last_used(folder.path) > _SETTLED_SECONDS:
            _remove(folder, folder.path)  # killed before its first task
        for place in (folder.path, folder.undo, folder.redo):
            storage.clear_abandoned(place)
    excess = used_bytes() - limit()
    for state in sorted([*prompts.glob("*.state"), *(folder.state for folder in folders)], key=_last_used):
        if excess > 0 and state.exists() and (state.parent == prompts or not SessionFolder(state.parent).is_open):
            excess -= _file_bytes(state)
            state.unlink(missing_ok=True)
    for spare in sorted(spares.spares_root().glob("*"), key=_last_used):
        if excess > 0 or spare.suffix or not os.path.isdir(spares.project_of(spare) or ""):  # noqa: PTH112
            excess -= _spare_bytes(spare)
            spares.remove(spare)
    parts = [(folder, folder.workspace) for folder in folders]
    parts += [(folder, folder.path) for folder in folders if not folder.holds_user_work]
    for folder, part in parts:
        if excess > 0 and folder.log.exists():
            excess -= size(folder)
            _remove(folder, part)
            excess += size(folder)


def _remove(folder: SessionFolder, part: Path) -> None:
    with suppress(InUseError, FileNotFoundError), folder.locked():
        if part == folder.workspace or not folder.holds_user_work:  # it may have been used since it was listed
            WorkspaceFolder(folder.workspace).invalidate()
            remove_tree(part)


def _spare_bytes(spare: Path) -> int:
    """The size noted by its last session is close enough, and saves a walk."""
    with suppress(OSError, ValueError):
        if not (note := spare / "bytes").exists():
            note.write_bytes(b"%d" % tree_bytes(spare))
        return int(note.read_bytes())
    return 0


def _workspace_bytes(folder: SessionFolder) -> int:
    """A workspace is walked once after each use, and never while commands may be changing it."""
    note = folder.workspace / "bytes"
    with suppress(OSError, InUseError):
        if _last_used(note) <= _last_used(folder.log):
            with folder.held_closed():
                note.write_bytes(b"%d" % tree_bytes(folder.workspace, unlock=True))
    with suppress(OSError, ValueError):
        return int(note.read_bytes())
    return 0


def _prompt_cache_folder() -> Path:
    return storage.home() / "prompts"


def _file_bytes(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


def _last_used(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0
