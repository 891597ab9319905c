"""Keys that Textual would lose."""

from collections.abc import Iterator
from typing import cast

from textual import events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.keys import Keys


def recognize_alt_enter() -> None:
    """Most terminals send it as Esc and Enter, which Textual reads as a plain Enter."""
    cast(dict[str, object], ANSI_SEQUENCES_KEYS)["\x1b\r"] = (Keys.ControlJ,)


class EarlyKeys:
    """What is typed before the prompt can take it."""

    def __init__(self) -> None:
        self._text: str | None = ""
        self._was_sent = False

    def hold(self, event: events.Event) -> bool:
        """Until Textual has the terminal, Enter arrives as Ctrl+J. Only a last one sends: others may be a paste's."""
        if self._text is None:
            return False
        match event:
            case events.Paste():
                self._text += event.text
            case events.Key(key="backspace"):
                self._text = self._text[:-1]
            case events.Key(key="enter" | "ctrl+j"):
                self._text += "\n"
            case events.Key(is_printable=True):
                self._text += event.character or ""
            case _:
                return False
        self._was_sent = isinstance(event, events.Key) and event.key in ("enter", "ctrl+j")
        return True

    def release(self) -> Iterator[events.Event]:
        text, self._text = self._text, None
        if text:
            yield events.Paste(text)
        if self._was_sent:
            yield events.Key("enter", "\r")
