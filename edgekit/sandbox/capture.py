"""Keep a bounded part of a command's output."""

import re

from edgekit.sandbox.base import OnOutput, Output

KEPT_BYTES = 32_768  # at the head and at the tail of each stream
_REDRAW = re.compile(rb"\r(?=[^\r\n])")
_MIN_FRAMES = 3  # a single \r is usually a Windows line ending in a variable, which the model needs to see


class OutputBuffer:
    """Keeps the head and tail of a stream. Of a redrawn line, such as a progress bar, it keeps the last frame."""

    def __init__(self, on_output: OnOutput) -> None:
        self._on_output = on_output
        self._kept = b""
        self._omitted = 0
        self._line = b""  # the current line, which may still be redrawn

    def add(self, data: bytes) -> None:
        self._on_output(data)
        ended, newline, self._line = (self._line + data).rpartition(b"\n")
        if _REDRAW.search(ended):
            ended = b"\n".join(map(_last_frame, ended.split(b"\n")))
        self._keep(ended + newline)
        if len(self._line) > KEPT_BYTES:
            self._line = b"\r".join(_REDRAW.split(self._line)[-_MIN_FRAMES:])
        if len(self._line) > KEPT_BYTES:
            self._keep(self._line)
            self._line = b""

    def output(self) -> Output:
        kept, omitted = _truncate_middle(self._kept + _last_frame(self._line))
        return Output(kept.decode(errors="replace"), self._omitted + omitted)

    def _keep(self, data: bytes) -> None:
        self._kept, omitted = _truncate_middle(self._kept + data)
        self._omitted += omitted


def _last_frame(line: bytes) -> bytes:
    frames = _REDRAW.split(line)
    return frames[-1] if len(frames) >= _MIN_FRAMES else line


def _truncate_middle(data: bytes) -> tuple[bytes, int]:
    """Return the head and tail of `data`, and the number of bytes dropped between them."""
    excess = len(data) - 2 * KEPT_BYTES
    if excess <= 0:
        return data, 0
    return data[:KEPT_BYTES] + data[-KEPT_BYTES:], excess
