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
        self._held: list[events.Key | events.Paste] | None = []

    def hold(self, event: events.Event) -> bool:
        is_key = isinstance(event, events.Key) and (event.is_printable or event.key in ("enter", "ctrl+j", "backspace"))
        if self._held is None or not (is_key or isinstance(event, events.Paste)):
            return False
        self._held.append(cast(events.Key | events.Paste, event))
        return True

    def release(self) -> Iterator[events.Key | events.Paste]:
        """Until Textual has the terminal, Enter arrives as Ctrl+J. Earlier ones may be a paste's, so they stay."""
        held, self._held = self._held or [], None
        for event in held:
            is_enter = event is held[-1] and isinstance(event, events.Key) and event.key == "ctrl+j"
            yield events.Key("enter", "\r") if is_enter else event
