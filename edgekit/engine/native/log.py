"""Capture llama.cpp's log: it is the only place where the library says why a call failed."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import llama_cpp

from edgekit.system.errors import EdgekitError, OutOfMemoryError

_ERROR = 4  # enum ggml_log_level
_OUT_OF_MEMORY = re.compile("alloc|out ?of ?(device|host)? ?memory", re.IGNORECASE)
_HOST_MEMORY = re.compile(r"\bCPU(_[A-Za-z]+)? |_Host\b|bad_alloc|OutOfHostMemory")
_errors: deque[str] = deque(maxlen=8)
_listeners: list[Callable[[str], None]] = []


def _record(level: int, text: bytes, _user_data: object) -> None:
    line = text.decode(errors="replace")
    if level == _ERROR and line.strip("=\n "):
        _errors.append(line.strip())
        sys.stderr.write(line)  # for the parent to read, should llama.cpp now abort
    for listener in _listeners:
        listener(line)


_callback = llama_cpp.llama_log_callback(_record)


def capture() -> None:
    llama_cpp.llama_log_set(_callback, None)


def clear_errors() -> None:
    _errors.clear()


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def check_command_buffers() -> None:
    """Metal only logs that a batch failed, and leaves stale results. The next call would be the first to fail."""
    if any("command buffer" in error for error in _errors):
        raise failure("run the model", "Try a smaller --ctx or --ubatch.")


def failure(action: str, next_step: str) -> EdgekitError:
    """The exception for a failed call, quoting the first error that llama.cpp logged."""
    cause = _errors[0].rstrip(".") if _errors else "no reason given"
    if any(map(_OUT_OF_MEMORY.search, _errors)):
        return OutOfMemoryError(
            f"There is not enough memory to {action} ({cause}). "
            "Close other programs, or use a smaller --ctx, fewer --gpu-layers or a smaller file.",
            of_ram=any(map(_HOST_MEMORY.search, _errors)),
        )
    return EdgekitError(f"llama.cpp could not {action} ({cause}). {next_step}")
