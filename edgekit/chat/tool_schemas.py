"""Fit a tool's JSON schema, which may be anything, to what the parser and the grammar can take."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from edgekit.chat.tools import JsonType, Parameter, ToolSchema

_ALL_TYPES: tuple[JsonType, ...] = get_args(JsonType)
_DEEPEST = 12
_MOST_PARTS = 2000  # references can multiply a small schema without end
_NOISE = ("title", "$schema", "$id", "$defs", "definitions", "$comment", "$ref")
_HOLDS_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_TYPE_OF: dict[type, JsonType] = {str: "string", bool: "boolean", int: "integer", float: "number"}

Schema = dict[str, Any]


def from_client(name: str, description: str, schema: Mapping[str, Any]) -> ToolSchema:
    """The model sees the schema as it came. Raises `ValueError` if it is too large."""
    plain = inlined(schema)
    # A client checks its own schema, so what it requires stays required even if it may be null.
    parameters = [replace(one, required=one.name in required_names(plain)) for one in read_parameters(plain)]
    parameters.sort(key=lambda parameter: not parameter.required)
    return ToolSchema(name, description, tuple(parameters), schema=schema)


def inlined(schema: Mapping[str, Any]) -> Schema:
    return _Inliner(dict(schema)).plain(dict(schema))


def read_parameters(schema: Schema) -> list[Parameter]:
    """From an inlined schema. One that may be null counts as optional."""
    required = required_names(schema)
    properties = {key: {} for key in required} | schema.get("properties", {})
    return [_parameter(key, part, required=key in required) for key, part in properties.items()]


def required_names(schema: Schema) -> list[str]:
    return [key for key in _list(schema.get("required")) if isinstance(key, str)]


def _parameter(name: str, schema: Schema, *, required: bool) -> Parameter:
    nullable, schema = "null" in _types(schema), _without_null(schema)
    declared = _types(schema)
    first, *others = [kind for kind in _ALL_TYPES if kind in declared] or _ALL_TYPES
    return Parameter(
        name, first, "", required and not nullable, other_types=tuple(others), schema=schema, nullable=nullable
    )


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
