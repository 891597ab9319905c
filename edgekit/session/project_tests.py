"""Find the project's tests, run them, and know whether their outcome still holds."""

import re
import threading
from collections.abc import Collection, Generator
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic

from edgekit.agent import events, records
from edgekit.agent.events import Cause, Event, Outcome
from edgekit.agent.tools.output import OutputBudget
from edgekit.agent.tools.shell import Shell, report
from edgekit.agent.tools.tree import FileTree
from edgekit.code import testcommand
from edgekit.code.testfiles import configures_test_runner, is_test
from edgekit.sandbox.base import CommandResult
from edgekit.sandbox.missing import NOT_DOWNLOADED
from edgekit.session.first_run import FirstRun
from edgekit.session.missing_dependencies import MissingDependencies
from edgekit.session.store.journal import Journal
from edgekit.session.test_outcome import blame, verdict
from edgekit.session.working_copy import WorkingCopy

TIMEOUT_SECONDS = 600
_NONE_COLLECTED = (2, 4)  # pytest's exit status


class ProjectTests:
    """The project's test command and its last outcome, which holds only until the files change."""

    def __init__(
        self,
        given: str | None,
        tree: FileTree,
        shell: Shell,
        copy: WorkingCopy,
        journal: Journal,
        missing: MissingDependencies,
        first_run: FirstRun,
    ) -> None:
        self.were_asked_for = bool(given)
        self.command, self._why_none = given or None, "--no-test"
        self._tree = tree if given is None else None  # to look again, since the model may add the first test
        self._shell = shell
        self._copy = copy
        self._journal = journal
        self._missing = missing
        self._first_run = first_run
        self._causes: dict[str, tuple[Cause | None, tuple[str, ...]]] = {}  # by the digest of the tested patch
        self.output = ""  # of the last run, before it was fitted to the context
        self.seconds = 0.0  # that it took
        self.find_command()

    @property
    def before(self) -> records.TestedBefore | None:
        return self._first_run.outcome(self.command)

    def find_command(self) -> str | None:
        if self._tree and not self.command:
            self.command, self._why_none = detect(self._tree, self._copy.files(), self._shell.sandbox.environment)
        return self.command

    def should_run(self) -> bool:
        """Whether there is a command and a reason to run it."""
        return bool(self.find_command()) and (self.were_asked_for or bool(self._copy.patch.files))

    def _known(self) -> records.Tested | None:
        last = self._journal.latest(records.Tested)
        return last if last and (last.command, last.patch) == (self.command, self._copy.digest()) else None

    @property
    def were_run(self) -> bool:
        """On the files as they now are."""
        return self._known() is not None

    def summary(self) -> events.TestSummary:
        files = self._copy.patch.files
        changed = tuple(change.path for change in files if is_test(change.path) or configures_test_runner(change.path))
        if known := self._known():
            return events.TestSummary(self.command, known.outcome, known.detail, changed, known.cause, known.failing)
        why = self._why_none if not self.command else self._why_untested() if files else "nothing was changed"
        return events.TestSummary(self.command, "not_run", why, changed)

    def _why_untested(self) -> str:
        return "the files have changed since" if self._journal.ending() == "finished" else "the model did not finish"

    def run(
        self,
        budget: OutputBudget,
        stop: threading.Event,
        seconds: float = TIMEOUT_SECONDS,
        *,
        tidy: bool = False,
        reuse: bool = False,
    ) -> Generator[Event, None, events.TestResult]:
        """With `tidy`, what the tests write stays out of the patch. With `reuse`, the first run counts as this one."""
        assert self.command
        yield events.TestRun(self.command)
        before, self.output = self._copy.patch, ""
        cause, failing = None, tuple[str, ...]()
        try:
            done = self._execute(self.command, seconds, stop, reuse=reuse)
        except PermissionError:
            result = events.TestResult("not_run", "you did not allow the command", "")
        else:
            outcome, detail = self._missing_dependency(done) or verdict(self.command, done, seconds)
            cause, failing = blame(self.before, done) if outcome == "failed" else (None, ())
            if cause == "sandbox":  # so that the model is not sent back for it
                outcome, detail = "not_run", "what fails, fails only in the sandbox"
            output = budget.render(report(done, seconds))
            result = events.TestResult(outcome, detail, str(output), None if isinstance(output, str) else output)
            self.output = done.log
        self._copy.save()  # tests may write files
        if tidy and self._copy.patch.content != before.content:
            self._copy.restore(before.content)
        self._causes[self._copy.digest()] = cause, failing
        self.note(result.outcome, result.detail)
        yield result
        return result

    def note(self, outcome: Outcome, detail: str) -> None:
        """The outcome for the files as they now are."""
        assert self.command
        digest = self._copy.digest()
        self._journal.add(records.Tested(self.command, outcome, detail, digest, *self._causes.get(digest, (None, ()))))

    def _execute(self, command: str, seconds: float, stop: threading.Event, *, reuse: bool) -> CommandResult:
        if reuse and (first := self._first_run.take(command)):
            self.seconds = first.seconds
            return first.result
        self._shell.sandbox.restore_packages()
        self._copy.workspace.test_output.begin_run()
        started = monotonic()
        done = self._shell.run(command, seconds, stop)
        self._copy.workspace.test_output.end_run()
        self.seconds = monotonic() - started
        return done

    def _missing_dependency(self, done: CommandResult) -> tuple[Outcome, str] | None:
        """The model cannot fix tests that fail to load for lack of a package, unless its own patch imports it."""
        lacking = self._missing.find_missing(done)
        if NOT_DOWNLOADED in lacking and not (self.before and self.before.outcome != "not_run"):
            return "not_run", f"{NOT_DOWNLOADED.name} is missing"
        if done.exit_code in _NONE_COLLECTED and "pytest" in (self.command or ""):
            for lack in lacking:
                name = re.escape(lack.name.rpartition(".")[2].encode())
                if not re.search(rb"(?m)^\+.*\b%s\b" % name, self._copy.patch.content):
                    return "not_run", f"{lack.name} is missing"
        return None


def detect(tree: FileTree, names: Collection[str], environment: Path | None) -> tuple[str | None, str]:
    """A command, or why there is none. `environment` is None where packages come from a Docker image."""
    has_pytest = not environment or any(environment.glob("lib*/python*/*-packages/pytest"))
    return testcommand.detect(testcommand.ProjectFiles(names, partial(_text, tree), has_pytest))


def _text(tree: FileTree, name: str) -> str:
    with suppress(OSError, ValueError):
        return "\n".join(tree.lines(name))
    return ""
