"""Work on a task with `tools` or `guided`, and fall back from the one to the other."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial

from edgekit.agent import events, records
from edgekit.agent.events import Event, Reason
from edgekit.agent.history import History
from edgekit.agent.loop import AgentLoop
from edgekit.session import tries
from edgekit.session.guided_repair import GuidedRepair
from edgekit.session.supervisor import TestSupervisor
from edgekit.session.task import TaskContext
from edgekit.session.tries import TryResult
from edgekit.workspace.patch import Patch

_GUIDED_TRIES = 4
_FALLING_BACK = "The model is stuck and the tests fail, so edgekit starts over with the guided strategy."


def solve(task: TaskContext, strategy: events.Strategy) -> Generator[Event, None, Reason]:
    start = task.copy.patch
    if strategy == "guided":
        return (yield from tries.keep_best(task, start, (yield from _guided(task, start))))
    if task.settings.tries:
        results = yield from tries.run_tries(
            task, start, task.settings.tries, "tools", partial(_tools_try, task, start)
        )
        if not _is_stuck(task, results[-1]):
            return (yield from tries.keep_best(task, start, results))
    else:
        reason = yield from _tools(task, task.history)
        if reason == "stuck" and task.settings.strategy == "auto":
            yield from task.test_if_untested()
        if not _is_stuck(task, result := TryResult.from_task(task, reason)):
            return reason
        results = [result]
    yield events.Notice(_FALLING_BACK)
    tries.start_over(task, start)
    results += yield from _guided(task, start, is_fallback=True)
    return (yield from tries.keep_best(task, start, results))


def _is_stuck(task: TaskContext, result: TryResult) -> bool:
    return task.settings.strategy == "auto" and (result.reason, result.outcome) == ("stuck", "failed")


def _tools(task: TaskContext, history: History) -> Generator[Event, None, Reason]:
    supervisor = TestSupervisor(task.tests, task.copy, task.toolbox.budget(), task.first_step)
    told = 0

    def tell_remarks() -> Iterator[Event]:
        nonlocal told
        yield from task.remarks.collect()
        for text in task.remarks.texts[told:]:
            yield from map(events.Notice, task.conversation.add_remark(text, history).warnings)
        told = len(task.remarks.texts)

    loop = AgentLoop(history, task.toolbox, supervisor, task.meter, task.stop)
    return (yield from loop.run(task.max_steps, tell_remarks))


def _tools_try(task: TaskContext, start: Patch, number: int) -> Generator[Event, None, TryResult]:
    """In a fork of the conversation, so that it knows nothing of the other tries."""
    log: list[records.Record] = []
    history = task.history.fork(task.journal.conversation(), log.append, task.seed(number))
    try:
        reason = yield from _tools(task, history)
        yield from task.test_if_untested()
        return (yield from tries.check_tampering(task, start, replace(TryResult.from_task(task, reason), log=log)))
    except BaseException:
        tries.keep_log(task, log)  # the copy has this try's changes, so a resume must go on with it
        raise


def _guided(task: TaskContext, start: Patch, *, is_fallback: bool = False) -> Generator[Event, None, list[TryResult]]:
    count = task.settings.tries or _GUIDED_TRIES
    repair = GuidedRepair(task, count)
    if failure := (yield from repair.prepare(needs_failure=is_fallback)):
        return [failure]
    return (yield from tries.run_tries(task, start, count, "guided", repair.one_try))
