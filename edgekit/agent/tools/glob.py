"""The Glob tool."""

import threading

from edgekit.agent.tools.base import Arguments, Tool
from edgekit.agent.tools.display import CallDisplay
from edgekit.agent.tools.output import Render, listing
from edgekit.agent.tools.tree import FileTree
from edgekit.chat.tools import Parameter, ToolSchema

_DESCRIPTION = "List the files that match a pattern."
_PATTERN = Parameter("pattern", "string", "Such as **/*.py.", required=True)


class Glob(Tool):
    schema = ToolSchema("Glob", _DESCRIPTION, (_PATTERN, Parameter("path", "string", "Folder to search.")))
    folder_parameter, most_files = "path", 1000

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree

    def run(self, arguments: Arguments, stop: threading.Event) -> Render:
        names = self._tree.glob(arguments["pattern"], arguments.get(self.folder_parameter, "."))
        return listing(names, self.most_files, "files", "No files matched.")

    @staticmethod
    def display(name: str, arguments: Arguments) -> CallDisplay:
        return CallDisplay(name, arguments["pattern"])


class FastContextGlob(Glob):
    """With the parameter name that FastContext was trained on."""

    schema = ToolSchema(
        "Glob", _DESCRIPTION, (_PATTERN, Parameter("directory", "string", "Folder to search.", alias="path"))
    )
    folder_parameter, most_files = "directory", 100
