"""Fit a tool's result into a share of the context, and say what was left out."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgekit.agent.tools.results import ResultData

Output = str | ResultData
Render = Callable[[int], Output]  # a result, in about this many characters at most

_MOST_CHARACTERS = 20_000
_LEAST_CHARACTERS = 200
USUAL_CHARACTERS_PER_TOKEN = 3.5
OMISSION = re.compile(r"\[\.\.\. [\d,]+ (?:more \w+|characters omitted)\b.*\.\.\.\]")
# Neither half of a line that was cut in two.
_WHOLE_LINE = re.compile(r"(?<!omitted \.\.\.\])\n(\d+)\. .*$(?!\n\[\.\.\. [\d,]+ characters omitted)", re.MULTILINE)


@dataclass(frozen=True)
class OutputBudget:
    tokens: int
    count: Callable[[str], int]

    def fit(self, result: Output | Render) -> str:
        return str(self.render(result))

    def render(self, result: Output | Render) -> Output:
        """Shorten a result until it fits. Tokens count, since digits or Chinese take three times as many as code."""
        limit = max(_LEAST_CHARACTERS, min(_MOST_CHARACTERS, int(self.tokens * USUAL_CHARACTERS_PER_TOKEN)))
        while True:
            output = result(limit) if callable(result) else _cut(result, limit)
            used = self.count(text := str(output))
            if used <= self.tokens or limit <= _LEAST_CHARACTERS:
                return output
            limit = max(_LEAST_CHARACTERS, int(0.95 * min(limit, len(text)) * self.tokens / used))


def _cut(output: Output, limit: int) -> Output:
    return output if len(str(output)) <= limit else truncate_middle(str(output), limit)


def truncate_middle(text: str, limit: int, already_omitted: int = 0) -> str:
    """Keep both ends: a command's first lines say what it is, and its last lines how it went."""
    if len(text) <= limit and not already_omitted:
        return text
    half = min(limit, len(text)) // 2
    omitted = len(text) - 2 * half + already_omitted
    return f"{text[:half]}\n[... {omitted:,} characters omitted ...]\n{text[len(text) - half :]}"


def whole_lines(output: str) -> list[int]:
    """The numbers of the lines that a result of Read shows in full."""
    return [int(number) for number in _WHOLE_LINE.findall(output)]


def listing(lines: Sequence[str], most: int, kind: str, if_empty: str) -> Render:
    def render(limit: int) -> str:
        shown = []
        for line in lines[:most]:
            if (limit := limit - len(line) - 1) < 0:
                break
            shown.append(line)
        if rest := len(lines) - len(shown):
            shown.append(f"[... {rest:,} more {kind}; use a narrower pattern ...]")
        return "\n".join(shown) or if_empty

    return render
