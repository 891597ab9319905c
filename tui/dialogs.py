"""Small screens that ask one thing."""

from collections.abc import Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen, Screen
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from edgekit.system.display import counted
from edgekit.tui.commands import KEYS, help_rows
from edgekit.tui.widgets import KeyHints, PlainText, plain


class ApprovalScreen(ModalScreen[bool]):
    """The user decides on a command: always with no sandbox, and otherwise if they have asked to."""

    # Not a letter: this opens while the user may be typing.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+y", "dismiss(True)"), Binding("escape", "dismiss(False)")]

    def __init__(self, command: str, *, is_confined: bool = False) -> None:
        super().__init__(classes="dialog")
        self._command, self._is_confined = command, is_confined

    def compose(self) -> ComposeResult:
        size = f"{counted(len(self._command.splitlines()), 'line')}, {counted(len(self._command), 'character')}"
        with Vertical():
            if self._is_confined:
                yield PlainText("The model wants to run this in the sandbox.")
            else:
                yield PlainText(
                    "There is no sandbox: this command can reach your files and the network.", classes="warning"
                )
            with VerticalScroll():
                yield PlainText(self._command, id="command")
            yield KeyHints({"Ctrl+Y": f"run it ({size})", "Esc": "refuse"})


class ChoiceScreen(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def __init__(self, question: str, choices: Mapping[str, str], *, trouble: bool = False) -> None:
        super().__init__(classes="dialog")
        self._question, self._choices, self._trouble = question, choices, trouble

    def compose(self) -> ComposeResult:
        with Vertical():
            yield PlainText(self._question, classes="error" if self._trouble else None)
            yield OptionList(*(Option(plain(text), id=key) for key, text in self._choices.items()), compact=True)
            yield KeyHints({"↑↓": "choose", "Enter": "go on", "Esc": "not now"})

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_id)


class QuestionScreen(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def __init__(self, question: str, suggestion: str = "") -> None:
        super().__init__(classes="dialog")
        self._question, self._suggestion = question, suggestion

    def compose(self) -> ComposeResult:
        with Vertical():
            yield PlainText(self._question)
            yield Input(self._suggestion)
            yield KeyHints({"Enter": "go on", "Esc": "back"})

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip() or None)


class HelpScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,f1,q", "dismiss")]

    def compose(self) -> ComposeResult:
        width = max(len(usage) for usage, _ in help_rows()) + 2
        rows = (Content.assemble((usage.ljust(width), "bold"), does) for usage, does in help_rows())
        yield PlainText("Commands and keys (Esc goes back)", id="title")
        with VerticalScroll():
            yield Static(Content("\n").join(rows))
        yield KeyHints(KEYS)
