"""A session's folder: its workspace while it runs, and its unapplied patch for as long as there is one."""

import fcntl
import os
import secrets
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from edgekit import storage
from edgekit.errors import RefusedError
from edgekit.sandbox.workspace import remove_tree

_PATCH_START = b"diff --git "


class SessionFolder:
    def __init__(self) -> None:
        sessions = storage.home() / "sessions"
        sessions.mkdir(parents=True, exist_ok=True)
        sessions = sessions.resolve()
        self.name = f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        self._path = sessions / self.name
        self._path.mkdir(mode=0o700)
        self.workspace = self._path / "workspace"
        self.patch_file = self._path / "changes.patch"
        self._lock = os.open(self._path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        for abandoned in sessions.glob("*/workspace"):
            _clear_if_unlocked(abandoned.parent)

    def save_patch(self, content: bytes) -> None:
        if content:
            storage.write_atomically(self.patch_file, content)
        else:
            self.patch_file.unlink(missing_ok=True)

    def close(self) -> None:
        _clear(self._path)
        os.close(self._lock)


def check_patch_destination(path: Path) -> None:
    """An earlier patch may be replaced; any other file may not."""
    if str(path) == "-":
        raise RefusedError("--patch writes a file, not stdout. Give it a file name.")
    storage.check_output(path, overwrite=True)
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_PATCH_START)) not in (b"", _PATCH_START):
                raise RefusedError(f"{path} exists and is not a patch. Give --patch another name.")


def _clear_if_unlocked(folder: Path) -> None:
    """A killed session leaves its copy behind, but the system releases its lock."""
    with suppress(BlockingIOError, FileNotFoundError):
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _clear(folder)
        finally:
            os.close(lock)


def _clear(folder: Path) -> None:
    remove_tree(folder / "workspace")
    if not any(folder.iterdir()):
        folder.rmdir()
