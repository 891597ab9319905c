"""The list that opens above the prompt for `/command` and `@file`."""

import heapq
import re
from collections.abc import Iterable
from dataclasses import dataclass

from textual.content import Content
from textual.widgets import OptionList

from edgekit.system.display import file_name
from edgekit.tui.commands import COMMANDS
from edgekit.tui.widgets import plain

_MOST_FILES = 30
_MENTION = re.compile(r"(?<!\S)@(?:\\ |\S)*$")


@dataclass(frozen=True)
class Suggestion:
    text: str
    note: str = ""
    is_whole_message: bool = False


class Completions(OptionList, can_focus=False):
    def __init__(self) -> None:
        super().__init__(compact=True)
        self.display = False
        self._files: dict[str, str] = {}  # by their lower case
        self._typed: str | None = None
        self._offered: list[Suggestion] = []

    def set_files(self, names: Iterable[str]) -> None:
        self._files = {name: name.lower() for name in names}
        self._typed = None

    def offer(self, line: str, *, is_first_line: bool) -> None:
        """`line` ends at the cursor."""
        word = re.fullmatch(r"/\w*", line) if is_first_line and line.startswith("/") and " " not in line else None
        word = word or _MENTION.search(line[-1000:])
        if (typed := word[0] if word else "") == self._typed:
            return
        self._typed, self._offered = typed, self._matching(typed) if typed else []
        self.display = bool(self._offered)
        if self._offered:
            self.set_options(Content.assemble(plain(one.text.ljust(10)), " ", one.note) for one in self._offered)
            self.highlighted = 0

    def move(self, step: int) -> None:
        self.highlighted = ((self.highlighted or 0) + step) % len(self._offered)

    def chosen(self) -> tuple[str, Suggestion]:
        """With the word that it replaces."""
        return self._typed or "", self._offered[self.highlighted or 0]

    def _matching(self, typed: str) -> list[Suggestion]:
        wanted = typed[1:].lower().replace("\\ ", " ")
        if typed.startswith("/"):
            fitting = (command for command in COMMANDS if command.name.startswith(wanted))
            # Enter on a mere start of a name must not change any file.
            return [Suggestion(f"/{one.name}", one.does, one.runs_from_a_prefix) for one in fitting]

        def rank(name: str) -> tuple[bool, int, str]:
            return not self._files[name].rpartition("/")[2].startswith(wanted), len(name), name

        found = heapq.nsmallest(_MOST_FILES, (name for name, lower in self._files.items() if wanted in lower), key=rank)
        return [Suggestion("@" + file_name(name).replace(" ", "\\ ")) for name in found]
