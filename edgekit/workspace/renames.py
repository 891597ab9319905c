"""Renames that never destroy what is at the target. Python has no binding for them."""

import ctypes
import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

from edgekit.workspace import nofollow

ASIDE = "~"  # added to the source's name while a disk with no atomic exchange makes one in three steps
_FUNCTION, _NO_REPLACE, _EXCHANGE = ("renameatx_np", 4, 2) if sys.platform == "darwin" else ("renameat2", 1, 2)
_rename_with_flags = getattr(ctypes.CDLL(None, use_errno=True), _FUNCTION, None)
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


def move(root: Path, source: str, target: str) -> None:
    """Raises FileExistsError if the target exists."""
    if _rename(root, source, target, _NO_REPLACE):
        return
    with nofollow.parent(root, source) as (source_fd, old), nofollow.parent(root, target) as (target_fd, new):
        with suppress(FileNotFoundError):
            os.lstat(new, dir_fd=target_fd)
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        os.rename(old, new, src_dir_fd=source_fd, dst_dir_fd=target_fd)


def exchange(root: Path, source: str, target: str) -> None:
    if not _rename(root, source, target, _EXCHANGE):
        move(root, target, source + ASIDE)
        move(root, source, target)
        move(root, source + ASIDE, source)


def _rename(root: Path, source: str, target: str, flags: int) -> bool:
    """False where the disk lacks this kind of rename, as NFS and exFAT do."""
    if not _rename_with_flags:
        return False
    with nofollow.parent(root, source) as (source_fd, old), nofollow.parent(root, target) as (target_fd, new):
        if _rename_with_flags(source_fd, os.fsencode(old), target_fd, os.fsencode(new), flags) == 0:
            return True
        if (number := ctypes.get_errno()) in _UNSUPPORTED:
            return False
    raise OSError(number, os.strerror(number), target)
