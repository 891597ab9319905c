"""The slash commands. The help, the palette and completion all come from this table."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from edgekit.system.errors import RefusedError


@dataclass(frozen=True)
class Command:
    name: str
    does: str
    argument: str = ""  # in brackets if it may be left out
    key: str = ""
    while_busy: Literal["runs", "waits", "refused"] = "waits"
    changes_files: bool = False

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.argument}".strip()

    @property
    def needs_argument(self) -> bool:
        return self.argument[:1].isalpha()

    @property
    def runs_from_a_prefix(self) -> bool:
        return not (self.changes_files or self.needs_argument)


COMMANDS = (
    Command("help", "Show the keys and commands", key="f1", while_busy="runs"),
    Command("chat", "Turn chat mode on or off, or ask once", "[QUESTION]"),
    Command("new", "Start a new conversation; changes stay", key="ctrl+n"),
    Command("resume", "Go on with an earlier session", "[ID]"),
    Command("diff", "Review the changes", key="ctrl+r"),
    # Typed ahead, it would apply changes that no one has seen.
    Command("apply", "Apply the changes to your files", while_busy="refused", changes_files=True),
    Command("discard", "Drop the unapplied changes", changes_files=True),
    Command("undo", "Take back the last apply, discard or turn", changes_files=True),
    Command("redo", "Bring back what the last undo took away", while_busy="refused", changes_files=True),
    Command("include", "Keep a built or ignored file in the patch", "FILE"),
    Command("test", "Run the tests in the sandbox", "[COMMAND]"),
    Command("explore", "Find the lines that answer a question", "QUESTION"),
    Command("strategy", "Choose how the agent works on a task", "[auto|tools|guided]"),
    Command("tries", "Start afresh up to N times, until tests pass", "N"),
    Command("think", "Turn reasoning on or off", "[on|off]"),
    Command("confirm", "Ask before each of the model's commands", "[on|off]"),
    Command("compact", "Shorten the context at the next message"),
    Command("model", "Go on with another model", "[MODEL]"),
    Command("hardware", "See memory; trade context against offload"),
    Command("copy", "Copy the last answer, or the patch", "[patch]", while_busy="runs"),
    Command("theme", "Switch between light and dark", while_busy="runs"),
    Command("quit", "Quit; unapplied changes are saved", while_busy="runs"),
)
KEYS = {
    "Enter": "send",
    "Ctrl+J": "new line",
    "↑↓": "earlier messages",
    "PgUp PgDn": "scroll",
    "Esc": "stop",
    "@file": "attach the file",
    "!command": "run it in the sandbox",
    "Ctrl+P": "search commands",
    "Ctrl+O": "unfold or fold details",
    "Ctrl+C": "copy a selection; twice, quit",
}
# In the help, so that it fits 24 rows: a command, the one that shares its row, and what the two do.
_PAIRS = {
    "apply": ("discard", "Apply the changes to your files, or drop them"),
    "undo": ("redo", "Take back an apply, discard or turn; or redo it"),
}
_BY_NAME = {command.name: command for command in COMMANDS}
_OTHER_NAMES = {"exit": "quit", "clear": "new", "review": "diff"}


def help_rows() -> Iterator[tuple[str, str]]:
    partners = {partner for partner, _ in _PAIRS.values()}
    for command in COMMANDS:
        if pair := _PAIRS.get(command.name):
            yield f"{command.usage}, /{pair[0]}", pair[1]
        elif command.name not in partners:
            yield command.usage, command.does + (f" ({command.key.title()})" if command.key else "")


def parse(message: str) -> tuple[Command, str] | None:
    """None for a task, which may start with a path."""
    if not (found := re.fullmatch(r"/(\w+)(?:\s+(.*))?", message.strip(), re.DOTALL)):
        return None
    name, argument = found[1].lower(), found[2] or ""
    if not (command := _BY_NAME.get(_OTHER_NAMES.get(name, name))):
        near = "".join(f" Did you mean /{one}?" for one in difflib.get_close_matches(name, _BY_NAME, n=1))
        raise RefusedError(f"There is no command /{found[1]}.{near or ' /help lists them.'}")
    if (argument and not command.argument) or (command.needs_argument and not argument):
        raise RefusedError(f"Write it as: {command.usage}")
    return command, argument
