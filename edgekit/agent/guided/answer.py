"""Find the code blocks in a model's answer."""

import re

_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<fence>`{3,}|~{3,})(?P<info>[^`]*)")


def code_blocks(answer: str, *, closed_only: bool = False) -> list[str]:
    """As in CommonMark, but a fence may be indented as deeply as the list item that it is in."""
    blocks: list[str] = []
    opener: re.Match[str] | None = None
    lines: list[str] = []
    for line in answer.replace("\r\n", "\n").split("\n"):
        fence = _FENCE.fullmatch(line)
        if opener is None:
            opener, lines = fence, []
        elif fence and fence["fence"].startswith(opener["fence"]) and not fence["info"].strip():
            blocks.append("\n".join(lines))
            opener = None
        else:
            lines.append(line.removeprefix(opener["indent"]))
    return [*blocks, "\n".join(lines)] if opener and not closed_only else blocks


def fenced(code: str, language: str = "") -> str:
    """With a fence that the code cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", code))])
    return f"{fence}{language}\n{code}\n{fence}"
