"""The Read tool."""

import threading
from collections.abc import Sequence

from edgekit.agent.tools.base import Arguments, Tool
from edgekit.agent.tools.display import CallDisplay
from edgekit.agent.tools.file_tracker import FileTracker
from edgekit.agent.tools.output import Render, truncate_middle
from edgekit.agent.tools.results import FileLines
from edgekit.agent.tools.tree import FileTree, is_utf8, split_lines
from edgekit.chat.tools import Parameter, ToolSchema
from edgekit.system.display import counted

FILE_PATH = Parameter("file_path", "string", "Path from the repository root.", required=True, alias="path")
_DESCRIPTION = "Show a text file with line numbers."
_LINE_RANGE = (
    Parameter("offset", "integer", "First line, counting from 1."),
    Parameter("limit", "integer", "How many lines."),
)
_NOT_UTF8 = "[This file is not UTF-8, so some characters show as \ufffd. Edit can change only its ASCII text.]"


class Read(Tool):
    schema = ToolSchema("Read", _DESCRIPTION, (FILE_PATH, *_LINE_RANGE))

    def __init__(self, tree: FileTree, tracker: FileTracker) -> None:
        self._tree, self._tracker = tree, tracker

    def run(self, arguments: Arguments, stop: threading.Event) -> Render:
        name, data = self._tree.name_of(arguments["file_path"]), self._tree.load(arguments["file_path"])
        lines, notes = split_lines(data), () if is_utf8(data) else (_NOT_UTF8,)
        return self._tracker.seen.watch(name, len(lines), _numbered(name, lines, arguments, ". ", notes))

    def whole_file(self, path: str) -> Render:
        return self.run({"file_path": path}, threading.Event())

    @staticmethod
    def display(name: str, arguments: Arguments) -> CallDisplay:
        return CallDisplay(name, arguments.get("file_path") or arguments.get("path", ""))


class FastContextRead(Tool):
    """With the parameter names and the layout that FastContext was trained on."""

    schema = ToolSchema(
        "Read", _DESCRIPTION, (Parameter("path", "string", "The file.", required=True, alias="file_path"), *_LINE_RANGE)
    )

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree

    def run(self, arguments: Arguments, stop: threading.Event) -> Render:
        return _numbered(self._tree.name_of(arguments["path"]), self._tree.lines(arguments["path"]), arguments, "|")


def _numbered(
    name: str, lines: Sequence[str], arguments: Arguments, separator: str, notes: tuple[str, ...] = ()
) -> Render:
    first, count = max(arguments.get("offset", 1), 1), arguments.get("limit", 0)
    if first > max(len(lines), 1):
        raise ValueError(f"{name} has only {counted(len(lines), 'line')}.")
    last = min(len(lines), first + count - 1) if count > 0 else len(lines)

    def render(limit: int) -> FileLines:
        shown: list[str] = []
        room = limit
        for number in range(first, last + 1):
            line = truncate_middle(lines[number - 1], limit // 2)
            room -= len(f"{number}{separator}{line}\n")
            if room < 0:
                more = f"[... {last - number + 1:,} more lines; Read again with offset {number} ...]"
                return FileLines(name, first, tuple(shown), (more, *notes), separator)
            shown.append(line)
        return FileLines(name, first, tuple(shown), notes, separator)

    return render
