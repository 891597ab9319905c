"""A file's owner and extended attributes, which a replaced file keeps."""

import ctypes
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Python has these calls only on Linux. macOS's take more arguments, and zeros for those suit both.
_libc = ctypes.CDLL(None)
_libc.flistxattr.restype = _libc.fgetxattr.restype = ctypes.c_ssize_t
_TIED_TO_CONTENT = (b"security.capability", b"security.ima", b"security.evm")


@dataclass(frozen=True)
class Metadata:
    user: int
    group: int
    attributes: tuple[tuple[bytes, bytes], ...]  # on Linux, the ACL is one of them


def read(descriptor: int) -> Metadata:
    status = os.fstat(descriptor)
    names = [name for name in _fetch("flistxattr", descriptor).split(b"\0") if name and name not in _TIED_TO_CONTENT]
    attributes = tuple((name, _fetch("fgetxattr", descriptor, name)) for name in names)
    return Metadata(status.st_uid, status.st_gid, attributes)


def write(descriptor: int, metadata: Metadata) -> None:
    """Set as much as the user is allowed to. `what_is_lost` names the rest."""
    for name, value in metadata.attributes:
        _libc.fsetxattr(descriptor, name, value, ctypes.c_size_t(len(value)), 0, 0)
    for user, group in ((-1, metadata.group), (metadata.user, -1)):
        with suppress(OSError):
            os.fchown(descriptor, user, group)


def what_is_lost(path: Path) -> str | None:
    """What replacing this file would change besides its content."""
    try:
        status, folder = path.lstat(), path.parent.stat()
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    if status.st_nlink > 1:
        return "has another hard link, which will keep the old content"
    if os.geteuid() not in (0, status.st_uid):
        return "belongs to another user, and will become yours"
    groups = {os.getegid(), *os.getgroups(), *([folder.st_gid] if folder.st_mode & stat.S_ISGID else [])}
    if os.geteuid() and status.st_gid not in groups:
        return "has a group that you are not in, and will get yours"
    return None


def _fetch(function: str, *arguments: int | bytes) -> bytes:
    """Call once for the size, and once for the bytes."""
    call = getattr(_libc, function)
    if (size := call(*arguments, None, ctypes.c_size_t(0), 0, 0)) <= 0:
        return b""
    buffer = ctypes.create_string_buffer(size)
    size = call(*arguments, buffer, ctypes.c_size_t(size), 0, 0)
    return buffer.raw[: max(0, size)]
