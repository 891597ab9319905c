"""The conversation on screen: one block for each thing said or done."""

from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from edgekit.agent import describe, events
from edgekit.display import counted
from edgekit.tui.widgets import Plain, diff_line, plain

_STREAM_CLASSES = {events.Reasoning: "reasoning", events.Text: "answer", events.CallDraft: "draft"}
_BLOCK_CHARACTERS = 1500  # a block is wrapped again at every token, so long ones are split
_MOST_LINES_SHOWN = 24
_MOST_BLOCKS = 600


class Transcript(VerticalScroll, can_focus=False):
    def __init__(self) -> None:
        super().__init__()
        self._streaming: Plain | None = None
        self._drafts: list[Plain] = []

    def say(self, text: str, kind: str) -> None:
        self._add(Plain(text, classes=kind))

    def show(self, event: events.Event) -> None:
        match event:
            case events.Reasoning() | events.Text() | events.CallDraft():
                self._stream(event.text, _STREAM_CLASSES[type(event)])
            case events.ToolCall():
                while self._drafts:  # a call that does not run stays as the model wrote it
                    self._drafts.pop().remove()
                body = map(diff_line, _abridged(describe.call_body(event)))
                self._add(
                    Static(Content("\n").join([plain(describe.call_title(event), "bold"), *body]), classes="call")
                )
            case events.ToolResult():
                lines = _abridged(event.output.rstrip().split("\n"))
                self.say("\n".join(lines), "result failed" if event.is_error else "result")
            case events.Notice():
                self._drafts.clear()
                self.say(event.text, "warning")
            case events.Changes():
                self._changes(event)
            case events.Done():
                self._drafts.clear()
                self.say(
                    f"{event.message} ({describe.speeds(event)})", "note" if event.reason == "finished" else "warning"
                )

    def _changes(self, changes: events.Changes) -> None:
        lines = [
            f"{counted(len(changes.files), 'file')} changed, not yet applied:" if changes.files else "No files changed."
        ]
        lines += _abridged([f"  {describe.file_line(change)}" for change in changes.files])
        if changes.left_out:
            lines.append(describe.left_out_line(changes.left_out))
        self.say("\n".join(lines), "note")

    def _stream(self, text: str, kind: str) -> None:
        block = self._streaming
        continues = block is not None and block.has_class(kind)
        if block and continues:
            if len(block.text) < _BLOCK_CHARACTERS or "\n" not in text:
                block.show(block.text + text)
                return
            line_end, _, text = text.partition("\n")
            block.show(block.text + line_end)
        block = Plain(text, classes=f"{kind} continued" if continues else kind)
        self._add(block)
        self._streaming = block
        if kind == "draft":
            self._drafts.append(block)

    def _add(self, block: Static) -> None:
        self._streaming = None
        self.remove_children(self.children[:-_MOST_BLOCKS])
        self.mount(block)


def _abridged(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES_SHOWN:
        return lines
    half = _MOST_LINES_SHOWN // 2
    return [*lines[:half], f"... {counted(len(lines) - 2 * half, 'line')} not shown ...", *lines[-half:]]
