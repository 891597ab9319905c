"""Tool schemas, and the validation of calls against them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from edgekit.chat.messages import ToolCall

Fault = Literal["malformed", "truncated", "unknown_tool", "unknown_argument", "missing_argument", "bad_type", "empty"]
JsonType = Literal["string", "integer", "number", "boolean", "array", "object"]

_MAX_DEPTH = 32
_MAX_NAME_LENGTH = 80
_PYTHON_TYPES: dict[JsonType, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


class CallError(Exception):
    """A call that cannot run. The message is written for the model."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault
        self.is_format_error = fault not in ("truncated", "empty")  # a grammar can prevent these


@dataclass(frozen=True)
class Parameter:
    name: str
    type: JsonType
    description: str
    required: bool = False
    alias: str | None = None
    other_types: tuple[JsonType, ...] = ()
    schema: Mapping[str, Any] | None = None  # an MCP server's full JSON Schema for it
    verbatim: bool = False  # a file's text, which may hold anything, a call's own tags included
    nullable: bool = False

    @property
    def types(self) -> tuple[JsonType, ...]:
        return self.type, *self.other_types

    def as_schema(self) -> dict[str, Any]:
        return {"type": self.type, "description": self.description} if self.schema is None else dict(self.schema)


@dataclass(frozen=True)
class ToolSchema:
    name: str
    description: str
    parameters: tuple[Parameter, ...]
    unlisted: tuple[Parameter, ...] = ()  # accepted, as some models were trained on them, but not in the prompt
    strict: bool = False  # an unknown argument is refused, not ignored
    schema: Mapping[str, Any] | None = None  # of all the parameters, where the model is to see it as it came

    def parameter(self, name: str) -> Parameter | None:
        return next((p for p in (*self.parameters, *self.unlisted) if name in (p.name, p.alias)), None)

    def as_schema(self) -> dict[str, Any]:
        properties = {p.name: p.as_schema() for p in self.parameters}
        required = [p.name for p in self.parameters if p.required]
        parameters = self.schema or {"type": "object", "properties": properties, "required": required}
        return {
            "type": "function",
            "function": {"name": self.name, "description": self.description, "parameters": parameters},
        }


Tools = Mapping[str, ToolSchema]


def validate_call(tools: Tools, name: str, raw_arguments: Mapping[str, Any], *, unquoted: bool = False) -> ToolCall:
    """Validate a call, and convert its values to the schema's types. `unquoted` values were all written as text."""
    tool = tools.get(name)
    if tool is None:
        raise CallError("unknown_tool", f"There is no tool {_escaped(name)}. The tools are {', '.join(tools)}.")
    arguments, unknown = {}, []
    for key, value in raw_arguments.items():
        parameter = tool.parameter(key)
        if parameter is None:
            unknown.append(key)
        elif (typed := _convert(name, parameter, value, unquoted)) is not None:
            arguments[parameter.name] = typed
    missing = [p.name for p in tool.parameters if p.required and p.name not in arguments]
    if unknown and (missing or tool.strict):  # beside a missing argument, it is likely that one misspelt
        known = ", ".join(p.name for p in tool.parameters) or "none"
        message = f"{name} has no parameter {_escaped(unknown[0])}. Its parameters are {known}."
        if missing:
            message += f" It needs {' and '.join(missing)}."
        raise CallError("unknown_argument", message)
    if missing:
        raise CallError("missing_argument", f"{name} needs {' and '.join(missing)}.")
    return ToolCall(name, arguments)


def typed_arguments(tool: ToolSchema | None, raw: Mapping[str, Any], *, unquoted: bool) -> dict[str, Any] | None:
    """Convert the values that fit the schema, and leave the others. None if JSON cannot hold them."""
    arguments = dict(raw)
    for key, value in raw.items():
        if not (parameter := tool and tool.parameter(key)):
            continue
        is_null = parameter.nullable and unquoted and str(value).strip() in ("null", "None")
        with suppress(CallError):
            arguments[key] = None if is_null else _convert("", parameter, value, unquoted)
        if arguments[key] is None and not parameter.nullable:
            del arguments[key]
    return arguments if _is_json(arguments) else None


def _escaped(name: str) -> str:
    """Make a name from the model printable: it may hold line breaks, terminal escapes or lone surrogates."""
    return repr(name[:_MAX_NAME_LENGTH])[1:-1]


def _convert(tool: str, parameter: Parameter, value: Any, unquoted: bool) -> Any:
    """Convert a value to one of the parameter's types. None means that the model left the parameter out."""
    candidates, takes_text = [value], "string" in parameter.types
    if isinstance(value, str) and (not takes_text or (unquoted and parameter.other_types)):
        word = value.strip().lower()
        if not takes_text and word in ("", "none", "null"):
            return None
        with suppress(ValueError, RecursionError):
            candidates.insert(0, json.loads(word if word in ("true", "false") else value, strict=False))
    for candidate in candidates:
        typed = int(candidate) if isinstance(candidate, float) and candidate.is_integer() else candidate
        if value is None or (any(type(typed) in _PYTHON_TYPES[kind] for kind in parameter.types) and _is_json(typed)):
            return typed
    wanted = " or ".join(parameter.types)
    raise CallError("bad_type", f"{tool}'s {parameter.name} must be of type {wanted}, not {value!r:.80}.")


def _is_json(value: Any) -> bool:
    """Whether a value can be logged and sent as JSON. Python's parser also accepts NaN and very deep nesting."""
    try:
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return False
    level = [value]
    for _ in range(_MAX_DEPTH):
        items = (node.values() if isinstance(node, dict) else node for node in level if isinstance(node, dict | list))
        level = list(chain.from_iterable(items))
    return not level
