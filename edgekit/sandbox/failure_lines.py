"""Recognize the lines of a log where a failure begins."""

import re

# A test runner's heading for a failure, or a compiler's error.
HEADING = (
    r"^(?:FAIL(?:ED)?\b|ERROR: \w+ \(|_{3,} \S.* _{3,}\r?$|---- \S+ stdout|panic: |error(?:\[\w+\])?: |Traceback \(most"
    r"|[ \t]*(?:not ok\b|--- FAIL|FAIL |(?:✖|●|✗) |\d+ failing\b|\d+\) \S)"
    r"|.{0,300}?(?:\.\w{1,4}:\d+(?::\d+)?: ?(?:fatal error|error|FAIL|Failure)"
    r"|<<< (?:FAILURE|ERROR)|\*\*\*Failed| FAILED\r?$))"
)
# Anything else that may be one.
WORDS = (
    r"Error\b|ERROR\b|\berror\b|Exception\b|\b(?:FAIL|[Ff]ail)(?:ED|ed|URE|ure)?\b"
    r"|[Aa]ssertion|panicked|Segmentation fault"
)
_NUMBERS = re.compile(r"0x[0-9a-f]+|\d+")


def shape(line: str) -> str:
    """The same for lines that differ only in their numbers, as a repeated log message does."""
    return _NUMBERS.sub("0", line.strip()[:200])
