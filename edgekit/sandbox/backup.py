"""Put the user's files back if changing them fails half way."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from edgekit.errors import EdgekitError


@contextmanager
def restored_on_failure(root: Path, names: Sequence[str], backup: Path) -> Iterator[None]:
    paths = [root / name for name in names]
    absent = {place for path in paths for place in (path, *path.parents) if not os.path.lexists(place)}
    saved = [name for name in names if (root / name).is_symlink() or (root / name).is_file()]
    backup.mkdir()
    try:
        for name in saved:
            _copy(root / name, backup / name)
    except BaseException:
        shutil.rmtree(backup)
        raise
    try:
        yield
    except BaseException:
        _restore(root, saved, absent, backup)
        shutil.rmtree(backup)
        raise
    shutil.rmtree(backup)


def _restore(root: Path, saved: Sequence[str], absent: set[Path], backup: Path) -> None:
    for path in sorted(absent, reverse=True):  # a folder's content before the folder
        with suppress(OSError):  # it was never made
            _remove(path)
    failures = []
    for name in saved:
        try:
            if not _same(backup / name, root / name):
                with suppress(FileNotFoundError):
                    _remove(root / name)
                _copy(backup / name, root / name)
        except OSError as error:
            failures.append(f"{name}: {error.strerror}")
    if failures:
        raise EdgekitError(
            f"The patch failed half way, and so did undoing it ({failures[0]}). Your files are in {backup}."
        )


def _same(copy: Path, original: Path) -> bool:
    """A file that git could not delete cannot be replaced either, and need not be."""
    return (
        original.is_file()
        and not copy.is_symlink()
        and copy.read_bytes() == original.read_bytes()
        and copy.stat().st_mode == original.lstat().st_mode
    )


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        path.rmdir()
    else:
        path.unlink()


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)
