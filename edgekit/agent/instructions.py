"""The project's AGENTS.md, as part of the system prompt."""

from collections.abc import Callable
from pathlib import Path

from edgekit.agent.tools.output import OutputBudget
from edgekit.agent.tools.tree import FileTree, is_utf8, split_lines
from edgekit.system.errors import cause_of

_SHARE = 1 / 10  # of the context


def project_instructions(
    repository: Path, copy: FileTree, context: int, count: Callable[[str], int]
) -> tuple[str, str | None]:
    """Text to append to the prompt, and a warning for the user if not all of the file is in it."""
    names = sorted(path.name for path in repository.iterdir() if path.name.lower() == "agents.md")
    if not names:
        return "", None
    # The user's own file, which git may ignore. A link is followed in the copy, so that it cannot lead to a secret.
    tree = copy if (repository / names[0]).is_symlink() else FileTree(repository, repository)
    try:
        data = tree.load(names[0])
    except (OSError, ValueError) as error:
        return "", f"{names[0]} was not read: {cause_of(error)} Save it here as UTF-8 text."
    if not is_utf8(data):
        return "", f"{names[0]} was not read, because it is not UTF-8. Save it as UTF-8 text."
    text = "\n".join(split_lines(data)).strip()

    def start(limit: int) -> str:
        return text if len(text) <= limit else text[:limit].rpartition("\n")[0] or text[:limit]

    kept = OutputBudget(int(context * _SHARE), count).fit(start)
    section = f"\n\nThe project's instructions, from AGENTS.md:\n{kept}" if kept else ""
    if kept == text:
        return section, None
    return f"{section}\n(The file goes on. Read it if you need the rest.)", (
        f"Only the first {len(kept):,} of {names[0]}'s {len(text):,} characters fit its share of the context. "
        "The model is told to read the rest if it needs to."
    )
