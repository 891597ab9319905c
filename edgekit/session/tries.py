"""Independent tries from one start, until one passes. The copy ends with the winner, or else with the best."""

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from edgekit.agent import events, records
from edgekit.agent.events import Cause, Event, Outcome, Reason
from edgekit.code import testlog
from edgekit.code.testfiles import configures_test_runner, is_test, is_test_script, shadows_module
from edgekit.session.task import TaskContext
from edgekit.workspace import hunks
from edgekit.workspace.patch import FileChange, Patch

# Files in which a project says how its tests run, and the lines of them that do.
_RECIPES = {
    "makefile": rb".",
    "package.json": rb'"(pre|post)?test[^"]*"\s*:|jest|mocha|vitest',
    "pyproject.toml": rb"pytest|addopts|testpaths|python_(files|classes|functions)",
    "setup.cfg": rb"pytest|addopts|testpaths|python_(files|classes|functions)",
}
_INLINE_TEST = re.compile(rb"(?m)^-.*(#\[(cfg\(test\)|test)\]|\bassert(_eq|_ne)?!)|^\+.*#\[(ignore|should_panic)")


@dataclass(frozen=True)
class TryResult:
    reason: Reason
    patch: Patch
    outcome: Outcome = "not_run"
    detail: str = ""
    tally: testlog.TestCounts = testlog.TestCounts()  # noqa: RUF009 (frozen)
    changes_tests: bool = False
    log: Sequence[records.Record] = ()  # what it adds to the conversation, if it is chosen
    summary: str = ""  # its answer, where it had no conversation
    cause: Cause | None = None

    @classmethod
    def from_task(cls, task: TaskContext, reason: Reason) -> "TryResult":
        tests = task.tests.summary()
        tally = testlog.count_tests(task.tests.output)
        return cls(reason, task.copy.patch, tests.outcome, tests.detail, tally, cause=tests.cause)

    def wins(self, start: Patch) -> bool:
        """Where there are no tests to judge, the first try to finish does."""
        is_done = self.reason == "finished" or (self.outcome == "passed" and self.patch.content != start.content)
        return is_done and self.outcome != "failed" and not self.changes_tests

    def rank(self, start: Patch) -> tuple[object, ...]:
        is_changed = self.patch.content != start.content
        return not self.changes_tests, is_changed, self.outcome != "failed", self.tally.rank, -len(self.patch.content)


def run_tries(
    task: TaskContext,
    start: Patch,
    count: int,
    strategy: events.Strategy,
    one: Callable[[int], Generator[Event, None, TryResult]],
) -> Generator[Event, None, list[TryResult]]:
    results = []
    for number in range(1, count + 1):
        if number > 1:
            start_over(task, start)
        yield events.Try(number, count, strategy)
        results.append((yield from one(number)))
        if results[-1].wins(start) or task.stop.is_set() or results[-1].reason == "context_full":
            break
    return results


def start_over(task: TaskContext, start: Patch) -> None:
    task.copy.start_over(start)
    task.environment.tracker.forget_all()


def keep_best(task: TaskContext, start: Patch, results: Sequence[TryResult]) -> Generator[Event, None, Reason]:
    """Leave the chosen try in the copy, in the conversation and as the tests' outcome."""
    last = results[-1]
    best = last if last.wins(start) else max(results, key=lambda result: result.rank(start))
    if task.copy.patch.content != best.patch.content:
        start_over(task, start)
        task.copy.restore(best.patch.content)
    if task.tests.command and (best.outcome != "not_run" or best.cause):
        task.tests.note(best.outcome, best.detail)
    keep_log(task, best.log)
    heard = sum(isinstance(record, records.Task) for record in best.log)
    for text in task.remarks.texts[heard:] if best.log else ():
        task.history.add_task(text, is_remark=True)
        yield events.Notice(f"The try that is kept came before your message, and did not act on it: {text}")
    if task.stop.is_set():
        return "cancelled"
    if best.summary:
        task.history.add_reply(best.summary)
    if best.wins(start):
        return "finished"
    if best.outcome == "failed" and best.patch.content != start.content:
        yield events.Notice("No try passed the tests. What the closest one changed is kept.")
    return "tests_failed" if best.reason == "finished" else best.reason


def keep_log(task: TaskContext, log: Sequence[records.Record]) -> None:
    for record in log:
        task.journal.add(record)
    task.history.restore(task.journal.conversation())
    task.history.wants_compaction = task.history.wants_compaction and not log


def check_tampering(task: TaskContext, start: Patch, result: TryResult) -> Generator[Event, None, TryResult]:
    """A pass counts only by the tests as they were. Tests that the try has added must not be what makes it pass."""
    if not task.tests.command:
        return result
    before, diffs = hunks.split(start), hunks.split(result.patch)
    earlier, now = {diff.change.path for diff in before}, {diff.change.path for diff in diffs}
    touched = {at: diff for at, diff in enumerate(diffs) if diff not in before}
    added = {at for at, diff in touched.items() if diff.change.path not in earlier and _is_new_test(diff.change)}
    edited = [diff.change.path for at, diff in touched.items() if at not in added and _affects_tests(diff, task)]
    edited += sorted(filter(is_test, earlier - now))
    if not edited and added and result.outcome == "passed":
        task.copy.restore(hunks.without(result.patch, [(at, 0) for at in added]))
        alone = yield from task.tests.run(task.toolbox.budget(), task.stop, tidy=True)
        task.copy.restore(result.patch.content)
        edited = [diffs[at].change.path for at in added] if alone.outcome == "failed" else []
    if not edited:
        return result
    detail = f"the try changed the tests that judge it: {', '.join(edited)}"
    yield events.Verdict(kept=False, reason=detail)
    return replace(result, outcome="failed", detail=detail, changes_tests=True)


def _is_new_test(change: FileChange) -> bool:
    return change.status == "added" and is_test(change.path) and not configures_test_runner(change.path)


def _affects_tests(diff: hunks.FileDiff, task: TaskContext) -> bool:
    command, change, lines = task.tests.command or "", diff.change, b"".join(diff.hunks)
    for path in change.paths:
        name = PurePosixPath(path).name.lower()
        recipe = _RECIPES.get(name) if name != "makefile" or "make" in command else None
        if is_test(path) or configures_test_runner(path) or shadows_module(path, task.copy.repository):
            return True
        if recipe and re.search(rb"(?m)^[-+].*(%s)" % recipe, lines):
            return True
        if is_test_script(path, command) or (name.endswith(".rs") and _INLINE_TEST.search(lines)):
            return True
    return False
