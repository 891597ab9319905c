"""The five tools of the Leaf protocol, which FrogNano was trained on, and the checking of calls to them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from edgekit.agent.events import ToolCall

Fault = Literal["malformed", "truncated", "unknown_tool", "unknown_argument", "missing_argument", "bad_type", "empty"]


class CallError(Exception):
    """A call that cannot run. The message is written for the model."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Literal["string", "integer", "boolean"]
    description: str
    required: bool = False
    alias: str | None = None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: tuple[Parameter, ...]

    def parameter(self, name: str) -> Parameter | None:
        return next((parameter for parameter in self.parameters if name in (parameter.name, parameter.alias)), None)

    def as_schema(self) -> dict[str, Any]:
        properties = {p.name: {"type": p.type, "description": p.description} for p in self.parameters}
        required = [p.name for p in self.parameters if p.required]
        parameters = {"type": "object", "properties": properties, "required": required}
        return {
            "type": "function",
            "function": {"name": self.name, "description": self.description, "parameters": parameters},
        }


_FILE_PATH = Parameter("file_path", "string", "Path from the repository root.", required=True, alias="path")
TOOLS = {
    tool.name: tool
    for tool in (
        Tool(
            "Read",
            "Show a text file with line numbers.",
            (
                _FILE_PATH,
                Parameter("offset", "integer", "First line, counting from 1."),
                Parameter("limit", "integer", "How many lines."),
            ),
        ),
        Tool(
            "Write",
            "Create a file, or replace one that you have read.",
            (_FILE_PATH, Parameter("content", "string", "The whole file.", required=True)),
        ),
        Tool(
            "Edit",
            "Replace exact text in a file.",
            (
                _FILE_PATH,
                Parameter("old_string", "string", "Text that occurs once, without line numbers.", required=True),
                Parameter("new_string", "string", "Its replacement.", required=True),
                Parameter("replace_all", "boolean", "Replace every occurrence."),
            ),
        ),
        Tool(
            "Glob",
            "List the files that match a pattern.",
            (
                Parameter("pattern", "string", "Such as **/*.py.", required=True),
                Parameter("path", "string", "Folder to search."),
            ),
        ),
        Tool(
            "Bash",
            "Run a command in a fresh shell at the repository root.",
            (
                Parameter("command", "string", "The command.", required=True),
                Parameter("description", "string", "What it is for."),
                Parameter("timeout", "integer", "Seconds; 120 unless given."),
            ),
        ),
    )
}


def checked_call(name: str, given: Mapping[str, Any]) -> ToolCall:
    """Each value gets its type from the schema, never from its looks."""
    tool = TOOLS.get(name)
    if tool is None:
        raise CallError("unknown_tool", f"There is no tool {name}. The tools are {', '.join(TOOLS)}.")
    arguments = {}
    for key, value in given.items():
        parameter = tool.parameter(key)
        if parameter is None:
            known = ", ".join(p.name for p in tool.parameters)
            raise CallError("unknown_argument", f"{name} has no parameter {key}. Its parameters are {known}.")
        if (typed := _typed(name, parameter, value)) is not None:
            arguments[parameter.name] = typed
    if missing := [p.name for p in tool.parameters if p.required and p.name not in arguments]:
        raise CallError("missing_argument", f"{name} needs {' and '.join(missing)}.")
    return ToolCall(name, arguments)


def _typed(tool: str, parameter: Parameter, value: Any) -> Any:
    """None means that the model left the parameter out."""
    typed = value
    if parameter.type != "string" and isinstance(value, str):
        if value.strip().lower() in ("", "none"):
            return None
        try:
            typed = json.loads(value.lower())
        except (ValueError, RecursionError):
            typed = value
    if isinstance(typed, float) and typed.is_integer():
        typed = int(typed)
    if typed is None or type(typed) is {"string": str, "integer": int, "boolean": bool}[parameter.type]:
        return typed
    raise CallError("bad_type", f"{tool}'s {parameter.name} must be of type {parameter.type}, not {value!r:.80}.")
