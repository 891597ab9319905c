"""Parse a test run's output: how many tests passed, and what the failures say."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, takewhile

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_HEADING = re.compile(
    r"^(?:(?:FAIL|ERROR): (?P<unittest>\w+) \(.*"
    r"|_{3,} (?P<pytest>\S.*?) _{3,}"
    r"|[ \t]*not ok \d+ (?:- )?(?P<tap>.*)"
    r"|✖ (?!failing tests|\d+ problems?\b)(?P<node>.*?)(?: \([\d.]+m?s\))?"
    r"|[ \t]*● (?P<jest>.*)"
    r"|[ \t]*FAIL +\S+ > (?P<vitest>.*)"
    r"|[ \t]*--- FAIL: (?P<go>\S+).*"
    r"|---- (?P<cargo>\S+) stdout ----)$",
    re.MULTILINE,
)
_SECTION_END = re.compile(
    r"^(?:Ran \d+ tests? in|=+ \w|[ \t]*\.\.\.$|failures:$|stack backtrace:$|Test Suites:|\u2139 tests)", re.MULTILINE
)
_LOCATION = re.compile(
    r'File "(?P<quoted>[^"\n]+)", line (?P<line>\d+)'
    r"|(?<![^\s('\"\[])(?P<path>[^\s()'\"\[]{1,300}\.[A-Za-z]{1,4}):(?P<row>\d+)"
)
_TEST_START = re.compile(r"^[ \t]*(?:location: |test at ).*$", re.MULTILINE)  # not where the test failed
# Stack frames, rules, carets, and the runners' own bookkeeping.
_NOISE = re.compile(
    r"^[\W_]*$|Traceback \(most recent|^\s*at .*(:\d+|<anonymous>|native)|^\s*[\w.<> ]+ \(\S+:\d+:\d+\)$"
    r"|^\s*(async )?\S+:\d+:\d+$|^\s*test at |^> \S+@|^> node |^(g?make|npm )|^(cc|gcc|clang) |^\./\S+$"
    r"|^\s*(duration_ms|type|location|failureType|code|name|operator|stack|generatedMessage|diff): "
    r"|^\s*error: \|-|RUST_BACKTRACE|^\s*\+ actual - expected"
)
_ERROR_WORD = re.compile(r"error|fail|assert|expect|panic|abort|\bfault", re.IGNORECASE)
_COMPILE_ERROR = re.compile(r"^\S+:\d+:\d+: (fatal )?error|^\S+\.go:\d+:\d+: |^error\[E\d+\]", re.MULTILINE)
_WARNING = re.compile(r"^\S+(: In function|:\d+:\d+: (warning|note):).*\n|^ *\d* \|.*\n", re.MULTILINE)
_FAILED_CHECK = re.compile(r"^.{0,300}\.\w{1,4}:\d+:(?!\d).*(fail|expect|assert).*$", re.MULTILINE | re.IGNORECASE)
_NODE_DIFF = re.compile(r"\+ actual - expected.*\n[ \t]*\n((?:[ \t]*\S.*\n){1,60}?)(?=[ \t]*(?:\n|code: |at |\Z))")
_QUOTED = re.compile(r"^(?:E  |>  |(?:FAILED|ERROR) \S+::).*", re.MULTILINE)  # pytest's lines with a test's own words
_MAVEN_TOTAL = re.compile(r"Tests run: (\d{1,9}), Failures: (\d{1,9}), Errors: (\d{1,9}), Skipped: \d+$", re.MULTILINE)
_CTEST_TOTAL = re.compile(r"tests passed, (\d{1,9}) tests? failed out of (\d{1,9})")
# For runners that `_HEADING` does not know: Maven, Gradle, CTest, Mocha, Automake and a project's own.
_FAILED_NAME = re.compile(
    r"^(?:\[ERROR\] )?([\w.$]+)(?:\([\w.$]*\))?(?: --)? +Time elapsed.*<<< (?:FAILURE|ERROR)"
    r"|^(\S+ > .{1,200}) FAILED$"
    r"|^[ \t]+\d+ - (.{1,200}) \((?:Failed|SEGFAULT|Timeout|Subprocess aborted)\)"
    r"|^  \d+\) (.{1,200}(?:\n {5,}+.{1,200}){0,5}?):$"
    r"|^FAIL(?:ED)?: (?!\d+$)(\S.{0,200})$",
    re.MULTILINE,
)
_UNBUILT_PACKAGE = re.compile(r"^FAIL\t(\S+ \[(?:build|setup) failed\])", re.MULTILINE)
_LOAD_ERROR = re.compile(
    r"unittest\.loader\._FailedTest|errors? during collection|^SyntaxError: |COMPILATION ERROR|Compilation failed"
    r"|could not compile|undefined reference to|Test suite failed to run|Failed Suites",
    re.MULTILINE,
)
_NO_MESSAGE = "(a failure with no message)"
_UNNAMED = "“"  # starts the name of a failure that is known only by its message
_VARYING = re.compile(r"(?<=\w):\d+|0x[0-9a-f]+|[\d.]+ ?m?s\b")  # line numbers, addresses and times
_MAX_NAME_LENGTH = 100
_MAX_LINES = 12
_MAX_LINE_LENGTH = 200
MAX_FAILURES = 50

Resolve = Callable[[str], str | None]  # maps a printed path to the project's path for that file


@dataclass(frozen=True)
class Frame:
    path: str
    line: int


@dataclass(frozen=True)
class TestFailure:
    test: str  # its name; empty where the runner is not known
    message: str
    frames: tuple[Frame, ...]  # in the project's files, the innermost last


@dataclass(frozen=True)
class TestCounts:
    passed: int | None = None
    failed: int | None = None

    @property
    def rank(self) -> tuple[int, int]:
        """A sort key; higher is better. A run with no counts, such as one that did not compile, is the lowest."""
        return -1 if self.passed is None else self.passed, -(self.failed or 2**31)


def count_tests(output: str) -> TestCounts:
    output = _QUOTED.sub("", _plain(output))

    def numbers(pattern: str) -> list[int]:
        return [int(number) for number in re.findall(pattern, output, re.MULTILINE)]

    if ran := numbers(r"^Ran (\d{1,9}) tests? in"):
        failed = sum(numbers(r"(?<!expected )\b(?:failures|errors)=(\d{1,9})"))
        has_none_loaded = ran[-1] <= failed and "unittest.loader._FailedTest" in output
        return TestCounts() if has_none_loaded else TestCounts(max(0, ran[-1] - failed), failed)
    if re.search(r"Interrupted: \d+ errors? during collection", output):
        return TestCounts()
    if totals := _MAVEN_TOTAL.findall(output) or [(run, bad, 0) for bad, run in _CTEST_TOTAL.findall(output)]:
        failed = sum(int(bad) + int(errors) for _, bad, errors in totals)
        return TestCounts(sum(int(run) for run, _, _ in totals) - failed, failed)
    passes = numbers(r"^\S pass +(\d{1,9})$") or numbers(r"\b(\d{1,9}) pass(?:ed|ing)\b")
    failures = numbers(r"^\S fail +(\d{1,9})$") or numbers(r"\b(\d{1,9}) (?:fail(?:ed|ing|ures?)|errors? in)\b")
    if passes or failures:
        return TestCounts(sum(passes), sum(failures))
    marked = len(
        re.findall(r"^[ \t]*(?:--- FAIL|not ok\b|FAIL(?:ED)?[: ])|:\d+: .{0,300}\bexpected\b", output, re.MULTILINE)
    )
    return TestCounts(None, None if _COMPILE_ERROR.search(output) else marked or None)


def failures(output: str, resolve: Resolve) -> list[TestFailure]:
    """The failures in the output. Output in an unknown format counts as one failure."""
    output = _plain(output)
    headings, found = list(_HEADING.finditer(output))[:MAX_FAILURES], list[TestFailure]()
    for heading, following in zip(headings, [*headings[1:], None], strict=False):
        section = _SECTION_END.split(output[heading.end() : following.start() if following else None])[0]
        runner = heading.lastgroup or ""
        failure = _failure(heading[runner], section, runner, resolve)
        if failure.message and "subtestsFailed" not in section:
            # Node's spec reporter prints each failure twice.
            found = [*(one for one in found if runner != "node" or one.test != failure.test), failure]
    if not (found or "Traceback" in output or _COMPILE_ERROR.search(output)):
        output = _WARNING.sub("", output)
        checks = [_failure("", line[0], "", resolve) for line in islice(_FAILED_CHECK.finditer(output), MAX_FAILURES)]
        if any(check.frames for check in checks):
            return checks
    whole = _failure("", output, "", resolve)
    # Node reports a file that could not load as a failed test, and prints the cause apart from it.
    return found if any(failure.frames for failure in found) or (found and not whole.frames) else [whole, *found]


def failing_tests(output: str) -> tuple[str, ...]:
    """Names for the failures, which stay the same from run to run."""
    found = failures(output, str)
    listed = (" ".join("".join(groups).split()) for groups in _FAILED_NAME.findall(_plain(output)))
    names = [one.test for one in found if one.test] or list(listed) or list(map(name_of, found))
    return tuple(dict.fromkeys([*_UNBUILT_PACKAGE.findall(output), *names]))[:MAX_FAILURES]


def fails_to_load(output: str) -> bool:
    """Whether some of the code did not compile or import, so that its tests did not run."""
    output = _plain(output)
    return any(pattern.search(output) for pattern in (_LOAD_ERROR, _COMPILE_ERROR, _UNBUILT_PACKAGE))


def name_of(failure: TestFailure) -> str:
    first_line = failure.message.partition("\n")[0]
    if not (failure.test or _ERROR_WORD.search(first_line)):
        return _NO_MESSAGE
    return failure.test or f"{_UNNAMED}{_VARYING.sub('', first_line)[:_MAX_NAME_LENGTH]}”"


def is_test_name(name: str) -> bool:
    return not name.startswith((_UNNAMED, _NO_MESSAGE))


def _plain(output: str) -> str:
    return _COLOUR.sub("", output).replace("\r\n", "\n")


def _failure(test: str, section: str, runner: str, resolve: Resolve) -> TestFailure:
    section = _TEST_START.sub("", section)
    frames = []
    for found in _LOCATION.finditer(section):
        if path := resolve(found["quoted"] or found["path"]):
            frames.append(Frame(path, int((found["line"] or found["row"])[:9])))
    is_python = runner in ("unittest", "pytest") or "Traceback (most recent" in section
    return TestFailure(test, _message(section, runner), tuple(frames if is_python else reversed(frames)))


def _message(section: str, runner: str) -> str:
    lines = section.split("\n")
    if diff := _NODE_DIFF.search(f"{section}\n"):
        rows = [row.strip() for row in diff[1].splitlines()]
        actual = " ".join(row.removeprefix("+").strip() for row in rows if row[0] != "-")
        expected = " ".join(row.removeprefix("-").strip() for row in rows if row[0] != "+")
        return f"Expected {expected[:_MAX_LINE_LENGTH]}, but got {actual[:_MAX_LINE_LENGTH]}"
    if runner == "pytest":
        lines = [line[1:].strip() for line in lines if line.startswith("E ")] or lines
    elif starts := [at for at, line in enumerate(lines) if line.lstrip().startswith('File "')]:
        after = lines[starts[-1] + 1 :]
        lines = next((after[at:] for at, line in enumerate(after) if line[:1].strip()), after)
        lines = list(takewhile(lambda line: line and line[:2] not in ("- ", "+ "), lines))  # unittest adds a diff
    lines = [line.strip()[:_MAX_LINE_LENGTH] for line in lines if not _NOISE.search(line[: 2 * _MAX_LINE_LENGTH])]
    first = next((at for at, line in enumerate(lines) if _ERROR_WORD.search(line)), None) if not runner else 0
    return "\n".join(lines[-_MAX_LINES:] if first is None else lines[first : first + _MAX_LINES])
