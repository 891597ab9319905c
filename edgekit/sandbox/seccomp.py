"""A seccomp filter for the system calls that escape Linux namespaces: keyrings, and sockets to a VM's host."""

import errno
import platform
import struct
from typing import NamedTuple


class _Architecture(NamedTuple):
    audit_id: int
    socket: int
    add_key: int  # request_key and keyctl follow it


_ARCHITECTURES = {"x86_64": _Architecture(0xC000003E, 41, 248), "aarch64": _Architecture(0xC00000B7, 198, 217)}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06  # classic BPF
_CALL, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in seccomp_data
_ALLOW, _DENY = 0x7FFF0000, 0x00050000 | errno.ENOSYS
_X32_CALLS = 0x40000000
_IO_URING_SETUP = 425  # io_uring could open a socket without the socket call
_AF_VSOCK = 40


def seccomp_filter() -> bytes | None:
    """The compiled BPF program. It denies every call of a foreign architecture, whose numbers differ."""
    if not (machine := _ARCHITECTURES.get(platform.machine())):
        return None
    deny = (_RETURN, 0, 0, _DENY)
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, machine.audit_id), deny]
    program += (_LOAD, 0, 0, _CALL), (_IF_AT_LEAST, 0, 1, _X32_CALLS), deny
    for call in (*range(machine.add_key, machine.add_key + 3), _IO_URING_SETUP):
        program += (_IF_EQUAL, 0, 1, call), deny
    program += (_IF_EQUAL, 0, 3, machine.socket), (_LOAD, 0, 0, _FIRST_ARGUMENT), (_IF_EQUAL, 0, 1, _AF_VSOCK), deny
    return b"".join(struct.pack("=HBBI", *step) for step in [*program, (_RETURN, 0, 0, _ALLOW)])
