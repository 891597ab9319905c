"""Highlighted code and diffs, as rows."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text
from textual.strip import Strip

from edgekit.system.display import counted, printable
from edgekit.tui.lines import RenderContext
from edgekit.tui.theme import ADDED, DIFF_BACKGROUNDS, MUTED, REMOVED, syntax_theme

_LONGEST_LINE = 2000
_MOST_HIGHLIGHTED = 40_000  # characters; a lexer would take seconds over more
_MARK_STYLES = {"+": ADDED, "-": REMOVED}


class Line(NamedTuple):
    text: str
    mark: str = ""  # as in a diff
    number: int | None = None


def safe(text: str) -> str:
    """One line of outside text."""
    rest = len(text) - _LONGEST_LINE
    return printable(text[:_LONGEST_LINE]).expandtabs(4) + (
        f" ... and {counted(rest, 'character')}" if rest > 0 else ""
    )


def language_of(path: str) -> str:
    return Syntax.guess_lexer(path)


def highlighted(lines: Sequence[str], language: str, context: RenderContext) -> list[Text]:
    code = "\n".join(map(safe, lines))
    # A lexer drops a byte order mark at the very start.
    if len(code) > _MOST_HIGHLIGHTED or code.startswith("\ufeff"):
        return list(map(Text, code.split("\n")))
    text = Syntax("", language, theme=syntax_theme(dark=context.dark), word_wrap=True).highlight(f"{code}\n")
    return list(text.split("\n", allow_blank=True))[: len(lines)]


def code_rows(lines: Sequence[Line], language: str, context: RenderContext, margin: Segment) -> Iterator[Strip]:
    """Long lines wrap: nothing may hide past the edge."""
    digits = max((len(str(line.number)) + 1 for line in lines if line.number is not None), default=0)
    for line, text in zip(lines, highlighted([line.text for line in lines], language, context), strict=False):
        number = Segment(f"{line.number} ".rjust(digits) if line.number is not None else " " * digits, MUTED)
        mark = Segment(f"{line.mark} " if line.mark else "", _MARK_STYLES.get(line.mark))
        background = Style(bgcolor=DIFF_BACKGROUNDS[context.dark].get(line.mark))
        gap = number.cell_length + mark.cell_length
        inner = RenderContext(max(1, context.width - margin.cell_length - gap), context.dark)
        text.justify = None
        for index, row in enumerate(inner.rows(text) or [Strip([])]):
            lead = [Segment(" " * gap)] if index else [number, mark]
            body = Strip([*lead, *row]).adjust_cell_length(inner.width + gap).apply_style(background)
            yield Strip([margin, *body])


def hunk_lines(hunk: bytes) -> Iterator[Line]:
    """Numbered as in the new file; a removed line as in the old."""
    heading, *body = hunk.decode(errors="backslashreplace").removesuffix("\n").split("\n")
    old, new = map(int, re.findall(r"[-+](\d+)", heading)[:2])
    # Line ends are shown only where they are part of what changes.
    is_crlf = all(line.endswith("\r") for line in body if not line.startswith("\\"))
    for line in body:
        mark, text = line[:1], line[1:].removesuffix("\r") if is_crlf else line[1:]
        if mark == "\\":
            yield Line(text.strip(), mark)
        else:
            yield Line(text, mark, old if mark == "-" else new)
            old, new = old + (mark != "+"), new + (mark != "-")
