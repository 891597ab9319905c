"""The model's answer as Markdown, drawn as it grows."""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, TableElement
from rich.segment import Segment
from rich.table import Table
from textual.strip import Strip

from edgekit.system.display import printable
from edgekit.tui.code import Line, code_rows
from edgekit.tui.lines import Block, RenderContext
from edgekit.tui.theme import MUTED, STRONG

# Tags would vanish, `table[key](x)` would be a link, and entities could spell what `printable` keeps out.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["entity", "image", "link", "reference"])


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.stylize(STRONG)
        yield self.text


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = list(map(Line, str(self.text).removesuffix("\n").split("\n")))
        for row in code_rows(
            lines, self.lexer_name, RenderContext(options.max_width, self.theme == "dark"), Segment("▏ ", MUTED)
        ):
            yield from (*row, Segment.line())


class _MarkdownTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Document(Markdown):
    elements = Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _MarkdownTable,
    }

    def __init__(self, source: str, context: RenderContext) -> None:
        super().__init__("", code_theme="dark" if context.dark else "light", hyperlinks=False)
        self.parsed = _PARSER.parse(source)
        for token in self.parsed:
            token.children = token.children and list(map(_as_meant, token.children))


def _as_meant(token: Token) -> Token:
    """From a coding model, `__init__` is a name, and a line break is one."""
    if token.markup.startswith("_") and token.type.startswith(("em_", "strong_")):
        return Token("text", "", 0, content=token.markup)
    return Token("hardbreak", "br", 0) if token.type == "softbreak" else token


class _Passage(Block):
    def __init__(self, source: str) -> None:
        self._source = source

    def draw(self, context: RenderContext) -> Iterator[Strip]:
        rows = context.rows(_Document(self._source, context))
        written = [index for index, row in enumerate(rows) if row.text.strip()]
        yield from (Strip([]), *rows[written[0] : written[-1] + 1]) if written else ()


class AnswerBlock(Block):
    """Only the last paragraph, list or fence can still change, so only that one is drawn again."""

    def __init__(self, text: str = "") -> None:
        self.text = text
        self._settled: list[_Passage] = []
        self._settled_lines = 0

    def add(self, text: str) -> None:
        self.text += text
        self.changed()

    def draw(self, context: RenderContext) -> Iterator[Strip]:
        lines = printable(self.text).split("\n")[self._settled_lines :]
        whole = _PARSER.parse("\n".join(lines[:-1]))  # an unfinished line may yet turn out to continue a list
        starts = [token.map[0] for token in whole if token.level == 0 and token.map]
        if len(starts) > 1:
            self._settled.append(_Passage("\n".join(lines[: starts[-1]])))
            self._settled_lines += starts[-1]
            lines = lines[starts[-1] :]
        for passage in (*self._settled, _Passage("\n".join(lines))):
            yield from passage.rows(context)
