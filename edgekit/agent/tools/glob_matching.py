"""Match names against a glob pattern. It touches no file: `Path.glob` would follow links and `..` out of the copy."""

from collections.abc import Iterable
from time import monotonic

import regex
from wcmatch import glob
from wcmatch._wcparse import PatternLimitException

_FLAGS = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
_TIMEOUT_SECONDS = 20


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Brackets and braces also stand for themselves, as they do in `pages/[id].js`."""
    readings = [pattern, pattern.replace("[", r"\["), glob.escape(pattern, unix=True)]
    try:
        expressions, _ = glob.translate(readings, flags=_FLAGS)
        match = regex.compile("|".join(expressions)).match  # not `re`, which has no time limit
    except (PatternLimitException, RecursionError, regex.error):
        raise ValueError("The pattern is too complex. Use a simpler one.") from None
    deadline = monotonic() + _TIMEOUT_SECONDS
    return [name for name in names if match(name, timeout=max(deadline - monotonic(), 1e-9))]
