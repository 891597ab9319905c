"""Where the user types, with history, completion and a guard on what is pasted."""

import re
from collections.abc import Iterable

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from edgekit.system.display import printable
from edgekit.system.errors import RefusedError
from edgekit.tui.completion import Completions
from edgekit.tui.pasting import check_paste

_MOST_REMEMBERED = 200
_FOR_A_TASK = "Describe a task, then press Enter"


class Prompt(TextArea):
    class Sent(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    class Refused(Message):
        def __init__(self, reason: str) -> None:
            super().__init__()
            self.reason = reason

    def __init__(self, completions: Completions) -> None:
        super().__init__(placeholder=_FOR_A_TASK, highlight_cursor_line=False)
        self.cursor_blink = False  # which would wake the laptop twice a second
        self._completions = completions
        self._history: list[str] = []
        self._steps_back = 0
        self._unsent = ""

    def show_chat_mode(self, is_on: bool) -> None:
        self.placeholder = "Ask a question, then press Enter" if is_on else _FOR_A_TASK
        self.border_title = "Chat mode: read-only" if is_on else None
        self.set_class(is_on, "chat")

    def restore_text(self, text: str) -> None:
        self.insert(f"{text}\n" if self.text else text, (0, 0))

    def add_older_history(self, texts: Iterable[str]) -> None:
        latest_first = dict.fromkeys(reversed([*map(printable, texts), *self._history]))
        self._history = list(latest_first)[:_MOST_REMEMBERED][::-1]

    def on_key(self, event: events.Key) -> None:
        if self._handles(event.key):
            event.prevent_default()
            event.stop()
        else:
            self._steps_back = 0 if event.is_printable or event.key == "backspace" else self._steps_back

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        try:
            check_paste(event.text)
        except RefusedError as refusal:
            self.post_message(self.Refused(str(refusal)))
        else:
            text = printable(re.sub(r"\r\n?", "\n", event.text))
            self.replace(text, *self.selection, maintain_selection_offset=False)

    def on_text_area_changed(self) -> None:
        self.offer()

    def on_text_area_selection_changed(self) -> None:
        if self._completions.display:
            self.offer()

    def offer(self) -> None:
        row, column = self.cursor_location
        typed = "" if self._steps_back else self.document[row][:column]  # the arrows stay with the history
        self._completions.offer(typed, is_first_line=row == 0)

    def _handles(self, key: str) -> bool:
        if key in ("enter", "tab", "up", "down"):
            self.offer()  # keys may come faster than the messages that they cause
        if self._completions.display and key in ("up", "down"):
            self._completions.move(1 if key == "down" else -1)
        elif self._completions.display and key in ("tab", "enter"):
            self._complete(send=key == "enter")
        elif key == "enter":
            self._send()
        elif key in ("ctrl+j", "shift+enter", "alt+enter"):
            self.replace("\n", *self.selection, maintain_selection_offset=False)
        elif key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location):
            self._recall(1)
        elif key == "down" and self.navigator.is_last_wrapped_line(self.cursor_location):
            self._recall(-1)
        else:
            return False
        return True

    def _complete(self, *, send: bool) -> None:
        (row, column), (typed, chosen) = self.cursor_location, self._completions.chosen()
        self.replace(f"{chosen.text} ", (row, column - len(typed)), (row, column), maintain_selection_offset=False)
        if send and (chosen.is_whole_message or chosen.text == typed):
            self._send()

    def _recall(self, direction: int) -> None:
        if not 0 <= (steps := self._steps_back + direction) <= len(self._history):
            return
        if not self._steps_back:
            self._unsent = self.text
        self._steps_back = steps
        self.text = self._history[-steps] if steps else self._unsent
        self.move_cursor(self.document.end)

    def _send(self) -> None:
        if not (text := self.text.strip()):
            return
        self._steps_back = 0
        self._history = [*(one for one in self._history if one != text), text][-_MOST_REMEMBERED:]
        self.clear()
        self.post_message(self.Sent(text))
