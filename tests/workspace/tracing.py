"""Stop a process at a system call, to kill it there or to change its files first. Linux only."""

import ctypes
import os
import signal
import sys
import traceback
from contextlib import suppress

import pytest

from edgekit.system.errors import EdgekitError

needs_ptrace = pytest.mark.skipif(sys.platform != "linux", reason="macOS cannot stop a process at a system call")
DONE, REFUSED, CRASHED, KILLED = 0, 1, 2, -signal.SIGKILL
_TRACE_ME, _DETACH, _TO_NEXT_CALL, _SET_OPTIONS = 0, 17, 24, 0x4200
_MARK_CALLS, _AT_A_CALL = 1, signal.SIGTRAP | 0x80
_libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request, pid=0, data=0):
    if _libc.ptrace(request, pid, None, ctypes.c_void_p(data)):
        raise OSError(ctypes.get_errno(), "ptrace")


def begin():
    """In the child: calls are counted from the first use of this."""
    with suppress(PermissionError):  # it is traced already
        _ptrace(_TRACE_ME)
        os.kill(os.getpid(), signal.SIGSTOP)


def interrupted(action, calls, meanwhile=None):
    """Run `action` in a child, and stop it after this many calls. Then kill it, or call `meanwhile` and let it go on.

    Returns how it ended, and how many calls it made before that stop.
    """
    if not (pid := os.fork()):
        status = CRASHED
        try:
            os.setsid()
            action()
            status = DONE
        except EdgekitError:
            status = REFUSED
        except BaseException:  # noqa: BLE001
            traceback.print_exc()
        finally:
            os._exit(status)
    status, stops = os.waitpid(pid, 0)[1], 0
    if os.WIFSTOPPED(status):
        _ptrace(_SET_OPTIONS, pid, _MARK_CALLS)
    while os.WIFSTOPPED(status):
        number = os.WSTOPSIG(status)
        stops += number == _AT_A_CALL
        if stops == 2 * calls + 1 and number == _AT_A_CALL:  # each call stops twice, and this is the next one's entry
            if meanwhile:
                meanwhile()
                _ptrace(_DETACH, pid)
            else:
                os.killpg(pid, signal.SIGKILL)
        else:
            _ptrace(_TO_NEXT_CALL, pid, 0 if number in (_AT_A_CALL, signal.SIGSTOP) else number)
        status = os.waitpid(pid, 0)[1]
    ending = os.waitstatus_to_exitcode(status)
    assert ending != CRASHED
    return ending, stops // 2
