"""The Write tool."""

import codecs
import threading

from edgekit.agent.tools.base import Arguments, Tool
from edgekit.agent.tools.display import CallDisplay
from edgekit.agent.tools.file_tracker import FileTracker
from edgekit.agent.tools.placeholders import check_no_placeholder
from edgekit.agent.tools.read import FILE_PATH
from edgekit.agent.tools.replacement import with_line_ends_of
from edgekit.agent.tools.results import FileSaved
from edgekit.agent.tools.tree import FileTree, is_utf8, split_lines
from edgekit.chat.tools import Parameter, ToolSchema
from edgekit.system.display import counted


class Write(Tool):
    schema = ToolSchema(
        "Write",
        "Create a file, or replace one that you have read.",
        (FILE_PATH, Parameter("content", "string", "The whole file.", required=True, verbatim=True)),
    )
    changes_files = True

    def __init__(self, tree: FileTree, tracker: FileTracker) -> None:
        self._tree, self._tracker = tree, tracker

    def run(self, arguments: Arguments, stop: threading.Event) -> FileSaved:
        given, content = arguments["file_path"], arguments["content"]
        path, data = self._tree.inside(given), content.encode()
        name, old = self._tree.relative(path), self._tree.load(given) if path.exists() else b""
        check_no_placeholder(content, old)
        if old:
            self._check_replaceable(name, old)
            data = with_line_ends_of(old, data)
        if old.startswith(codecs.BOM_UTF8) and not data.startswith(codecs.BOM_UTF8):  # Read does not show it
            data = codecs.BOM_UTF8 + data
        self._tree.save(path, data)
        self._tracker.note_write(name)
        return FileSaved(f"Wrote {name} ({len(data)} bytes).", self._tracker.syntax_warning(path, old, data))

    @staticmethod
    def display(name: str, arguments: Arguments) -> CallDisplay:
        return CallDisplay(name, arguments["file_path"], added=arguments["content"])

    def _check_replaceable(self, name: str, old: bytes) -> None:
        if not is_utf8(old):
            raise ValueError(f"{name} is not UTF-8, and Write would destroy some of it. Use Edit, with ASCII text.")
        if name not in self._tracker.seen:
            raise PermissionError(f"{name} exists and you have not read it. Read it first, or use Edit.")
        length = len(split_lines(old))
        if unseen := self._tracker.seen.first_unseen(name, length):
            raise PermissionError(
                f"Write replaces all {counted(length, 'line')} of {name}, and you have seen only a part. "
                f"Use Edit, or Read the rest first, from line {unseen}."
            )
