"""`@path` in a message attaches that file."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from edgekit.agent.tools.output import Render
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.tools.tree import FileTree
from edgekit.system.errors import RefusedError, cause_of

# Code is matched first, so that a decorator in it is stepped over.
_CODE_OR_MENTION = re.compile(r"```.*?```|`[^`\n]*`|(?<![^\s(])@(?:\"([^\"\n]+)\"|((?:\\ |\S)+))", re.DOTALL)
_PUNCTUATION = ".,;:!?)'\""
_FILE_NAME = re.compile(r".*/.*\.\w{1,5}|.*\.(py|[cm]?[jt]sx?|[ch]|go|rs|md|txt|log|json|toml|ya?ml)", re.IGNORECASE)
_MOST_FILES = 10


@dataclass(frozen=True)
class MessageWithFiles:
    text: str  # the message, without the @ before each file's name
    paths: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def shown(self, toolbox: Toolbox, read: Callable[[str], Render]) -> str:
        """The files as `read` gives them, in the room that one turn's results have."""
        texts: list[str] = []
        for at, path in enumerate(self.paths):
            budget = toolbox.budget(sum(map(toolbox.count, texts)), len(self.paths) - at)
            texts.append(budget.fit(read(path)))
        return "\n\n".join(f"Attached: {text}" for text in texts)


def attach(message: str, tree: FileTree) -> MessageWithFiles:
    """Any other word after an @, such as a decorator or a package's scope, stays as it is."""
    paths: dict[str, None] = {}
    warnings: list[str] = []

    def take(found: re.Match[str]) -> str:
        if not (typed := found[1] or (found[2] or "").replace("\\ ", " ")):
            return found[0]
        name = typed if found[1] or _is_file(typed, tree) else re.sub(r"(:[\d-]+|'s)$", "", typed.rstrip(_PUNCTUATION))
        try:
            tree.lines(name)
        except IsADirectoryError:
            return typed if "/" in name else found[0]
        except (OSError, ValueError) as error:
            if isinstance(error, ValueError) or _FILE_NAME.fullmatch(name):
                warnings.append(f"@{name} is not attached. {cause_of(error)}")
            return found[0]
        paths[path := tree.name_of(name)] = None
        return path + typed.removeprefix(name)

    text = _CODE_OR_MENTION.sub(take, message)
    if len(paths) > _MOST_FILES:
        raise RefusedError(f"A message can have {_MOST_FILES} files attached. Name the others without an @.")
    return MessageWithFiles(text, tuple(paths), tuple(warnings))


def _is_file(name: str, tree: FileTree) -> bool:
    try:
        return tree.inside(name).is_file()
    except (OSError, ValueError):
        return False
