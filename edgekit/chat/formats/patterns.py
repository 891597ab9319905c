"""Patterns that describe markup: literal text, in which a space stands for any whitespace or none.

`$name` and `$id` are words, `$key` is what a tag may hold, and `$any` is a little text that does not matter.
A leading `^` is the start of a line, and `$start` that of the answer.
"""

import re
from functools import cache

Patterns = tuple[str, ...]

_ATOM = re.compile(r"\$(?:name|id|key|any|start)|\A\^|.", re.DOTALL)
_CAPTURED = {"$name": r"[\w.\-]+", "$id": r"[\w\-]+", "$key": r"(?!/)[^<>\n]*?"}
_ANCHORS = {"^": r"^[ \t]*", "$start": r"\A\s*"}
_WILDCARDS = {" ": r"\s*", "$any": r"[^{}\n]{0,60}?"}


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a pattern to skip leading whitespace, with a named group for each placeholder."""
    atoms = (f"(?P<{atom[1:]}>{_regex(atom)})" if atom in _CAPTURED else _regex(atom) for atom in _atoms(pattern))
    return re.compile(r"\s*" + "".join(atoms))


@cache
def any_of(patterns: Patterns) -> str:
    """A regular expression, without groups, for any of the patterns. With no patterns, it never matches."""
    alternatives = ("".join(map(_regex, _atoms(pattern))) for pattern in patterns)
    return f"(?:{'|'.join(alternatives) or '(?!)'})"


@cache
def partial_match(patterns: Patterns) -> re.Pattern[str]:
    """Compile a search for a text's ending that more text could complete to one of the patterns."""
    alternatives = (
        "".join(rf"(?:{_regex(atom)}|\Z)" for atom in _atoms(pattern) if atom not in _ANCHORS) for pattern in patterns
    )
    return re.compile(rf"(?:{'|'.join(alternatives)})\Z")


def skip(patterns: Patterns, text: str, position: int) -> int | None:
    """The position after the pattern that comes next; None if none does."""
    found = re.compile(rf"\s*{any_of(patterns)}").match(text, position)
    return found.end() if found else None


def _atoms(pattern: str) -> list[str]:
    return _ATOM.findall(pattern)


def _regex(atom: str) -> str:
    return _CAPTURED.get(atom) or _ANCHORS.get(atom) or _WILDCARDS.get(atom) or re.escape(atom)
