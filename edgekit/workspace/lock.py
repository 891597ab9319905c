"""The lock that one edgekit holds while it changes a project."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from edgekit.system import storage
from edgekit.system.errors import EdgekitError

WAIT_SECONDS = 600


@contextmanager
def lock_project(root: Path) -> Iterator[None]:
    """The folders above get a shared lock, since one of them may be another session's project."""
    busy = EdgekitError(f"Another program has had {root} locked for {WAIT_SECONDS} s. Try again when it has ended.")
    with ExitStack() as locks:
        for folder in reversed(root.parents):
            if not Path.home().is_relative_to(folder):
                with suppress(PermissionError):
                    locks.enter_context(storage.lock_folder(folder, busy, shared=True, wait=WAIT_SECONDS))
        locks.enter_context(storage.lock_folder(root, busy, wait=WAIT_SECONDS))
        yield
