"""The transcript's simple blocks: notes, the user's messages and the model's reasoning."""

from collections.abc import Iterator
from typing import Literal

from rich.segment import Segment
from rich.text import Text
from textual.strip import Strip

from edgekit.system.display import counted, printable
from edgekit.tui.code import safe
from edgekit.tui.lines import Block, RenderContext
from edgekit.tui.theme import ACCENT, ADDED, MUTED, PLAIN, REMOVED, STRONG, WARNING

Tone = Literal["plain", "note", "warning", "error", "success"]
TONES = {"plain": PLAIN, "note": MUTED, "warning": WARNING, "error": REMOVED, "success": ADDED}
SIGNS = {None: ("○ ", ACCENT), False: ("✓ ", ADDED), True: ("✗ ", REMOVED)}  # by whether it failed
GAP = Strip([])
INDENT = Segment("  ")
FOLDED_OUTPUT = 5  # lines
_FOLDED_MESSAGE = 12
MOST_LINES = 500  # even unfolded


class Foldable(Block):
    unfolded = False

    def unfold(self, unfolded: bool) -> None:
        self.unfolded = unfolded
        self.changed()

    def most(self, when_folded: int) -> int:
        return MOST_LINES if self.unfolded else when_folded

    def more(self, hidden: int, context: RenderContext, margin: Segment) -> list[Strip]:
        hint = "" if self.unfolded else " (Ctrl+O)"
        return context.rows(Text(f"… {counted(hidden, 'more line')}{hint}", MUTED), margin) if hidden > 0 else []


class NoteBlock(Block):
    """edgekit speaking."""

    def __init__(self, *parts: tuple[str, Tone], spaced: bool = True) -> None:
        self._parts, self._spaced = parts, spaced

    def draw(self, context: RenderContext) -> Iterator[Strip]:
        if self._spaced:
            yield GAP
        for text, tone in self._parts:
            yield from context.rows(toned(text.split("\n"), tone))


class UserMessageBlock(Foldable):
    """The user speaking."""

    def __init__(self, text: str) -> None:
        self._lines = text.strip("\n").split("\n")

    def draw(self, context: RenderContext) -> Iterator[Strip]:
        margin, most = Segment("┃ ", ACCENT), self.most(_FOLDED_MESSAGE)
        yield GAP
        yield from context.rows(Text("\n".join(map(safe, self._lines[:most])), STRONG), margin)
        yield from self.more(len(self._lines) - most, context, margin)


class ReasoningBlock(Foldable):
    """Reasoning, or a call still being written: its last rows while it grows, and then its first."""

    def __init__(self, title: str, text: str = "") -> None:
        self._title, self.text, self._growing = title, text, not text

    def add(self, text: str) -> None:
        self.text += text
        self.changed()

    def finish(self) -> None:
        self._growing = False
        self.changed()

    def draw(self, context: RenderContext) -> Iterator[Strip]:
        if not (text := self.text.strip()):
            return
        yield GAP
        if not (self.unfolded or self._growing):
            summary = f"▸ {self._title}: {safe(' '.join(text[: 4 * context.width].split()))}"
            yield from context.rows(Text(summary, MUTED, no_wrap=True, overflow="ellipsis"))
            return
        yield from context.rows(Text(f"▾ {self._title}", MUTED))
        lines = text.split("\n")[-self.most(FOLDED_OUTPUT) :]
        yield from context.rows(Text(printable("\n".join(lines)), MUTED), INDENT)[-self.most(FOLDED_OUTPUT) :]


def toned(lines: list[str], tone: Tone) -> Text:
    return Text("\n".join(map(safe, lines)), TONES[tone])
