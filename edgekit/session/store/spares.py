"""Pass a large project's copy from one session to the next, which then copies only the files that differ."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from edgekit.session.store.folder import InUseError, SessionFolder
from edgekit.system import storage
from edgekit.workspace.folder import WorkspaceFolder
from edgekit.workspace.nofollow import remove_tree

MIN_FILES = 1000  # fewer are copied in a blink
_PROJECT = "project"  # in a workspace that no session needs; it holds the project's path


def spares_root() -> Path:
    return storage.home() / "copies"


def keep(folder: SessionFolder, repository: Path) -> None:
    """Take the workspace of a session that has no patch. Where that fails, it stays."""
    with suppress(OSError):
        WorkspaceFolder(folder.workspace).invalidate()
        offer(folder, repository)
        spares_root().mkdir(mode=0o700, exist_ok=True)
        folder.workspace.rename(_place(repository))  # fails if there is one already


def offer(folder: SessionFolder, repository: Path) -> None:
    """Let a later session take the copy of this one. The baseline and the patch must have all that is in it."""
    (folder.workspace / _PROJECT).write_bytes(os.fsencode(repository))


def withdraw(folder: SessionFolder) -> None:
    (folder.workspace / _PROJECT).unlink(missing_ok=True)


def take(folder: SessionFolder, repository: Path) -> None:
    """Give a session that has no workspace a spare one, if there is any."""
    with suppress(OSError):
        _place(repository).rename(folder.workspace)
        return
    for other in reversed(SessionFolder.all()):
        if project_of(other.workspace) == repository:
            with suppress(InUseError, OSError), other.locked():
                if project_of(other.workspace) and not other.unfinished_apply:
                    withdraw(other)
                    WorkspaceFolder(other.workspace).hand_copy_to(WorkspaceFolder(folder.workspace))
                    return


def project_of(workspace: Path) -> Path | None:
    with suppress(OSError):
        return Path(os.fsdecode((workspace / _PROJECT).read_bytes()))
    return None


def remove(spare: Path) -> None:
    """Renamed first, so that no session takes half of it."""
    with suppress(OSError):
        remove_tree(spare if spare.suffix else spare.rename(spare.with_suffix(".removed")))


def _place(repository: Path) -> Path:
    return spares_root() / hashlib.sha256(os.fsencode(repository)).hexdigest()[:16]
