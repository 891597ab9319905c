"""The model reads the failing part of a long log."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.agent.tools.excerpt import failing_part
from edgekit.agent.tools.shell import report
from edgekit.code import testlog
from edgekit.sandbox.base import CommandResult, Output, ignore_output
from edgekit.sandbox.capture import OutputBuffer

FAILURES = {
    "unittest": "FAIL: test_a (m.T.test_a)\nTraceback (most recent call last):\n"
    + "  frame\n" * 80
    + "AssertionError: CAUSE",
    "pytest": "____ test_a ____\n\n>   assert f()\nE   assert CAUSE",
    "tap": "not ok 7 - test_a\n  ---\n  error: CAUSE\n  ...",
    "go": "--- FAIL: test_a (0.00s)\n    a_test.go:3: CAUSE",
    "cargo": "---- test_a stdout ----\nthread 'test_a' panicked at src/lib.rs:3:5:\nCAUSE",
    "maven": "[ERROR] test_a -- Time elapsed: 0.01 s <<< FAILURE!\nCAUSE",
    "mocha": "  1 failing\n\n  1) test_a:\n     CAUSE",
    "tape": "✖ 3 problems (0 errors)\nnot ok 7 test_a\n  ---\n    expected: CAUSE\n  ...",
    "its own": "FAILED: test_a\nCAUSE\nFAILED: 1",
    "gcc": "a.c:3:5: error: CAUSE",
}


def noise(count):
    return "".join(f"test_error_{n} ... ok\nERROR retrying request {n}\n" for n in range(count))


def captured(log, chunk):
    buffer, data = OutputBuffer(ignore_output), log.encode()
    for start in range(0, len(data), chunk):
        buffer.add(data[start : start + chunk])
    return buffer.output()


@pytest.mark.parametrize("runner", FAILURES)
@pytest.mark.parametrize(("lines", "chunk"), [(200, 65_536), (5000, 65_536), (1500, 7)])
def test_a_failure_in_the_middle_is_shown_with_the_summary(runner, lines, chunk):
    output = captured(f"{noise(lines)}{FAILURES[runner]}\n{noise(lines)}THE END\n", chunk)
    shown = report(CommandResult(1, output, Output("", 0), None), 60)(2000).stdout
    assert ("CAUSE" in shown, shown.endswith("THE END"), len(shown) < 2100) == (True, True, True)
    assert runner == "gcc" or testlog.failing_tests(output.log) == ("test_a",)


def test_a_command_that_succeeds_keeps_its_two_ends():
    output = captured(f"THE START\n{noise(200)}{FAILURES['go']}\n{noise(200)}THE END", 4096)
    shown = report(CommandResult(0, output, Output("", 0), None), 60)(2000).stdout
    assert (shown[:9], "CAUSE" in shown, shown[-7:]) == ("THE START", False, "THE END")


@given(st.lists(st.sampled_from([*FAILURES.values(), noise(9), "", "x" * 5000]), max_size=30), st.integers(200, 5000))
def test_an_excerpt_fits_and_keeps_the_order_of_the_log(parts, limit):
    log = "\n".join(parts)
    excerpt, rest = failing_part(log, limit) or "", iter(log.split("\n"))
    assert len(excerpt) <= limit + 64
    assert all(line in rest for line in excerpt.split("\n") if line and not line.startswith(("[... ", "xxx")))


@pytest.mark.parametrize(
    ("output", "counts"),
    [
        ("ERROR: t (unittest.loader._FailedTest.t)\nRan 1 test in 0s\nFAILED (errors=1)", (None, None)),
        ("!! Interrupted: 1 error during collection !!\n1 error in 0.1s", (None, None)),
        ("Ran 5 tests in 0s\nFAILED (failures=1, expected failures=2)", (4, 1)),
        ("E   assert '9 passed' == ''\nFAILED t.py::a - 9 passed\n1 failed, 2 passed in 0.1s", (2, 1)),
        ("# pass 2\r\n# fail 1\r\n", (2, 1)),
        (
            "Tests run: 2, Failures: 1, Errors: 0, Skipped: 0, Time\nTests run: 5, Failures: 1, Errors: 1, Skipped: 0",
            (3, 2),
        ),
        ("67% tests passed, 1 tests failed out of 3", (2, 1)),
    ],
)
def test_counts_come_from_the_runners_own_summary(output, counts):
    assert testlog.count_tests(output) == testlog.TestCounts(*counts)
