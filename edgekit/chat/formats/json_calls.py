"""Calls whose arguments are JSON: one object that also names the tool, or a name in markup and then an object."""

import json
import re
from dataclasses import dataclass
from typing import Any

from edgekit.chat.formats.base import CallFormat, ParserInput, RawCall, malformed
from edgekit.chat.formats.patterns import Patterns

NAME_KEYS = ("name", "tool_name", "tool")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
JSON = json.JSONDecoder(strict=False)  # models write raw newlines inside strings

_OBJECT = re.compile(r"\s*(?=\{)")


@dataclass(frozen=True, kw_only=True)
class JsonObjectFormat(CallFormat):
    """`{"name": "Read", "arguments": {...}}`"""

    heads: Patterns = ("{",)
    keyed_by_name: bool = False  # `{"Read": {...}}`

    def _parse_body(self, source: ParserInput, head: re.Match[str]) -> RawCall:
        start = head.end() - 1
        call, end = _decode(source, source.text, start)
        if self.keyed_by_name and len(call) == 1:
            ((name, arguments),) = call.items()
        else:
            name, arguments = name_and_arguments(call)
        if isinstance(arguments, str):
            arguments, _ = _decode(source, arguments.lstrip(), 0)
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise malformed("it must give the tool's name as a string, and the arguments as an object")
        return RawCall(name, arguments or {}, end, ((start, end),), str(call.get("id", "")))


@dataclass(frozen=True, kw_only=True)
class NamedJsonFormat(CallFormat):
    """`[TOOL_CALLS]Read[ARGS]{...}`"""

    id_format: str = "{id}"  # how the result refers to the call

    def _head(self, text: str, position: int) -> re.Match[str] | None:
        head = super()._head(text, position)
        return head if head and _OBJECT.match(text, head.end()) else None

    def _parse_body(self, source: ParserInput, head: re.Match[str]) -> RawCall:
        start = source.text.index("{", head.end())
        arguments, end = _decode(source, source.text, start)
        call_id = self.id_format.format(**head.groupdict()) if "id" in head.groupdict() else ""
        return RawCall(head["name"], arguments, end, ((start, end),), call_id)


def name_and_arguments(call: dict[str, Any]) -> tuple[Any, Any]:
    """The name and the arguments of a call object, each None if missing."""
    if isinstance(call.get("function"), dict):  # as in OpenAI's API
        call = call["function"]
    name = next((call[key] for key in NAME_KEYS if key in call), None)
    return name, next((call[key] for key in ARGUMENT_KEYS if key in call), None)


def _decode(source: ParserInput, text: str, start: int) -> tuple[Any, int]:
    try:
        return JSON.raw_decode(text, start)
    except (ValueError, RecursionError) as error:
        raise source.syntax_error(f"it is not valid JSON ({error})") from None
