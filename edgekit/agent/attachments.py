"""`@path` in a message attaches that file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from edgekit.agent.guided.answer import fenced
from edgekit.agent.tools.excerpt import failing_part
from edgekit.agent.tools.output import Render, truncate_middle
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.tools.tree import FileTree
from edgekit.system.display import file_name
from edgekit.system.errors import RefusedError, cause_of

# Code is matched first, so that a decorator in it is stepped over.
_CODE_OR_MENTION = re.compile(r"```.*?```|`[^`\n]*`|(?<![^\s(])@(?:\"([^\"\n]+)\"|((?:\\ |\S)+))", re.DOTALL)
_PUNCTUATION = ".,;:!?)'\""
_FILE_NAME = re.compile(r".*/.*\.\w{1,5}|.*\.(py|[cm]?[jt]sx?|[ch]|go|rs|md|txt|log|json|toml|ya?ml)", re.IGNORECASE)
MOST_FILES = 10


@dataclass(frozen=True)
class MessageWithFiles:
    text: str  # the message, without the @ before each file's name
    paths: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    texts: Mapping[str, str] = field(default_factory=dict)  # from outside the project, such as logs, by name

    def shown(self, toolbox: Toolbox, read: Callable[[str], Render]) -> str:
        """The files as `read` gives them and the texts, in the room that one turn's results have."""
        renders = [*map(read, self.paths), *self.excerpts()]
        texts: list[str] = []
        for at, render in enumerate(renders):
            texts.append(toolbox.budget(sum(map(toolbox.count, texts)), len(renders) - at).fit(render))
        return "\n\n".join(f"Attached: {text}" for text in texts)

    def excerpts(self) -> list[Render]:
        return [partial(_excerpt, name, text.strip("\n")) for name, text in self.texts.items()]


def _excerpt(name: str, text: str, limit: int) -> str:
    shortened = text if len(text) <= limit else failing_part(text, limit) or truncate_middle(text, limit)
    return f"{file_name(name)}\n{fenced(shortened)}"


def attach(message: str, tree: FileTree, texts: Mapping[str, str] | None = None) -> MessageWithFiles:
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
    if len(paths) > MOST_FILES:
        raise RefusedError(f"A message can have {MOST_FILES} files attached. Name the others without an @.")
    return MessageWithFiles(text, tuple(paths), tuple(warnings), texts or {})


def _is_file(name: str, tree: FileTree) -> bool:
    try:
        return tree.inside(name).is_file()
    except (OSError, ValueError):
        return False
