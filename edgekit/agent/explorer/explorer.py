"""Run one search."""

import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass

from edgekit.agent import events
from edgekit.agent.events import Event
from edgekit.agent.explorer import citations
from edgekit.agent.explorer.citations import Findings
from edgekit.agent.history import History
from edgekit.agent.loop import AgentLoop, Constraint
from edgekit.agent.tools.output import listing
from edgekit.agent.tools.registry import search_tools
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.tools.tree import FileTree
from edgekit.agent.usage import UsageMeter
from edgekit.chat.backend import Backend, GenerationSettings, Request
from edgekit.chat.messages import SystemMessage

CONTEXT = 16_384  # for a model that is loaded only to explore
_MOST_TURNS = 6
_LISTED_NAMES = 60
_SYSTEM_PROMPT = (
    "You find the code that answers a question about a repository. You can only read.\n"
    "Search widely first, with several calls in one turn, then read what matters. You have five turns.\n"
    "End with a short note and the places that matter most, one on each line, in this form:\n"
    "<final_answer>\n/absolute/path/to/file.py:10-25\n</final_answer>"
)
_ANSWER_NOW = "Stop searching, and give your final answer now."


@dataclass
class _CitationChecker:
    tree: FileTree
    first_step: Constraint | None
    findings: Findings = Findings()  # noqa: RUF009 (frozen)
    objected: bool = False
    last_step: int = _MOST_TURNS

    def constraint(self, step: int) -> Constraint | None:
        if step >= self.last_step:
            return Constraint(_ANSWER_NOW, grammar=citations.GRAMMAR)
        return self.first_step if step == 1 else None

    def state(self) -> None:
        return None

    def objection(self, answer: str, stop: threading.Event) -> Generator[Event, None, str | None]:
        self.findings = citations.read_findings(answer, self.tree)
        if self.findings.citations or self.objected:
            return None
        self.objected = True
        objection = "Your answer cites no lines that exist. Cite only what you have seen, as PATH:START-END."
        yield events.Notice(objection)
        return objection


def explore(
    backend: Backend, tree: FileTree, query: str, seed: int | None, stop: threading.Event
) -> Generator[events.ExplorerCall | events.Prefill, None, Findings]:
    """Only the search's progress is reported."""
    toolbox = Toolbox(search_tools(tree), backend.context, backend.count)
    settings = GenerationSettings(thinking=False, seed=seed)
    opening = Request([SystemMessage(_SYSTEM_PROMPT)], toolbox.schemas, settings, cache_key="explorer")
    history = History(backend, opening, describe_state=lambda _history: "Go on searching.")
    top = sorted({"".join(name.partition("/")[:2]) for name in tree.glob("**")})
    names = toolbox.budget().fit(listing(top, _LISTED_NAMES, "names", "nothing"))
    history.add_task(f"The repository is at {tree.visible_root} and holds:\n{names}\n\nThe question: {query}")
    checker = _CitationChecker(tree, first_step=None if backend.supports_tools else Constraint(tool_choice="required"))

    def work() -> Iterator[Event]:
        if (yield from AgentLoop(history, toolbox, checker, UsageMeter(), stop).run(_MOST_TURNS)) == "stuck":
            checker.last_step = 1  # what it saw before it went in circles may still be of use
            yield from AgentLoop(history, toolbox, checker, UsageMeter(), stop).run(1)

    for event in work():
        if isinstance(event, events.ToolCall):
            yield events.ExplorerCall(event.name, event.arguments)
        elif isinstance(event, events.Prefill):
            yield event
    return checker.findings
