"""When the model says that it is done, run the project's tests, and send it back if they fail."""

import threading
from collections.abc import Generator

from edgekit.agent import describe, events
from edgekit.agent.events import Event
from edgekit.agent.loop import Constraint
from edgekit.agent.tools.output import OutputBudget
from edgekit.session.project_tests import ProjectTests
from edgekit.session.working_copy import WorkingCopy

_MOST_ROUNDS = 3
_ADVICE = "Fix the code, not the tests. If the failures have nothing to do with the task, say so."


class TestSupervisor:
    """Supervises one task."""

    def __init__(
        self, tests: ProjectTests, copy: WorkingCopy, budget: OutputBudget, first_step: Constraint | None
    ) -> None:
        self._tests = tests
        self._copy = copy
        self._budget = budget
        self._first_step = first_step
        self._rounds = 0
        self._tested_at = copy.saves
        self._reminded = False

    def constraint(self, step: int) -> Constraint | None:
        return self._first_step if step == 1 else None

    def state(self) -> bytes:
        return self._copy.patch.content

    def objection(self, answer: str, stop: threading.Event) -> Generator[Event, None, str | None]:
        tests = self._tests
        if not tests.should_run():
            return None
        # If no tool has run that could change anything, the outcome stands.
        if self._tested_at == self._copy.saves and tests.summary().outcome != "not_run":
            is_old_failure = tests.summary().cause == "before" and not tests.were_asked_for
            if self._reminded or not self._rounds or is_old_failure:  # the model may be right to leave that
                return None
            self._reminded = True
            objection = f"You changed nothing, so `{tests.command}` still fails. {_ADVICE}"
        elif (result := (yield from tests.run(self._budget, stop))).outcome == "failed":
            self._tested_at = self._copy.saves
            summary = tests.summary()
            cause = f"{describe.cause_line(summary.cause, summary.failing)}\n" if summary.cause else ""
            objection = f"I ran `{tests.command}`, and it fails:\n{result.output}\n\n{cause}{_ADVICE}"
        else:
            return None
        if self._rounds == _MOST_ROUNDS:
            return None
        self._rounds += 1
        yield events.Notice(f"The tests fail, so the model goes back to work ({self._rounds} of {_MOST_ROUNDS} times).")
        return objection
