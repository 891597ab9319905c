"""Tries, and the changes that the guided strategy proposes in them."""

from collections.abc import Iterator

from rich.text import Text
from textual.strip import Strip

from edgekit.agent import describe, events
from edgekit.tui.blocks import GAP, INDENT, SIGNS, TONES, Foldable, Tone
from edgekit.tui.code import safe
from edgekit.tui.lines import Block, RenderContext
from edgekit.tui.markdown import AnswerBlock
from edgekit.tui.theme import ACCENT, MUTED, STRONG


def verdict_tone(verdict: events.Verdict) -> Tone:
    return "success" if verdict.kept else "warning"


class TryHeading(Block):
    def __init__(self, event: events.Try) -> None:
        self._title = describe.try_line(event)

    def draw(self, context: RenderContext) -> Iterator[Strip]:
        yield GAP
        yield from context.rows(Text(f"── {self._title} ".ljust(context.width, "─"), ACCENT))


class ProposalBlock(Foldable):
    """A piece, the model's answer and its test run. Once dropped it takes two rows, so that several tries fit."""

    def __init__(self, piece: events.Piece) -> None:
        self._title = describe.piece_line(piece)
        self._parts: list[Block] = []
        self._verdict: events.Verdict | None = None

    def add(self, part: Block) -> None:
        self._parts.append(part)

    def finish(self, verdict: events.Verdict) -> None:
        self._verdict = verdict
        self.changed()

    def unfold(self, unfolded: bool) -> None:
        super().unfold(unfolded)
        for part in self._parts:
            if isinstance(part, Foldable):
                part.unfold(unfolded)

    def rows(self, context: RenderContext) -> list[Strip]:
        if not self._verdict:  # its parts still grow, and keep their own rows
            self.changed()
        return super().rows(context)

    def draw(self, context: RenderContext) -> Iterator[Strip]:
        verdict, inner = self._verdict, RenderContext(context.width - INDENT.cell_length, context.dark)
        yield GAP
        yield from context.rows(
            Text.assemble(SIGNS[not verdict.kept if verdict else None], (safe(self._title), STRONG))
        )
        shown = list(filter(self._is_shown, self._parts))
        rows = [row for part in shown for row in part.rows(inner)]
        yield from (Strip([INDENT, *row]) for row in rows[1:])  # the first is a gap
        if verdict:
            line = safe(describe.verdict_line(verdict)), TONES[verdict_tone(verdict)]
            hint = " (Ctrl+O)" if len(shown) < len(self._parts) else ""
            yield from context.rows(Text.assemble(line, (hint, MUTED)), INDENT)

    def _is_shown(self, part: Block) -> bool:
        return self.unfolded or not self._verdict or (self._verdict.kept and isinstance(part, AnswerBlock))
