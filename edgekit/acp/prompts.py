"""Read an editor's prompt as a message with attachments."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from edgekit.model import textonly
from edgekit.system.errors import RefusedError


def read_prompt(blocks: Sequence[object], repository: Path) -> tuple[str, dict[str, str]]:
    """The message, and each embedded text by its name."""
    words: list[str] = []
    texts: dict[str, str] = {}
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock():
                name = _in_project(block.uri, repository)
                words.append(f' @"{name}" ' if name else f" {block.uri} ")
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                name = _in_project(resource.uri, repository) or resource.uri
                words.append(f" {name} ")
                texts[name] = "\n".join(filter(None, (texts.get(name), resource.text)))
            case schema.ImageContentBlock():
                raise textonly.refusal("The message holds an image", "Describe it in words instead.")
            case _:
                raise RefusedError("The message holds something that is not text. Leave that out.")
    return "".join(words).strip(), texts


def _in_project(uri: str, repository: Path) -> str | None:
    if not uri.startswith("file:"):
        return None
    path = Path(unquote(urlsplit(uri).path)).resolve()
    return str(path.relative_to(repository)) if path.is_relative_to(repository) else None
