"""What the model may have meant by a name or a line that is not there."""

import unicodedata
from collections.abc import Iterable

from rapidfuzz import fuzz, process

_CLOSE_NAME = 80  # percent
_CLOSE_LINE = 60
_LONGEST_LINE = 200
_MOST_LINES = 3


def closest_name(given: str, names: Iterable[str]) -> str | None:
    """The path whose last part is most like that of `given`. The folders decide between equals."""
    by_last_part: dict[str, list[str]] = {}
    for name in names:
        by_last_part.setdefault(_folded(name.rpartition("/")[2]), []).append(name)
    last_part = _folded(given.rstrip("/").rpartition("/")[2])
    close = process.extract(last_part, list(by_last_part), scorer=fuzz.ratio, score_cutoff=_CLOSE_NAME, limit=None)
    best = [name for part, score, _ in close if score == close[0][1] for name in by_last_part[part]]
    return max(sorted(best), key=lambda name: fuzz.ratio(_folded(given), _folded(name)), default=None)


def closest_lines(wanted: str, lines: Iterable[str]) -> list[tuple[int, str]]:
    """Those most like the longest line of `wanted`, with their numbers."""
    numbers: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        numbers.setdefault(line[:_LONGEST_LINE], number)
    longest = max(wanted.split("\n"), key=len)[:_LONGEST_LINE]
    close = process.extract(longest, list(numbers), scorer=fuzz.ratio, score_cutoff=_CLOSE_LINE, limit=_MOST_LINES)
    return [(numbers[line], line) for line, _, _ in close]


def _folded(name: str) -> str:
    """Without what a model gets wrong unawares: spaces, case, and the way an accent is encoded."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
