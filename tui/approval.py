"""With no sandbox, the user decides on each command."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer

from edgekit.display import counted
from edgekit.tui.widgets import Plain


class ApprovalScreen(ModalScreen[bool]):
    # Not a letter: this opens while the user may be typing.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+y", "dismiss(True)", "Run it"),
        Binding("escape", "dismiss(False)", "Refuse"),
    ]

    def __init__(self, command: str) -> None:
        super().__init__()
        self._command = command

    def compose(self) -> ComposeResult:
        size = f"{counted(len(self._command.splitlines()), 'line')}, {counted(len(self._command), 'character')}"
        with Vertical():
            yield Plain("There is no sandbox: this command can reach your files and the network.", classes="warning")
            with VerticalScroll():
                yield Plain(self._command, id="command")
            yield Plain(f"({size}) Ctrl+Y runs it; Esc refuses.")
        yield Footer()
