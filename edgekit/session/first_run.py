"""Run the project's tests before the first change, on a thread, so that the model can load meanwhile."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from edgekit.agent import events, records
from edgekit.code import testlog
from edgekit.sandbox.base import POLL_SECONDS, CommandResult, Sandbox
from edgekit.sandbox.missing import NOT_DOWNLOADED, lacks_download
from edgekit.session.sandbox_only import Diagnosis
from edgekit.session.store.journal import Journal
from edgekit.session.test_outcome import verdict
from edgekit.session.working_copy import WorkingCopy
from edgekit.system.errors import EdgekitError

SECONDS = 120  # the first task waits for it
_STAGE = "Running the tests before any change"

Diagnose = Callable[[str, CommandResult, float, threading.Event], Diagnosis | None]


@dataclass(frozen=True)
class Finished:
    record: records.TestedBefore
    result: CommandResult
    seconds: float


class FirstRun:
    """Nothing else may use the copy or the sandbox from `start` until `finish` or `cancel`."""

    def __init__(self, sandbox: Sandbox, copy: WorkingCopy, journal: Journal, diagnose: Diagnose) -> None:
        self._sandbox, self._copy, self._journal, self._diagnose = sandbox, copy, journal, diagnose
        self._running: Future[Finished] | None = None
        self._stop = threading.Event()
        self._last: Finished | None = None
        self._is_too_slow = False  # it timed out or the user stopped it, so no later task waits for it again

    @property
    def is_running(self) -> bool:
        return bool(self._running and not self._running.done())

    def outcome(self, command: str | None) -> records.TestedBefore | None:
        """For the baseline as it now is."""
        last = self._journal.latest(records.TestedBefore)
        return last if last and (last.command, last.baseline) == (command, self._copy.workspace.baseline.tree) else None

    def start(self, command: str | None) -> None:
        if command and not (self._running or self._is_too_slow or self._copy.patch.files or self.outcome(command)):
            self._copy.workspace.test_output.begin_run()
            self._stop, threads = threading.Event(), ThreadPoolExecutor(1)
            self._running = threads.submit(self._run, command, self._copy.workspace.baseline.tree, self._stop)
            threads.shutdown(wait=False)

    def finish(self, stop: threading.Event, on_result: Callable[[CommandResult], None]) -> Iterator[events.Event]:
        if not (running := self._running):
            return
        yield events.Progress(_STAGE, 0, 0)
        while not (running.done() or stop.is_set()):
            wait([running], POLL_SECONDS)
        is_whole = running.done()
        self.cancel()
        self._is_too_slow = not is_whole or running.result().result.interruption == "timeout"
        if is_whole:
            self._last = running.result()
            self._journal.add(record := self._last.record)
            if not record.advice:
                on_result(self._last.result)
            yield events.TestsBefore(record.command, record.outcome, record.detail, record.failing, record.advice)

    def cancel(self) -> None:
        if running := self._running:
            self._stop.set()
            wait([running])
            self._running = None
            self._copy.leave_out_test_output()

    def take(self, command: str) -> Finished | None:
        """The run itself, once, for whoever would otherwise repeat it on the same files."""
        last, self._last = self._last, None
        is_current = last and last.record == self.outcome(command) and not self._copy.patch.files
        return last if last and is_current and not last.result.interruption else None

    def _run(self, command: str, baseline: str, stop: threading.Event) -> Finished:
        started = monotonic()
        result = self._sandbox.run(command, SECONDS, stop)
        seconds, (outcome, detail) = monotonic() - started, verdict(command, result, SECONDS)
        failing, diagnosis = testlog.failing_tests(result.log) if outcome == "failed" else (), None
        if result.interruption == "timeout":
            outcome, detail, failing = "not_run", f"they take over {SECONDS} s", ()
        elif lacks_download(result):
            outcome, detail, failing = "not_run", f"{NOT_DOWNLOADED.name} is missing", ()
        elif outcome != "passed" and not result.interruption:
            with suppress(EdgekitError, OSError):  # the outcome stands without it
                diagnosis = self._diagnose(command, result, seconds, stop)
        record = records.TestedBefore(
            command=command,
            outcome=outcome,
            detail=detail,
            baseline=baseline,
            passed=testlog.count_tests(result.log).passed,
            failing=failing,
            sandbox_only=diagnosis.tests if diagnosis else (),
            advice=diagnosis.advice if diagnosis else "",
            loads=outcome == "passed" or not testlog.fails_to_load(result.log),
        )
        return Finished(record, result, seconds)
