"""Judge a run of the project's tests, and say what is to blame if it fails."""

import re

from edgekit.agent import records
from edgekit.agent.events import Cause, Outcome
from edgekit.code import testlog
from edgekit.sandbox.base import CommandResult

_FOUND_NONE = 5  # pytest's and unittest's exit status
_CANNOT_START = (126, 127)  # bash's


def verdict(command: str, done: CommandResult, seconds: float) -> tuple[Outcome, str]:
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


def blame(before: records.TestedBefore | None, done: CommandResult) -> tuple[Cause | None, tuple[str, ...]]:
    """The cause of a failed run, with the tests that show it."""
    if not before or before.outcome == "not_run":
        return None, ()
    failing, passed = testlog.failing_tests(done.log), testlog.count_tests(done.log).passed
    new = tuple(name for name in failing if name not in before.failing)
    has_lost_passes = (passed or 0) < (before.passed or 0)
    breaks_loading = before.loads and testlog.fails_to_load(done.log)
    if before.outcome == "passed" or has_lost_passes or breaks_loading or done.interruption:
        return "patch", new
    if new:
        # A test that did not load, came after one that aborted, or was past the end of the list may have failed unseen.
        all_ran = before.passed or all(map(testlog.is_test_name, before.failing)) or set(before.failing) < {*failing}
        were_all_seen = before.loads and all_ran and len(before.failing) < testlog.MAX_FAILURES
        return ("patch", new) if were_all_seen else (None, ())
    own = tuple(name for name in failing if name not in before.sandbox_only)
    return ("sandbox", failing) if failing and not own else ("before", own)
