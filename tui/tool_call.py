"""The transcript's block for a tool call or a test run."""

import difflib
from collections.abc import Iterator

from rich.segment import Segment
from rich.text import Text
from textual.strip import Strip

from edgekit.agent import describe
from edgekit.agent.events import ExplorerCall
from edgekit.agent.tools.results import CommandOutput, FileLines, FileSaved, ResultData
from edgekit.system.display import counted, file_name
from edgekit.tui.blocks import FOLDED_OUTPUT, GAP, INDENT, MOST_LINES, SIGNS, Foldable, toned
from edgekit.tui.code import Line, code_rows, highlighted, language_of, safe
from edgekit.tui.lines import RenderContext
from edgekit.tui.theme import MUTED, STRONG

_BAR = Segment("  │ ", MUTED)
_FOLDED_CODE = 12  # lines


class ToolCallBlock(Foldable):
    """Shows what the call has printed so far, and then its result."""

    def __init__(self, call: describe.CallDisplay) -> None:
        self._call = call
        self._result: ResultData | str = ""
        self._output: list[str] = []
        self._status = ""  # of a command that failed
        self._failed: bool | None = None  # None while it runs

    def show_live(self, output: str) -> None:
        """A carriage return overwrites its line, as in a terminal."""
        self._output = [line.rstrip("\r").rpartition("\r")[2] for line in output.rstrip().split("\n")]
        self.changed()

    def add_step(self, call: ExplorerCall) -> None:
        self._output.append(file_name(describe.display_call(call).title))
        self.changed()

    def finish(self, result: ResultData | str, *, failed: bool) -> None:
        self._result, text = result, str(result)
        if isinstance(result, CommandOutput):
            self._status = "" if result.exit_code == 0 else result.status
            # Only the end shows when folded: after a success, the result matters more than the warnings.
            streams = (result.stdout, result.stderr) if self._status else (result.stderr, result.stdout)
            text = "\n".join(filter(None, streams))
        self._output = text.replace("\r\n", "\n").rstrip().split("\n") if text.strip() else []
        self._failed = failed or bool(self._status)
        self.changed()

    def draw(self, context: RenderContext) -> Iterator[Strip]:
        yield GAP
        yield from self._heading(context)
        if body := self._body():
            most, is_code = self.most(_FOLDED_CODE), self._call.added is not None
            yield from code_rows(body[:most], language_of(self._call.subject if is_code else ""), context, INDENT)
            yield from self.more(len(body) - most, context, INDENT)
        if isinstance(self._result, FileLines):
            yield from self._file(self._result, context)
        elif isinstance(self._result, FileSaved):
            if self._result.warning:
                yield from context.rows(toned(self._result.warning.split("\n"), "warning"), _BAR)
        elif self._output and (self._failed or not self._call.body):
            yield from self._printed(context)
        if self._status:
            yield from context.rows(toned([self._status], "error"), _BAR)

    def _heading(self, context: RenderContext) -> Iterator[Strip]:
        call = self._call
        if call.is_command:
            subject = highlighted(call.subject.split("\n")[:1], "bash", context)[0]
        else:
            subject = Text(safe(file_name(call.subject.strip())))
        yield from context.rows(Text.assemble(SIGNS[self._failed], (call.name, STRONG), " ", subject))

    def _body(self) -> list[Line]:
        call = self._call
        if call.added is None:
            return list(map(Line, call.subject.split("\n")[1:] if call.is_command else call.body.splitlines()))
        if call.removed is None:
            return [Line(line, "+") for line in call.added.removesuffix("\n").split("\n")]
        diff = list(difflib.unified_diff(call.removed.split("\n"), call.added.split("\n"), n=2, lineterm=""))[3:]
        return [Line("…", " ") if line.startswith("@@") else Line(line[1:], line[0]) for line in diff]

    def _printed(self, context: RenderContext) -> Iterator[Strip]:
        lines, most = self._output, self.most(FOLDED_OUTPUT)
        if self._failed is not None:
            yield from self.more(len(lines) - most, context, _BAR)
        shown = toned(lines[-most:], "error" if self._failed and not self._status else "note")
        if not self.unfolded and len(lines) > 1:
            shown.no_wrap, shown.overflow = True, "ellipsis"
        yield from context.rows(shown, _BAR)

    def _file(self, file: FileLines, context: RenderContext) -> Iterator[Strip]:
        if self.unfolded:
            numbered = [Line(text, "", number) for number, text in enumerate(file.lines, file.first_line)]
            lines = [*numbered, *map(Line, file.notes)]
            yield from code_rows(lines[:MOST_LINES], language_of(file.path), context, _BAR)
            yield from self.more(len(lines) - MOST_LINES, context, _BAR)
        elif file.lines:
            yield from context.rows(Text(counted(len(file.lines), "line"), MUTED), _BAR)
