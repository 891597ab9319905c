"""Find the project's tests, run them, and know whether their outcome still holds."""

import json
import re
import threading
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from edgekit.agent import events, records
from edgekit.agent.events import Event, Outcome
from edgekit.agent.tools.output import OutputBudget
from edgekit.agent.tools.shell import Shell, report
from edgekit.agent.tools.tree import FileTree
from edgekit.code.testfiles import configures_test_runner, is_test
from edgekit.sandbox.base import CommandResult
from edgekit.session.missing_dependencies import MissingDependencies
from edgekit.session.store.journal import Journal
from edgekit.session.working_copy import WorkingCopy

_PYTEST = "python -m pytest -q"
_FOUND_NONE = 5  # pytest's and unittest's exit status
_NONE_COLLECTED = (2, 4)  # pytest's
_CANNOT_START = (126, 127)  # bash's
TIMEOUT_SECONDS = 600
_PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_UNITTEST = "python -m unittest"
_NO_NPM_TEST = "no test specified"  # in the script that `npm init` writes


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
    ) -> None:
        environment = shell.sandbox.environment
        self.were_asked_for = bool(given)
        self.command, self._why_none = detect(tree, environment) if given is None else (given or None, "--no-test")
        self._tree = tree if given is None else None  # to look again, since the model may add the first test
        self._shell = shell
        self._copy = copy
        self._journal = journal
        self._missing = missing
        self.output = ""  # of the last run, before it was fitted to the context

    def find_command(self) -> str | None:
        if self._tree and not self.command:
            self.command, self._why_none = detect(self._tree, self._shell.sandbox.environment)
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
            return events.TestSummary(self.command, known.outcome, known.detail, changed)
        why = self._why_none if not self.command else self._why_untested() if files else "nothing was changed"
        return events.TestSummary(self.command, "not_run", why, changed)

    def _why_untested(self) -> str:
        return "the files have changed since" if self._journal.ending() == "finished" else "the model did not finish"

    def run(
        self, budget: OutputBudget, stop: threading.Event, seconds: float = TIMEOUT_SECONDS, *, tidy: bool = False
    ) -> Generator[Event, None, events.TestResult]:
        """With `tidy`, what the tests write stays out of the patch."""
        assert self.command
        yield events.TestRun(self.command)
        before, self.output = self._copy.patch, ""
        try:
            done = self._shell.run(self.command, seconds, stop)
        except PermissionError:
            result = events.TestResult("not_run", "you did not allow the command", "")
        else:
            verdict = self._missing_dependency(done) or _verdict(self.command, done, seconds)
            output = budget.render(report(done, seconds))
            result = events.TestResult(*verdict, str(output), None if isinstance(output, str) else output)
            self.output = f"{done.stdout.text}\n{done.stderr.text}"
        self._copy.save()  # tests may write files
        if tidy and self._copy.patch.content != before.content:
            self._copy.restore(before.content)
        self.note(result.outcome, result.detail)
        yield result
        return result

    def note(self, outcome: Outcome, detail: str) -> None:
        """The outcome for the files as they now are."""
        assert self.command
        self._journal.add(records.Tested(self.command, outcome, detail, self._copy.digest()))

    def _missing_dependency(self, done: CommandResult) -> tuple[Outcome, str] | None:
        """The model cannot fix tests that fail to load for lack of a package, unless its own patch imports it."""
        if done.exit_code in _NONE_COLLECTED and "pytest" in (self.command or ""):
            for lack in self._missing.find_missing(done):
                name = re.escape(lack.name.rpartition(".")[2].encode())
                if not re.search(rb"(?m)^\+.*\b%s\b" % name, self._copy.patch.content):
                    return "not_run", f"{lack.name} is missing"
        return None


def detect(tree: FileTree, environment: Path | None) -> tuple[str | None, str]:
    """A command, or why there is none. Nothing of the project runs to find out."""
    python_tests = list(filter(_PYTEST_FILE.search, tree.glob("**/*.py")))
    if python_tests and (not environment or any(environment.glob("lib*/python*/*-packages/pytest"))):
        return _PYTEST, ""
    if any("TestCase" in _text(tree, name) for name in python_tests):
        is_apart = all(name.startswith("tests/") for name in python_tests) and not tree.glob("tests/__init__.py")
        return f"{_UNITTEST} discover -s tests" if is_apart else _UNITTEST, ""
    if _has_test_script(tree):
        return "npm test", ""
    if re.search(r"(?m)^test\s*:(?!=)", _text(tree, "Makefile")):
        return "make test", ""
    if python_tests:
        return None, (
            "pytest is not in the project's environment; install it while online, or name a command with --test"
        )
    return None, "no tests were found; name a command with --test"


def _has_test_script(tree: FileTree) -> bool:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return _NO_NPM_TEST not in json.loads(_text(tree, "package.json"))["scripts"]["test"]
    return False


def _text(tree: FileTree, name: str) -> str:
    with suppress(OSError, ValueError):
        return "\n".join(tree.lines(name))
    return ""


def _verdict(command: str, done: CommandResult, seconds: float) -> tuple[Outcome, str]:
    if done.interruption == "timeout":
        return "failed", f"stopped after {seconds:.0f} s"
    if done.interruption == "cancelled":
        return "not_run", "you stopped them"
    if done.interruption:
        return "failed", f"stopped at the sandbox's limit on {done.interruption}"
    if done.exit_code in _CANNOT_START or done.stderr.text.endswith(": No module named pytest\n"):
        return "not_run", f"the command could not start: {done.stderr.text.strip()[-200:]}"
    if done.exit_code == _FOUND_NONE and re.search("pytest|unittest", command):
        return "not_run", "no tests were found"
    return ("failed", f"exit status {done.exit_code}") if done.exit_code else ("passed", "")
