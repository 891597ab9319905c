"""A server's result as text, which is all that a model gets."""

import json
from collections.abc import Mapping
from typing import Any

_KINDS = {"image": "an image", "audio": "audio"}


def as_text(result: Mapping[str, Any]) -> tuple[str, bool]:
    """The text, and whether the call counts as failed."""
    texts, refused = [], []
    for block in result["content"]:
        holder = block.get("resource", block)
        if isinstance(text := holder.get("text"), str):
            texts.append(text)
        elif block["type"] == "resource_link":
            texts.append(f"{block['name']}: {block['uri']}")
        else:
            refused.append(_KINDS.get(str(holder.get("mimeType") or block["type"]).partition("/")[0], "binary data"))
    # Beside other content it is a second copy of that, which may be an image.
    if not result["content"] and result.get("structuredContent") is not None:
        texts.append(json.dumps(result["structuredContent"], ensure_ascii=False))
    failed = bool(result["isError"] or (refused and not texts))
    if refused:
        texts.append(
            f"The tool returned {' and '.join(dict.fromkeys(refused))}, which was refused: edgekit is text only."
        )
    return "\n".join(texts) or ("The tool failed." if failed else "The tool returned nothing."), failed
