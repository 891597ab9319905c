"""Keep a bounded part of a command's output."""

import re

from edgekit.sandbox import failure_lines
from edgekit.sandbox.base import OnOutput, Output

KEPT_BYTES = 32_768  # at the head and at the tail of each stream
_REDRAW = re.compile(rb"\r(?=[^\r\n])")
_MIN_FRAMES = 3  # a single \r is usually a Windows line ending in a variable, which the model needs to see
_FAILURE = re.compile(f"(?m)(?P<heading>{failure_lines.HEADING})|{failure_lines.WORDS}")
_CLUES = (
    b"rror",
    b"RROR",
    b"ail",
    b"FAIL",
    b"___",
    b"----",
    b"Traceback",
    b"not ok",
    b"anic",
    b"xception",
    b"ssertion",
    b"fault",
    b"\xe2",
)
_BEFORE, _AFTER_A_HEADING, _AFTER_A_WORD = 200, 3000, 300  # characters
_GAP = "\n[...]\n"


class _FailingParts:
    """Keeps the surroundings of each new kind of failure line. Headings have room that noise cannot fill."""

    def __init__(self) -> None:
        self.text = ""
        self._room = {True: KEPT_BYTES, False: KEPT_BYTES}  # for headings, and for other lines
        self._seen: set[str] = set()
        self._owed = 0  # of a part that goes on in the next data
        self.unread = b""  # a line cut in two would match nothing

    def add(self, data: bytes) -> None:
        data = self.unread + data
        cut = max(data.rfind(b"\n") + 1, len(data) - _AFTER_A_HEADING)
        data, self.unread = data[:cut], data[cut:]
        if not (self._owed or (max(self._room.values()) > 0 and any(clue in data for clue in _CLUES))):
            return  # the quick way, for a flood
        text, end = data.decode(errors="replace"), self._owed
        self.text += text[:end]
        for found in _FAILURE.finditer(text):
            start, is_heading = text.rfind("\n", 0, found.start()) + 1, bool(found["heading"])
            shape = failure_lines.shape(text[start : found.end() + _BEFORE].partition("\n")[0])
            if shape in self._seen or self._room[is_heading] <= 0:
                continue
            self._seen.add(shape)
            first = max(end, text.rfind("\n", max(0, start - _BEFORE), max(0, start - 1)) + 1 or start)
            first = max(first, found.start() - 2 * _BEFORE)
            last = max(end, found.end() + (_AFTER_A_HEADING if is_heading else _AFTER_A_WORD))
            self.text += (_GAP if first > end or not end else "") + text[first:last]
            self._room[is_heading] -= last - first + 1
            end = last
        self._owed = max(0, end - len(text))


class OutputBuffer:
    """Keeps the head and tail of a stream. Of a redrawn line, such as a progress bar, it keeps the last frame."""

    def __init__(self, on_output: OnOutput) -> None:
        self._on_output = on_output
        self._kept = b""
        self._omitted = 0
        self._middle = _FailingParts()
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
        self._keep(_last_frame(self._line))
        self._line = b""
        head, tail = (part.decode(errors="replace") for part in (self._kept[:KEPT_BYTES], self._kept[KEPT_BYTES:]))
        middle = self._middle.text + _GAP + self._middle.unread.decode(errors="replace")
        abridged = f"{head}{middle}{tail}" if self._omitted else ""
        return Output(self._kept.decode(errors="replace"), self._omitted, abridged)

    def _keep(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - 2 * KEPT_BYTES) > 0:
            self._middle.add(self._kept[KEPT_BYTES:-KEPT_BYTES])
            self._kept = self._kept[:KEPT_BYTES] + self._kept[-KEPT_BYTES:]
            self._omitted += excess


def _last_frame(line: bytes) -> bytes:
    frames = _REDRAW.split(line)
    return frames[-1] if len(frames) >= _MIN_FRAMES else line
