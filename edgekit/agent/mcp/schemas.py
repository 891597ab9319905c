"""Fit a server's JSON schema, which may be anything, to what the parser and the grammar can take."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from edgekit.chat.tools import JsonType, Parameter, ToolSchema
from edgekit.system.display import one_line

_ALL_TYPES: tuple[JsonType, ...] = get_args(JsonType)
_PARAMETER_NAME = re.compile(r"[\w.$@-]{1,64}", re.ASCII)
_MOST_PARAMETERS = 64
_DEEPEST = 12
_MOST_PARTS = 2000  # references can multiply a small schema without end
_NOISE = ("title", "$schema", "$id", "$defs", "definitions", "$comment", "$ref")
_HOLDS_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_TYPE_OF: dict[type, JsonType] = {str: "string", bool: "boolean", int: "integer", float: "number"}

Schema = dict[str, Any]


@dataclass(frozen=True)
class McpToolSchema:
    """A server's tool, as the model is offered it."""

    tool: ToolSchema
    own_name: str
    nulls: tuple[str, ...]  # required, but may be null, which a model says by leaving them out


def served(server: str, listed: Mapping[str, Any]) -> McpToolSchema:
    """Raises `ValueError`, with the reason, for a tool that no model could call."""
    schema = _Inliner(listed["inputSchema"]).plain(listed["inputSchema"])
    properties, required = schema.get("properties", {}), _list(schema.get("required"))
    if not properties and {"anyOf", "oneOf", "allOf"} & schema.keys():
        raise ValueError("its schema does not list its parameters")
    if len(properties) > _MOST_PARAMETERS:
        raise ValueError(f"it has more than {_MOST_PARAMETERS} parameters")
    properties = {key: {} for key in required if isinstance(key, str)} | properties
    parameters, nulls = [], []
    for key, part in properties.items():
        if not _PARAMETER_NAME.fullmatch(key):
            raise ValueError(f"a call could not spell its parameter {key!r:.80}")
        nullable = "null" in _types(part)
        if nullable and key in required:
            nulls.append(key)
        parameters.append(_parameter(key, _without_null(part), required=key in required and not nullable))
    parameters.sort(key=lambda parameter: not parameter.required)
    # edgekit's own tools have no underscore, so none can be displaced.
    name = f"{server}_{re.sub(r'[^A-Za-z0-9_-]', '_', listed['name'])[:64]}"
    # Strict, since what a server does may not be undone, and an ignored argument could be a misspelt `dry_run`.
    tool = ToolSchema(name, one_line(listed["description"] or ""), tuple(parameters), strict=True)
    return McpToolSchema(tool, listed["name"], tuple(nulls))


def _parameter(name: str, schema: Schema, *, required: bool) -> Parameter:
    declared = _types(schema)
    first, *others = [kind for kind in _ALL_TYPES if kind in declared] or _ALL_TYPES
    return Parameter(name, first, "", required, other_types=tuple(others), schema=schema)


def _types(schema: Schema) -> list[Any]:
    if "type" in schema:
        return _list(schema["type"]) or [schema["type"]]
    if choices := _list(schema.get("anyOf") or schema.get("oneOf")):
        return [kind for choice in choices for kind in _types(choice if isinstance(choice, dict) else {})]
    values = [schema["const"]] if "const" in schema else _list(schema.get("enum"))
    return [_TYPE_OF[type(value)] for value in values if type(value) in _TYPE_OF] or list(_ALL_TYPES)


def _without_null(schema: Schema) -> Schema:
    """Python's `X | None = None` is just an optional X, in a third of the tokens."""
    rest = {key: value for key, value in schema.items() if (key, value) != ("default", None)}
    choices = [choice for choice in _list(rest.get("anyOf")) if choice != {"type": "null"}]
    if len(choices) == 1 and isinstance(choices[0], dict):
        del rest["anyOf"]
        return choices[0] | rest
    return rest


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class _Inliner:
    """Puts each local reference's target in its place, and drops what tells a model nothing."""

    def __init__(self, root: Schema) -> None:
        self._root, self._parts = root, 0

    def plain(self, schema: Any, within: tuple[Any, ...] = ()) -> Schema:
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise ValueError("its schema is too large")
        if not isinstance(schema, dict) or len(within) > _DEEPEST:
            return {}
        reference = schema.get("$ref")
        deeper = (*within, reference)
        result = self.plain(self._target(reference), deeper) if reference and reference not in within else {}
        for key, value in schema.items():
            if key == "properties":
                parts = value.items() if isinstance(value, dict) else ()
                result[key] = {name: self.plain(part, deeper) for name, part in parts}
            elif key in _HOLDS_SCHEMAS and isinstance(value, list):
                result[key] = [self.plain(part, deeper) for part in value]
            elif key in _HOLDS_SCHEMAS and isinstance(value, dict):
                result[key] = self.plain(value, deeper)
            elif key not in _NOISE:
                result[key] = value
        return result.pop("allOf")[0] | result if len(_list(result.get("allOf"))) == 1 else result

    def _target(self, reference: Any) -> Any:
        """One that leads out of the schema is never fetched."""
        start, *steps = str(reference).split("/")
        target: Any = self._root if start == "#" else None
        for step in steps:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return target
