"""Answer questions. The model gets read-only tools if it was trained on tools, and otherwise none."""

import re
import threading
from collections.abc import Generator, Iterator, Sequence

from edgekit.agent import describe, events, records
from edgekit.agent.attachments import MessageWithFiles
from edgekit.agent.events import Event, Reason
from edgekit.agent.guided.answer import fenced
from edgekit.agent.guided.locate import named_pieces
from edgekit.agent.guided.sources import Sources
from edgekit.agent.history import History
from edgekit.agent.loop import AgentLoop, Constraint
from edgekit.agent.tools.output import Render, truncate_middle
from edgekit.agent.tools.registry import search_tools
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.tools.tree import FileTree
from edgekit.agent.usage import UsageMeter
from edgekit.chat.backend import Backend, ContextFullError, GenerationSettings, Request
from edgekit.chat.messages import SystemMessage
from edgekit.model import textonly
from edgekit.system.errors import RefusedError

_SYSTEM_PROMPT = "You are a helpful programming assistant. Answer the user's question clearly and briefly."
_WITH_TOOLS = "\nIf it is about their project, use the tools to read the code first. You cannot change anything."
_ANSWER_NOW = Constraint("Stop reading, and give your answer now.")
_MOST_STEPS = 12
_MOST_RECALLED = 4
_LONGEST_RECALLED = 1000  # characters
_MOST_PIECES = 3

_ASKING = re.compile(
    r"\W*((can|could|would|will) you |please )*"
    r"(what|why|how|where|which|who|when|explain|describe|summari[sz]e|tell me)\b"
    r"|\W*(is|are|does|do|did|was|should|can i)\b.*\?\s*\Z",
    re.IGNORECASE | re.DOTALL,
)
_ORDERING = re.compile(
    r"(^|[.?!;,:\n]\s*|\b(and|then|please|you)\s+)"
    r"(fix|add|change|make|correct|repair|implement|remove|delete|rename|update|write|create|refactor|replace)\b",
    re.IGNORECASE,
)


def check_message(message: str, if_empty: str = "The task is empty. Say what the agent should do.") -> None:
    textonly.check_message(message)
    if not message.strip():
        raise RefusedError(if_empty)


def is_question(message: str) -> bool:
    """In English: it opens as a question does, and nowhere asks for a change. "When x, y happens" is a bug report."""
    is_report = message.lstrip().lower().startswith("when") and "?" not in message
    return bool(_ASKING.match(message)) and not (is_report or _ORDERING.search(message))


class _AnyAnswer:
    """The supervisor of a question: it only keeps the model from reading for ever."""

    def constraint(self, step: int) -> Constraint | None:
        return _ANSWER_NOW if step == _MOST_STEPS - 1 else None

    def state(self) -> None:
        return None

    def objection(self, answer: str, stop: threading.Event) -> Generator[Event, None, None]:
        yield from ()


class Chat:
    def __init__(
        self,
        backend: Backend,
        tree: FileTree,
        settings: GenerationSettings,
        system: str | None = None,
        instructions: str = "",
        earlier: Sequence[tuple[str, str]] = (),
        *,
        use_tools: bool = True,
    ) -> None:
        """`earlier` has the messages and answers that a question may refer to."""
        self._toolbox = Toolbox(search_tools(tree), backend.context, backend.count)
        tools = self._toolbox.schemas if use_tools and backend.supports_tools else {}
        prompt = system or (_SYSTEM_PROMPT + _WITH_TOOLS if tools else _SYSTEM_PROMPT)
        opening = Request([SystemMessage(prompt + instructions)], tools, settings, cache_key="chat")
        self._tree = tree
        self._history = History(backend, opening, describe_state=lambda _history: "Go on with the answer.")
        for message, answer in earlier[-_MOST_RECALLED:]:
            self._history.add_input(records.Task(truncate_middle(message, _LONGEST_RECALLED)))
            self._history.add_reply(truncate_middle(answer, _LONGEST_RECALLED))

    @property
    def last_answer(self) -> str:
        reply = self._history.steps[-1].reply
        return reply.text if reply else ""

    def ask(self, question: MessageWithFiles, stop: threading.Event) -> Iterator[Event]:
        """Outside any session. Unless the question is refused, the last event is `Done`."""
        reason = yield from self.answer(question, meter := UsageMeter(), stop)
        tokens = self._history.context_tokens
        yield events.Done(reason, describe.ENDINGS[reason], "", meter.steps, tokens, *meter.usage.figures())

    def answer(
        self, question: MessageWithFiles, meter: UsageMeter, stop: threading.Event
    ) -> Generator[Event, None, Reason]:
        history = self._history
        shown = question.shown(self._toolbox, self._read) or self._named_code(question.text)
        history.add_task(f"{shown}\n\n{question.text}" if shown else question.text)
        if history.tools:
            return (yield from AgentLoop(history, self._toolbox, _AnyAnswer(), meter, stop).run(_MOST_STEPS))
        try:
            yield from history.compact_if_needed()
        except ContextFullError:
            return "context_full"
        completion = yield from history.backend.complete(history.request(), stop)
        history.add_completion(completion)
        yield meter.add(completion)
        if completion.finish == "length":
            yield events.Notice("The answer was cut off at the length limit.")
        return "cancelled" if completion.finish == "cancelled" else "finished" if self.last_answer else "stuck"

    def _read(self, path: str) -> Render:
        text = "\n".join(self._tree.lines(path))
        return lambda limit: f"{path}\n{fenced(truncate_middle(text, limit))}"

    def _named_code(self, question: str) -> str:
        """A model without tools cannot look up the functions that it is asked about."""
        if self._history.tools:
            return ""
        pieces = named_pieces(question, Sources(self._tree))[:_MOST_PIECES]
        return self._toolbox.budget().fit("\n\n".join(f"From {one.path}:\n{fenced(one.code)}" for one in pieces))
