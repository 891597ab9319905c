"""An evaluation's lock and temporary files, and cleaning up after one that was killed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from edgekit.evaluation import results
from edgekit.sandbox.lease import clear_abandoned
from edgekit.system.errors import RefusedError
from edgekit.workspace.nofollow import remove_tree


@contextmanager
def reserved_scratch() -> Iterator[Path]:
    """Lock out other evaluations and yield a work path. It is stable, since the model sees it, and has no spaces."""
    results.folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    owner = hashlib.sha256(os.fsencode(results.folder().resolve())).hexdigest()[:6]
    try:
        lock = FileLock(results.folder() / "lock").acquire(blocking=False)
    except Timeout:
        raise RefusedError("Another evaluation is running. Let it end, or stop it, and run this again.") from None
    with lock:
        scratch = Path("/tmp").resolve() / f"edgekit-eval-{owner}"
        with suppress(FileNotFoundError):
            if scratch.lstat().st_uid != os.getuid():
                raise RefusedError(f"{scratch} belongs to another user. Have it removed, or set another EDGEKIT_HOME.")
        clear_abandoned()
        remove_tree(scratch)
        remove_session()
        yield scratch


def note_session(folder: Path) -> None:
    _session_link().symlink_to(folder)


def remove_session() -> None:
    """Delete the last attempt's session, which cannot be resumed without its project."""
    if (link := _session_link()).is_symlink():
        remove_tree(link.readlink())
        link.unlink()


def _session_link() -> Path:
    return results.folder() / "session"
