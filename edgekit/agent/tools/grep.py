"""The Grep tool, with the flags that FastContext was trained on."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import PurePosixPath
from time import monotonic

import regex

from edgekit.agent.tools.base import Arguments, Tool
from edgekit.agent.tools.display import CallDisplay
from edgekit.agent.tools.output import Render, listing
from edgekit.agent.tools.tree import FileTree
from edgekit.chat.tools import Parameter, ToolSchema

_MOST_LINES = 100
_MOST_FOUND = 10_000
_LONGEST_LINE = 300
_TIMEOUT_SECONDS = 20
_MODES = ("content", "files_with_matches", "count")
# ripgrep's types that are more than one suffix of the same name.
_SUFFIXES = {
    "c": "c h",
    "cpp": "cpp cc cxx hpp hh hxx h inl",
    "csharp": "cs",
    "css": "css scss",
    "elixir": "ex exs",
    "haskell": "hs lhs",
    "html": "html htm",
    "js": "js jsx mjs cjs vue",
    "kotlin": "kt kts",
    "md": "md markdown mdx",
    "perl": "pl pm t",
    "py": "py pyi",
    "ruby": "rb rake gemspec",
    "rust": "rs",
    "sh": "sh bash zsh",
    "ts": "ts tsx mts cts",
    "yaml": "yaml yml",
}
_TYPE_ALIASES = {"python": "py", "javascript": "js", "typescript": "ts", "markdown": "md", "golang": "go", "c++": "cpp"}


class Grep(Tool):
    schema = ToolSchema(
        "Grep",
        "Search files for a regular expression.",
        (
            Parameter("pattern", "string", "Matched against each line.", required=True),
            Parameter("path", "string", "File or folder to search."),
            Parameter("glob", "string", "Such as *.py."),
            Parameter("output_mode", "string", "content (the default), files_with_matches or count."),
            Parameter("-A", "integer", "Lines after."),
            Parameter("-B", "integer", "Lines before."),
            Parameter("-C", "integer", "Lines around."),
            Parameter("-i", "boolean", "Ignore case."),
            Parameter("head_limit", "integer", "Most lines to show."),
        ),
        unlisted=(
            Parameter("-n", "boolean", "Show line numbers, as is always done: a citation needs them."),
            Parameter("type", "string", "A language, by ripgrep's name for it."),
            Parameter("multiline", "boolean", "Let a match span lines, and a dot match a line end."),
        ),
    )

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree

    @staticmethod
    def display(name: str, arguments: Arguments) -> CallDisplay:
        return CallDisplay(name, arguments["pattern"])

    def run(self, arguments: Arguments, stop: threading.Event) -> Render:
        output_mode, multiline = arguments.get("output_mode", "content"), arguments.get("multiline", False)
        if output_mode not in _MODES:
            raise ValueError(f"output_mode must be one of {', '.join(_MODES)}.")
        options = regex.IGNORECASE if arguments.get("-i") else 0
        if multiline:
            options |= regex.MULTILINE | regex.DOTALL
        try:  # not `re`, which has no time limit
            expression = regex.compile(arguments["pattern"], options)
        except (regex.error, RecursionError) as error:
            raise ValueError(f"The pattern is not a regular expression: {error}.") from None
        before, after = (min(max(arguments.get(side, arguments.get("-C", 0)), 0), _MOST_LINES) for side in ("-B", "-A"))
        found: list[str] = []
        deadline = monotonic() + _TIMEOUT_SECONDS
        for name, lines in self._texts(
            arguments.get("path", "."), arguments.get("glob", "*"), arguments.get("type", "")
        ):
            if stop.is_set() or len(found) > _MOST_FOUND:
                break
            if multiline:
                hits = _spanned_lines(expression, lines, deadline)
            else:
                hits = [at for at, line in enumerate(lines) if expression.search(line, timeout=_left(deadline))]
            if output_mode == "content":
                found += _excerpts(name, lines, hits, before, after)
            elif hits:
                found.append(f"{name}:{len(hits)}" if output_mode == "count" else name)
        head_limit = arguments.get("head_limit", 0)
        most = min(head_limit, _MOST_LINES) if head_limit > 0 else _MOST_LINES
        return listing(found, most, "lines", "No matches.")

    def _texts(self, path: str, glob: str, file_type: str) -> Iterator[tuple[str, list[str]]]:
        tree = self._tree
        if not tree.inside(path).is_dir():
            yield tree.name_of(path), tree.lines(path)
            return
        if len(PurePosixPath(glob).parts) <= 1:
            glob = f"**/{glob or '*'}"
        names = tree.glob(glob, path)
        if file_type:
            suffixes = _suffixes(file_type)
            names = [name for name in names if name.lower().endswith(suffixes)]
        for name in names:
            with suppress(OSError, ValueError):  # binary, huge, or a link that leads outside
                yield name, tree.lines(name)


class BriefGrep(Grep):
    """For the main agent, whose context is precious: it is told of three parameters, and may use them all."""

    schema = replace(
        Grep.schema,
        parameters=Grep.schema.parameters[:3],
        unlisted=(*Grep.schema.parameters[3:], *Grep.schema.unlisted),
    )


def _suffixes(file_type: str) -> tuple[str, ...]:
    name = file_type.lower().lstrip("*.")
    name = _TYPE_ALIASES.get(name, name)
    return tuple(f".{suffix}" for suffix in _SUFFIXES.get(name, name).split())


def _spanned_lines(expression: regex.Pattern[str], lines: list[str], deadline: float) -> list[int]:
    """Every line that a match touches."""
    starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
    hits: set[int] = set()
    for match in expression.finditer("".join(f"{line}\n" for line in lines), timeout=_left(deadline)):
        first = bisect_right(starts, match.start()) - 1
        last = bisect_right(starts, max(match.start(), match.end() - 1)) - 1
        hits.update(range(first, min(last + 1, len(lines))))
    return sorted(hits)


def _left(deadline: float) -> float:
    return max(deadline - monotonic(), 1e-9)


def _excerpts(name: str, lines: list[str], hits: list[int], before: int, after: int) -> list[str]:
    """In grep's form: a colon marks a match, and a dash a line beside one."""
    marks = {
        near: "-" for at in hits[:_MOST_FOUND] for near in range(max(0, at - before), min(len(lines), at + after + 1))
    }
    marks |= dict.fromkeys(hits[:_MOST_FOUND], ":")
    return [f"{name}{mark}{at + 1}{mark}{lines[at][:_LONGEST_LINE]}" for at, mark in sorted(marks.items())]
