"""Small widgets that several screens use."""

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widgets import Static, TextArea

from edgekit.display import printable

_DIFF_STYLES = {"+": "$text-success", "-": "$text-error", "@": "$text-accent"}


def plain(text: str, style: str = "") -> Content:
    """Outside text, which is never markup or a terminal escape."""
    return Content.styled(printable(text).expandtabs(4), style) if style else Content(printable(text).expandtabs(4))


def diff_line(line: str) -> Content:
    return plain(line, _DIFF_STYLES.get(line[:1], ""))


class Plain(Static):
    """Text shown exactly as given."""

    def __init__(self, text: str = "", *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(plain(text), id=id, classes=classes, markup=False)
        self.text = text
        self.display = bool(text)

    def show(self, text: str) -> None:
        self.text = text
        self.display = bool(text)
        self.update(plain(text))


class Prompt(TextArea):
    """Enter sends; Ctrl+J starts a new line."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+j,shift+enter", "new_line", "New line", key_display="^j")]

    class Sent(Message):
        pass

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            event.prevent_default()
            event.stop()
            self.post_message(self.Sent())

    def action_new_line(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)
