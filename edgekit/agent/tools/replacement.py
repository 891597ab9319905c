"""Find and replace exact text in a file's bytes, so that every byte outside the edit stays as it was."""

import re
from bisect import bisect_right
from dataclasses import dataclass

Span = tuple[int, int]


@dataclass(frozen=True)
class Replacement:
    old: str
    new: str

    def places(self, data: bytes) -> list[Span]:
        return find(self.old, data)

    def places_not_done(self, data: bytes) -> list[Span]:
        """For an edit that was made before. If the new text holds the old, the old is still found inside it."""
        done = find(self.new, data)
        starts = [start for start, _ in done]
        left = []
        for start, end in self.places(data):
            before = bisect_right(starts, start) - 1
            if before < 0 or done[before][1] < end:
                left.append((start, end))
        return left

    def applied(self, data: bytes, places: list[Span]) -> bytes:
        pieces, position, new = [], 0, self.new.encode()
        for start, end in places:
            pieces += [data[position:start], with_line_ends_of(data, new, start) if b"\n" in new else new]
            position = end
        return b"".join([*pieces, data[position:]])


def find(text: str, data: bytes) -> list[Span]:
    """With either line end."""
    if not text:
        return []
    pattern = rb"\r?\n".join(map(re.escape, re.split(rb"\r?\n", text.encode())))
    return [match.span() for match in re.finditer(pattern, data)]


def with_line_ends_of(file: bytes, text: bytes, position: int = 0) -> bytes:
    """Models write LF. Give `text` the line end that `file` has at `position`."""
    line_end = file.find(b"\n", position)
    if line_end < 0:
        line_end = file.rfind(b"\n")
    return re.sub(rb"\r?\n", b"\r\n", text) if line_end > 0 and file[line_end - 1] == ord("\r") else text
