"""A session's folder, and the lock that says whether a process is using it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.workspace.ignoring import path_in_repository

_PATCH_START = b"diff --git "
_HOUSEKEEPING_SECONDS = 120


class InUseError(RefusedError):
    def __init__(self, name: str) -> None:
        super().__init__(f"Session {name} is open in another edgekit. Quit that one first.")


@dataclass(frozen=True)
class SessionFolder:
    path: Path

    @classmethod
    def new(cls, name: str | None = None) -> Self:
        path = sessions_root() / (name or f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir(mode=0o700)
        return cls(path)

    @classmethod
    def all(cls) -> list[Self]:
        return [cls(path) for path in sorted(sessions_root().glob("*")) if path.is_dir() and not path.is_symlink()]

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def log(self) -> Path:
        return self.path / "session.jsonl"

    @property
    def patch_file(self) -> Path:
        return self.path / "changes.patch"

    @property
    def workspace(self) -> Path:
        return self.path / "workspace"

    @property
    def state(self) -> Path:
        return self.path / "engine.state"

    @property
    def undo(self) -> Path:
        return self.path / "undo"

    @property
    def redo(self) -> Path:
        return self.path / "redo"

    @property
    def earlier(self) -> Path:
        """Steps from before the user applied the patch by hand."""
        return self.path / "earlier"

    @property
    def kept(self) -> Path:
        """Versions of the user's files that a save displaced while an apply was running, or cut short."""
        return self.path / "kept"

    @property
    def left_out(self) -> Path:
        """Files of the agent's that no patch had, from copies that are gone."""
        return self.path / "left-out"

    @property
    def bases(self) -> Path:
        """git objects of the files that patches were made against, for merging those patches later."""
        return self.path / "bases"

    def prefix(self, repository: Path) -> str:
        """What the paths of this session's patches start with. It stays, even if a `git init` changes the project's."""
        if not (saved := self.path / "prefix").exists():
            storage.write_atomically(saved, os.fsencode(path_in_repository(repository) or ""))
        return os.fsdecode(saved.read_bytes())

    @property
    def committed(self) -> Path:
        """There from when the user's files have changed until the patch and the steps have followed."""
        return self.path / "applied"

    @property
    def pending_apply(self) -> Path:
        """There only while the user's files are being changed, or if that was cut short."""
        return self.path / "applying"

    @property
    def unfinished_apply(self) -> str | None:
        """What to tell the user about one that could not be taken back."""
        for entry in (self.pending_apply, self.committed):
            if entry.exists():
                return f"An earlier apply was cut short; {entry} holds your files. Start edgekit again."
        if (backup := self.path / "backup").exists():  # the form that an apply's record has in older sessions
            return (
                f"An earlier apply was cut short, and {backup} holds your files as they were before it. "
                "Copy back any that are missing or changed, then delete that folder."
            )
        return None

    @property
    def last_used(self) -> float:
        return (self.log if self.log.exists() else self.path).stat().st_mtime

    @property
    def holds_user_work(self) -> bool:
        """The record of an apply that was killed may be the one copy of the user's files."""
        return self.patch_file.exists() or self.kept.exists() or bool(self.unfinished_apply)

    @property
    def is_open(self) -> bool:
        with suppress(InUseError), self.held_closed():
            return False
        return True

    def held_closed(self) -> AbstractContextManager[None]:
        """For housekeeping. A process that wants to open the session waits for this, and is not refused."""
        return storage.lock_folder(self.path, InUseError(self.name), shared=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self.held_closed():  # fails only if the session is open
            pass
        with storage.lock_folder(self.path, InUseError(self.name), wait=_HOUSEKEEPING_SECONDS):
            yield

    def read_patch(self) -> bytes:
        return self.patch_file.read_bytes() if self.patch_file.exists() else b""

    def save_patch(self, content: bytes) -> None:
        if content:
            storage.write_atomically(self.patch_file, content)
        else:
            self.patch_file.unlink(missing_ok=True)


def sessions_root() -> Path:
    return (storage.home() / "sessions").resolve()


def check_patch_destination(path: Path) -> None:
    """An earlier patch may be replaced; any other file may not."""
    if str(path) == "-":
        raise RefusedError("--patch writes a file, not stdout. Give it a file name.")
    storage.check_output(path, overwrite=True)
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_PATCH_START)) not in (b"", _PATCH_START):
                raise RefusedError(f"{path} exists and is not a patch. Give --patch another name.")
