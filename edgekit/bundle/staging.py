"""The hidden folder in which an install is prepared."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edgekit.system import storage
from edgekit.system.errors import EdgekitError, RefusedError


@contextmanager
def staging_folder(folder: Path, needed: int) -> Iterator[Path]:
    """Lock `folder` and yield an empty folder in it."""
    if not storage.can_write_in(folder):
        raise RefusedError(f"{folder} is not a folder that you can write to. Change --prefix or EDGEKIT_HOME.")
    folder.mkdir(parents=True, exist_ok=True)
    busy = EdgekitError(f"Another bundle is being installed in {folder}. Wait for it to end.")
    with storage.lock_folder(folder, busy), ExitStack() as cleanup:
        scratch = folder / ".installing"
        shutil.rmtree(scratch, ignore_errors=True)  # left by a killed install
        storage.check_free_space(folder, needed)
        scratch.mkdir()
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        yield scratch
