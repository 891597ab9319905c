"""The agent loop: the model speaks, its calls run, and their results go back, until it answers."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from edgekit.agent import events, records
from edgekit.agent.events import Event, Reason, ToolCall
from edgekit.agent.history import History
from edgekit.agent.tools.results import CommandOutput
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.usage import UsageMeter
from edgekit.chat.backend import Completion, ContextFullError
from edgekit.chat.tools import CallError

_MOST_FAULTS_IN_A_ROW = 3
_REPEATS_BEFORE_WARNING = 3
_REPEAT_WARNING = "You have made this same call three times with the same result. Do something else, or answer."
_FREE_TEXT = ("Bash", "description")  # a call is a repeat whatever this argument says
_DURATION = re.compile(r"\d+(\.\d+)? ?m?s(ec(onds)?)?\b")


@dataclass(frozen=True)
class Constraint:
    """Something that the next reply must be."""

    instruction: str = ""
    tool_choice: str = "auto"
    grammar: str | None = None


class Supervisor(Protocol):
    def constraint(self, step: int) -> Constraint | None: ...

    def objection(self, answer: str, stop: threading.Event) -> Generator[Event, None, str | None]:
        """Why the model may not stop yet."""

    def state(self) -> Hashable:
        """Changes when the files do, after which a call may well be made again."""


class AgentLoop:
    """Works on the task that the history ends with."""

    def __init__(
        self, history: History, toolbox: Toolbox, supervisor: Supervisor, meter: UsageMeter, stop: threading.Event
    ) -> None:
        self._history = history
        self._toolbox = toolbox
        self._supervisor = supervisor
        self._meter = meter
        self._stop = stop
        self._repeats: Counter[int] = Counter()

    def run(self, max_steps: int, before_step: Callable[[], Iterable[Event]] = tuple) -> Generator[Event, None, Reason]:
        history, faults, constraint = self._history, 0, Constraint()
        for step in range(1, max_steps + 1):
            yield from before_step()
            constraint = self._supervisor.constraint(step) or constraint
            if constraint.instruction:
                history.add_input(records.Feedback(constraint.instruction))
            try:
                yield from history.compact_if_needed()
            except ContextFullError:
                return "context_full"
            try:
                completion = yield from self._complete(constraint)
            except ContextFullError:
                continue  # a larger plan did not load, or a server counted more, so the next step compacts
            reply, error = completion.message, completion.error
            if completion.finish == "cancelled":
                return "cancelled"

            if reply.calls or error:
                yield from self._run_calls(reply.calls, error)
            elif objection := (yield from self._supervisor.objection(reply.content, self._stop)):
                history.add_input(records.Feedback(objection))
            elif not self._stop.is_set():
                return "finished"

            faults = faults + 1 if error and not reply.calls else 0
            constraint = Constraint(tool_choice="required") if error and error.is_format_error else Constraint()
            if self._stop.is_set():
                return "cancelled"
            if faults >= _MOST_FAULTS_IN_A_ROW or max(self._repeats.values(), default=0) > _REPEATS_BEFORE_WARNING:
                return "stuck"
        return "max_steps"

    def _complete(self, constraint: Constraint) -> Generator[Event, None, Completion]:
        history = self._history
        request = replace(history.request(), tool_choice=constraint.tool_choice, grammar=constraint.grammar)
        completion = yield from history.backend.complete(request, self._stop)
        history.add_completion(completion)
        if completion.finish == "cancelled":
            history.answer_open_calls("The user stopped the task before this call ran.")
        yield self._meter.add(completion)
        return completion

    def _run_calls(self, calls: Sequence[ToolCall], error: CallError | None) -> Generator[Event, None, None]:
        spent, seen = 0, set()
        for index, call in enumerate(calls):
            yield call
            budget = self._toolbox.budget(spent, len(calls) - index)
            result = yield from self._toolbox.run(call, budget, self._stop)
            spent += budget.count(result.output)
            key = self._repeat_key(call, result)
            if key not in seen:  # once a turn, so that a warning is read before it counts
                self._repeats[key] += 1
            seen.add(key)
            if self._repeats[key] == _REPEATS_BEFORE_WARNING:
                self._history.add_input(
                    records.Result(f"{result.output}\n\n{_REPEAT_WARNING}", result.is_error, result.data)
                )
                yield from (result, events.Notice(_REPEAT_WARNING))
            else:
                self._history.add_input(records.Result(result.output, result.is_error, result.data))
                yield result
        if error:
            as_result = records.Result(f"ValueError: {error}", is_error=True)
            self._history.add_input(as_result if calls or error.is_format_error else records.Feedback(str(error)))
            yield events.Notice(str(error))

    def _repeat_key(self, call: ToolCall, result: events.ToolResult) -> int:
        """A repeat counts also where other calls come between, while the files stay the same.

        A compaction drops old output, so fetching that again is no repeat. A failing call still is one.
        """
        arguments = sorted(repr(item) for item in call.arguments.items() if (call.name, item[0]) != _FREE_TEXT)
        has_failed = result.is_error or (isinstance(result.data, CommandOutput) and result.data.exit_code != 0)
        compactions = None if has_failed else self._history.compactions
        return hash((call.name, *arguments, _DURATION.sub("", result.output), self._supervisor.state(), compactions))
