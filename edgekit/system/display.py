"""Format sizes, counts and untrusted text for display."""

import re
from collections.abc import Sequence

MIB = 2**20
GIB = 2**30
_MOST_NAMED = 5

# Control characters drive the terminal, and direction overrides can disguise a line of a diff.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape every character that a terminal would act on instead of showing."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Collapse whitespace and escape, as for a table cell."""
    return printable(" ".join(text.split()))


def file_name(name: str) -> str:
    """Escape a file name, including line breaks, with which it could pass for two entries of a list."""
    return printable(name.replace("\r", r"\r").replace("\n", r"\n").replace("\t", r"\t"))


def file_size(size: float) -> str:
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def memory_size(size: float) -> str:
    return f"{size / MIB:,.0f} MiB"


def token_count(count: int) -> str:
    """Format a count of tokens, with K for 1,024 as in context sizes."""
    return f"{count / 1024:.{0 if count >= 10_240 or not count % 1024 else 1}f}K" if count >= 1024 else str(count)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 50:
        return f"{5 * max(1, round(seconds / 5))} seconds"
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else counted(max(1, round(seconds / 60)), "minute")


def some_names(names: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(file_name, names[:_MOST_NAMED])) + more
