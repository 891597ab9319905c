"""Turn a server's listing of a tool into one that the model can be offered."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from edgekit.chat.tool_schemas import inlined, read_parameters, required_names
from edgekit.chat.tools import ToolSchema
from edgekit.system.display import one_line

_PARAMETER_NAME = re.compile(r"[\w.$@-]{1,64}", re.ASCII)
_MOST_PARAMETERS = 64


@dataclass(frozen=True)
class McpToolSchema:
    """A server's tool, as the model is offered it."""

    tool: ToolSchema
    own_name: str
    nulls: tuple[str, ...]  # required, but may be null, which a model says by leaving them out


def served(server: str, listed: Mapping[str, Any]) -> McpToolSchema:
    """Raises `ValueError`, with the reason, for a tool that no model could call."""
    schema = inlined(listed["inputSchema"])
    properties = schema.get("properties", {})
    if not properties and {"anyOf", "oneOf", "allOf"} & schema.keys():
        raise ValueError("its schema does not list its parameters")
    if len(properties) > _MOST_PARAMETERS:
        raise ValueError(f"it has more than {_MOST_PARAMETERS} parameters")
    parameters = sorted(read_parameters(schema), key=lambda parameter: not parameter.required)
    for parameter in parameters:
        if not _PARAMETER_NAME.fullmatch(parameter.name):
            raise ValueError(f"a call could not spell its parameter {parameter.name!r:.80}")
    nulls = [one.name for one in parameters if not one.required and one.name in required_names(schema)]
    # edgekit's own tools have no underscore, so none can be displaced.
    name = f"{server}_{re.sub(r'[^A-Za-z0-9_-]', '_', listed['name'])[:64]}"
    # Strict, since what a server does may not be undone, and an ignored argument could be a misspelt `dry_run`.
    tool = ToolSchema(name, one_line(listed["description"] or ""), tuple(parameters), strict=True)
    return McpToolSchema(tool, listed["name"], tuple(nulls))
