"""The Edit tool."""

import threading

from edgekit.agent.tools.base import Arguments, Tool
from edgekit.agent.tools.display import CallDisplay
from edgekit.agent.tools.file_tracker import FileTracker
from edgekit.agent.tools.placeholders import check_no_placeholder
from edgekit.agent.tools.read import FILE_PATH
from edgekit.agent.tools.replacement import Replacement, Span, find
from edgekit.agent.tools.results import FileSaved
from edgekit.agent.tools.suggestions import closest_lines
from edgekit.agent.tools.tree import LARGEST_FILE_BYTES, FileTree, is_utf8, split_lines
from edgekit.chat.tools import Parameter, ToolSchema
from edgekit.system.display import counted

_MOST_PLACES = 20


class Edit(Tool):
    schema = ToolSchema(
        "Edit",
        "Replace exact text in a file.",
        (
            FILE_PATH,
            Parameter(
                "old_string", "string", "Text that occurs once, without line numbers.", required=True, verbatim=True
            ),
            Parameter("new_string", "string", "Its replacement.", required=True, verbatim=True),
            Parameter("replace_all", "boolean", "Replace every occurrence."),
        ),
    )
    changes_files = True

    def __init__(self, tree: FileTree, tracker: FileTracker) -> None:
        self._tree, self._tracker = tree, tracker

    def run(self, arguments: Arguments, stop: threading.Event) -> FileSaved:
        given, old, new = arguments["file_path"], arguments["old_string"], arguments["new_string"]
        path, data = self._tree.inside(given), self._tree.load(given)
        name, replacement = self._tree.relative(path), Replacement(old, new)
        if not old or old == new:
            raise ValueError("old_string must be text from the file, and new_string must differ from it.")
        if not (old + new).isascii() and not is_utf8(data):
            raise ValueError(f"{name} is not UTF-8, so old_string and new_string may hold only ASCII characters.")
        is_repeat = self._tracker.was_applied(name, replacement, data)
        places = replacement.places_not_done(data) if is_repeat else replacement.places(data)
        if is_repeat and not places and (not new or find(new, data)):
            return FileSaved(f"This edit was already applied to {name}, so nothing changed. Go on to the next step.")
        if not places:
            raise ValueError(f"old_string is not in {given}.{_closest(data, old)}")
        if len(places) > 1 and not arguments.get("replace_all"):
            raise ValueError(
                f"old_string occurs {len(places)} times in {given}, at lines {_line_numbers(data, places)}. "
                "Include more of the text around it, or set replace_all."
            )
        check_no_placeholder(new, data)
        if len(data) + len(places) * (len(new) - len(old)) > LARGEST_FILE_BYTES:
            raise ValueError(f"That would make {given} larger than 10 MB.")
        edited = replacement.applied(data, places)
        self._tree.save(path, edited)
        self._tracker.note_edit(name, replacement, data)
        summary = f"Edited {name} ({counted(len(places), 'replacement')})."
        return FileSaved(summary, self._tracker.syntax_warning(path, data, edited))

    @staticmethod
    def display(name: str, arguments: Arguments) -> CallDisplay:
        return CallDisplay(name, arguments["file_path"], removed=arguments["old_string"], added=arguments["new_string"])


def _line_numbers(data: bytes, places: list[Span]) -> str:
    return ", ".join(str(data.count(b"\n", 0, start) + 1) for start, _ in places[:_MOST_PLACES])


def _closest(data: bytes, wanted: str) -> str:
    close = closest_lines(wanted, split_lines(data))
    return " The closest lines are:" + "".join(f"\n{number}. {line}" for number, line in close) if close else ""
