"""The built-in tools, and the sets of them that models get."""

from edgekit.agent.tools.base import Tool
from edgekit.agent.tools.bash import Bash
from edgekit.agent.tools.checklist import Checklist
from edgekit.agent.tools.edit import Edit
from edgekit.agent.tools.explore import Explore
from edgekit.agent.tools.file_tracker import FileTracker
from edgekit.agent.tools.glob import FastContextGlob, Glob
from edgekit.agent.tools.grep import Grep
from edgekit.agent.tools.read import FastContextRead, Read
from edgekit.agent.tools.shell import Shell
from edgekit.agent.tools.tree import FileTree
from edgekit.agent.tools.write import Write

SYSTEM_PROMPT = (
    "You are a coding agent, working offline in the user's repository.\n"
    "Use the tools to read the code, make the change and run the tests. Paths start at the repository root.\n"
    "When the task is done, say briefly what you changed, without calling a tool."
)
_CLASSES: tuple[type[Tool], ...] = (Read, Write, Edit, Glob, Bash, Grep, Explore, Checklist)
BUILT_IN = {tool.schema.name: tool for tool in _CLASSES}


def leaf_tools(tree: FileTree, tracker: FileTracker, shell: Shell) -> list[Tool]:
    """The five of the Leaf protocol, in the order that FrogNano was trained on."""
    return [Read(tree, tracker), Write(tree, tracker), Edit(tree, tracker), Glob(tree), Bash(shell)]


def search_tools(tree: FileTree) -> list[Tool]:
    """The read-only three, as FastContext knows them."""
    return [FastContextRead(tree), FastContextGlob(tree), Grep(tree)]
