"""A scrolling view of blocks of text. It keeps their rows, so a change costs the same however much is above it."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from edgekit.tui.theme import MARKDOWN_STYLES

_CONSOLE = Console(color_system="truecolor", markup=False, emoji=False, highlight=False, theme=MARKDOWN_STYLES)
_NARROWEST = 20


@dataclass(frozen=True)
class RenderContext:
    width: int
    dark: bool

    def rows(self, renderable: RenderableType, margin: Segment | None = None) -> list[Strip]:
        """`margin` starts each row."""
        options = _CONSOLE.options.update_width(self.width - (margin.cell_length if margin else 0))
        if isinstance(renderable, Text):  # the options would override its own
            options = options.update(no_wrap=renderable.no_wrap, overflow=renderable.overflow)
        lines = _CONSOLE.render_lines(renderable, options, pad=False)
        return [Strip([margin, *line] if margin else line) for line in lines]


class Block:
    _look: RenderContext | None = None
    _rows: list[Strip]

    def draw(self, context: RenderContext) -> Iterable[Strip]:
        raise NotImplementedError

    def rows(self, context: RenderContext) -> list[Strip]:
        if context != self._look:
            self._look, self._rows = context, list(self.draw(context))
        return self._rows

    def changed(self) -> None:
        self._look, self._rows = None, []


class LineView(ScrollView):
    DEFAULT_CSS = "LineView { overflow: hidden scroll; scrollbar-size-vertical: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[Block] = []
        self._kept: list[list[Strip]] = []  # a block may change before the next redraw
        self._starts = [0]

    @property
    def context(self) -> RenderContext:
        width = self.scrollable_content_region.width  # 0 before the first layout
        return RenderContext(max(_NARROWEST, width), self.app.current_theme.dark)

    def blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _theme: self.redraw())

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        """Only the rows that differ are painted again: painting costs more than laying out."""
        context, self._blocks = self.context, list(self.blocks())
        in_view = range(int(self.scroll_y), int(self.scroll_y) + self.size.height)
        before = list(map(self._row, in_view))
        self._kept = [block.rows(context) for block in self._blocks]
        self._starts = [0, *accumulate(map(len, self._kept))]
        self.virtual_size = Size(context.width, self._starts[-1])
        if changed := [row for row, old in zip(in_view, before, strict=True) if old != self._row(row)]:
            self.refresh_lines(changed[0], changed[-1] - changed[0] + 1)

    def start_of(self, block: Block) -> int | None:
        return self._starts[self._blocks.index(block)] if block in self._blocks else None

    def block_at(self, row: int) -> Block | None:
        return self._blocks[bisect_right(self._starts, row) - 1] if 0 <= row < self._starts[-1] else None

    def render_line(self, y: int) -> Strip:
        row = int(self.scroll_y) + y
        strip = self._row(row)
        if self.text_selection and (span := self.text_selection.get_span(row)):
            strip = self._selected(strip, *span)
        return strip.apply_offsets(0, row).adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        return selection.extract(self.text), "\n"

    @property
    def text(self) -> str:
        return "\n".join(self._row(row).text.rstrip() for row in range(self._starts[-1]))

    def _row(self, row: int) -> Strip:
        if not 0 <= row < self._starts[-1]:
            return Strip([])
        index = bisect_right(self._starts, row) - 1
        return self._kept[index][row - self._starts[index]]

    def _selected(self, strip: Strip, start: int, end: int) -> Strip:
        """A selection counts characters, and a strip cells."""
        left, right = (Segment(strip.text[:at]).cell_length for at in (start, None if end < 0 else end))
        style = self.screen.get_component_rich_style("screen--selection")
        marked = Strip(Segment.apply_style(strip.crop(left, right), post_style=style))
        return Strip.join([strip.crop(0, left), marked, strip.crop(right)])
