"""One file's diff, with a cursor on a hunk."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from rich.segment import Segment
from rich.text import Text
from textual.strip import Strip

from edgekit.agent import describe
from edgekit.system.display import file_name
from edgekit.tui.blocks import NoteBlock
from edgekit.tui.code import Line, code_rows, hunk_lines, language_of
from edgekit.tui.lines import Block, LineView, RenderContext
from edgekit.tui.theme import ACCENT, ADDED, MUTED, REMOVED, STRONG
from edgekit.workspace.hunks import FileDiff

_MOST_LINES = 3000
_CUT = f"Only the first {_MOST_LINES:,} lines of this file's changes are shown. Ctrl+S saves them all."


class _HunkHeading(Block):
    def __init__(self, text: str, *, is_current: bool, is_rejected: bool) -> None:
        verdict = ("✗ rejected", REMOVED) if is_rejected else ("✓ accepted", ADDED)
        self._text = Text.assemble(("▶ " if is_current else "  ", ACCENT), verdict, (f"  {text}", MUTED))
        self._text.stylize(STRONG if is_current else "")

    def draw(self, context: RenderContext) -> Iterable[Strip]:
        return context.rows(self._text)


class _HunkLines(Block):
    def __init__(self, lines: list[Line], language: str) -> None:
        self._lines, self._language = lines, language

    def draw(self, context: RenderContext) -> Iterable[Strip]:
        return *code_rows(self._lines, self._language, context, Segment("")), Strip([])


class DiffView(LineView):
    def __init__(self) -> None:
        super().__init__()
        self._diff: FileDiff | None = None
        self._bodies: list[list[Block]] = []  # of each part
        self._shown: list[Block] = []
        self._cursor = 0

    def blocks(self) -> Iterable[Block]:
        return self._shown

    def show(self, diff: FileDiff, cursor: int, rejected: Collection[int]) -> None:
        has_moved = diff is not self._diff or cursor != self._cursor
        if diff is not self._diff:
            self._diff, bodies = diff, list(_bodies(diff))
            self._bodies = [[body] for body in bodies] if diff.parts > 1 else [bodies]
        change, self._cursor = diff.change, cursor
        headings = [
            _HunkHeading(_title(diff, part), is_current=part == cursor, is_rejected=part in rejected)
            for part in range(diff.parts)
        ]
        flag = (
            [NoteBlock((file_name(f"! {change.path} {change.flag}."), "warning"), spaced=False)] if change.flag else []
        )
        self._shown = [*flag, *(one for top, body in zip(headings, self._bodies, strict=True) for one in (top, *body))]
        self.redraw()
        if has_moved:
            self.scroll_to(y=self.start_of(headings[cursor]) if cursor else 0, animate=False, immediate=True)


def _title(diff: FileDiff, part: int) -> str:
    if diff.parts == 1:
        return describe.file_line(diff.change)
    within = diff.hunks[part].partition(b"\n")[0].rpartition(b"@@")[2].decode(errors="replace").strip()
    return file_name(f"{diff.change.path}, hunk {part + 1} of {diff.parts}  {within}")


def _bodies(diff: FileDiff) -> Iterator[Block]:
    room, language = _MOST_LINES, language_of(diff.change.path)
    for hunk in diff.hunks:
        lines = list(islice(hunk_lines(hunk), max(0, room)))
        room -= hunk.count(b"\n") - 1
        yield _HunkLines([*lines, Line(_CUT, "\\")] if room < 0 else lines, language)
