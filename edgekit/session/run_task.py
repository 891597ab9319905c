"""One task from start to end: solve or answer it, test the result, and say how it ended."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Literal

from edgekit.agent import describe, events, records
from edgekit.agent.events import Event, Reason
from edgekit.session.strategies import solve
from edgekit.session.task import TaskContext
from edgekit.system.errors import EdgekitError

Mode = events.Strategy | Literal["answer"]


def run(task: TaskContext, mode: Mode, *, is_pending: bool) -> Iterator[Event]:
    """A task that is not pending was finished earlier, so at most its tests are left to run."""
    yield from map(events.Notice, task.attached.warnings)
    before, error = task.copy.patch.content, None
    try:
        reason = yield from _work(task, mode, is_pending)
        message = describe.ENDINGS[reason]
    except EdgekitError as failure:
        reason, message, error = "error", str(failure), failure
    if task.copy.patch.content != before and not task.stop.is_set():
        with suppress(EdgekitError):  # the sandbox may be what has failed
            yield from task.test_if_untested()
    task.journal.add(records.Ended(reason))
    # A run that ended before it could change anything must not empty an earlier run's patch.
    if reason not in ("error", "cancelled"):
        task.copy.write_patch_copy()
    yield task.environment.changes()
    name, meter = task.journal.folder.name, task.meter
    yield events.Done(reason, message, name, meter.steps, task.history.context_tokens, *meter.usage.figures(), error)


def _work(task: TaskContext, mode: Mode, is_pending: bool) -> Generator[Event, None, Reason]:
    tests = task.tests
    reason: Reason = "finished"
    if mode == "tools" and is_pending and task.environment.first_run.is_running:
        yield from task.conversation.read_ahead(task.stop)
    if mode != "answer":
        yield from task.environment.finish_first_run(task.stop)
    if not is_pending:
        if mode != "answer" and tests.should_run() and tests.summary().outcome == "not_run":
            yield from tests.run(task.toolbox.budget(), task.stop)
    elif mode == "answer":
        reason = yield from task.conversation.answer(task.attached, task.meter, task.stop)
    else:
        reason = yield from _solve(task, mode)
    must_pass = tests.were_asked_for and mode != "answer"
    if reason == "finished" and must_pass and tests.summary().outcome != "passed":
        return "tests_failed"
    return reason


def _solve(task: TaskContext, strategy: events.Strategy) -> Generator[Event, None, Reason]:
    task.conversation.end_chat()
    try:
        return (yield from solve(task, strategy))
    finally:
        # No server may run while the copy is reviewed or replaced, and one may write as it ends.
        if task.environment.servers.stop():
            task.copy.save()
