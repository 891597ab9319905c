"""Shorten a log to the parts that say what failed, and its last lines."""

import re
from collections.abc import Iterable, Iterator

from edgekit.agent.tools.output import truncate_middle
from edgekit.sandbox import failure_lines

_HEADING, _WORDS = re.compile(failure_lines.HEADING), re.compile(failure_lines.WORDS)
_LONGEST_LINE = 400
_SHARE_OF_THE_END = 0.15
_GAP_COST = 32  # characters, for the note on what is left out
_BEFORE, _AFTER_A_HEADING, _AFTER_A_WORD = 2, 25, 4  # lines
_FIRST_FAILURES = 3


def failing_part(log: str, limit: int) -> str | None:
    """None if no line speaks of a failure."""
    lines = [line if len(line) <= _LONGEST_LINE else truncate_middle(line, _LONGEST_LINE) for line in log.split("\n")]
    headings, words = _starts(lines, _HEADING), _starts(lines, _WORDS)
    if not (headings or words):
        return None
    chosen: set[int] = set()

    def take(numbers: Iterable[int], room: int) -> int:
        """Returns the room that was used."""
        used = 0
        for number in numbers:
            if 0 <= number < len(lines) and number not in chosen:
                cost = len(lines[number]) + 1 + (_GAP_COST if chosen.isdisjoint((number - 1, number + 1)) else 0)
                if used + cost > room:
                    break
                chosen.add(number)
                used += cost
        return used

    backwards = range(len(lines) - 1, -1, -1)
    room = limit - take(backwards, int(limit * _SHARE_OF_THE_END))
    # A long traceback has its cause far below its heading, so the first failures get theirs before others get any.
    for heading, following in list(zip(headings, [*headings[1:], len(lines)], strict=False))[:_FIRST_FAILURES]:
        causes = [number for number in words if heading < number < following][:2]
        room -= take([heading, *_around(causes, _AFTER_A_WORD)], room // 2)
    room -= take(_around(headings, _AFTER_A_HEADING), room)
    room -= take(_around(words, _AFTER_A_WORD), room)
    take(backwards, min(room, int(limit * _SHARE_OF_THE_END)))
    return "\n".join(_with_gaps(lines, sorted(chosen))) if chosen else None


def _starts(lines: list[str], pattern: re.Pattern[str]) -> list[int]:
    """Of lines that repeat, only the first."""
    first: dict[str, int] = {}
    for number, line in enumerate(lines):
        if pattern.search(line):
            first.setdefault(failure_lines.shape(line), number)
    return list(first.values())


def _around(starts: Iterable[int], after: int) -> Iterator[int]:
    for start in starts:
        yield from (start, *range(start - 1, start - _BEFORE - 1, -1), *range(start + 1, start + after + 1))


def _with_gaps(lines: list[str], numbers: list[int]) -> Iterator[str]:
    for previous, number in zip([-1, *numbers], [*numbers, len(lines)], strict=True):
        if number > previous + 1:
            yield f"[... {number - previous - 1:,} more lines ...]"
        yield from lines[number : number + 1]
