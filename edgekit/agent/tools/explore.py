"""The optional Explore tool, which hands a search to the explorer."""

import threading
from collections.abc import Callable, Generator

from edgekit.agent.events import Event
from edgekit.agent.explorer.citations import Findings
from edgekit.agent.tools.base import Arguments, Tool
from edgekit.agent.tools.display import CallDisplay
from edgekit.agent.tools.output import truncate_middle
from edgekit.chat.backend import ContextFullError
from edgekit.chat.tools import Parameter, ToolSchema

_LONGEST_NOTE = 600


class Explore(Tool):
    schema = ToolSchema(
        "Explore",
        "Have a helper search the repository. It returns the files and line ranges to read.",
        (Parameter("query", "string", "What to find, in a sentence or two.", required=True),),
    )

    def __init__(self, search: Callable[[str, threading.Event], Generator[Event, None, Findings]]) -> None:
        self._search = search

    def run(self, arguments: Arguments, stop: threading.Event) -> Generator[Event, None, str]:
        try:
            findings = yield from self._search(arguments["query"], stop)
        except ContextFullError:
            raise ValueError("The query is too long. Ask in a sentence or two.") from None
        if stop.is_set():
            raise InterruptedError("The user stopped the search.")
        if not findings.citations:
            return "The helper found nothing. Search with Glob or Bash."
        return "\n".join([truncate_middle(findings.note, _LONGEST_NOTE), *map(str, findings.citations)]).strip()

    @staticmethod
    def display(name: str, arguments: Arguments) -> CallDisplay:
        return CallDisplay(name, arguments["query"])
