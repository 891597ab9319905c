"""Find and parse the tool calls in a reply, in the model's own format or in either of Qwen's."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from edgekit.chat.formats.base import CallFormat, ParserInput, RawCall
from edgekit.chat.formats.json_calls import ARGUMENT_KEYS, JSON, NAME_KEYS, name_and_arguments
from edgekit.chat.formats.known import BARE_JSON, QWEN
from edgekit.chat.formats.patterns import Patterns, any_of
from edgekit.chat.messages import ToolCall
from edgekit.chat.tools import CallError, Tools, validate_call

Formats = tuple[CallFormat, ...]

FENCE = r"^[ \t]*(?P<fence>`{3,}|~{3,})[^`\n]*\n"
_ONE_FENCE = re.compile(rf"{FENCE}(?P<body>.*)\n[ \t]*(?P=fence)\Z", re.DOTALL)
_CALL_KEYS = {*NAME_KEYS, *ARGUMENT_KEYS, "function", "type", "id"}


def accepted_formats(own: CallFormat | None) -> Formats:
    return QWEN if own is None or own in QWEN else (own, *QWEN)


def openers(formats: Formats) -> Patterns:
    return tuple(opener for call_format in formats for opener in call_format.openers)


def find_call(text: str, formats: Formats = QWEN) -> int | None:
    """Where the first call's markup begins, outside any code."""
    found = _code_or_opener(openers(formats)).finditer(text)
    return next((match.start() for match in found if match["opener"]), None)


def split_answer(text: str, formats: Formats) -> tuple[str, str]:
    """Split a complete reply into the answer for the user and the calls' markup."""
    start = 0 if _lone_call(ParserInput(text.strip(), {}), formats) else find_call(text, formats)
    return (text, "") if start is None else (text[:start], text[start:])


def parse_calls(tools: Tools, text: str, *, cut_off: bool, formats: Formats = QWEN) -> Iterator[ToolCall]:
    """Yields the calls in order, and raises `CallError` at the first that cannot run."""
    raw_calls, error = parse_raw_calls(ParserInput(text, tools, cut_off), formats)
    for call in raw_calls:
        yield validate_call(tools, call.name, call.arguments, unquoted=call.unquoted)
    if error:
        raise error


def parse_raw_calls(source: ParserInput, formats: Formats) -> tuple[list[RawCall], CallError | None]:
    """The calls before validation, and the error in the text after them, if any."""
    if lone := _lone_call(source, formats):
        return [lone], None
    calls: list[RawCall] = []
    text, position, last_format = source.text, find_call(source.text, formats), formats[0]
    while position is not None:
        try:
            last_format, call = _parse_one(source, (last_format, *formats), position)
        except CallError as error:
            return calls, error
        calls.append(call)
        position = _next_call(source, formats, last_format, call.end)
        try:
            last_format.check_trailing_text(text[call.end : position], cut_off=source.cut_off and position is None)
        except CallError as error:  # any call so far may be only part of a value, or a quotation in one
            return [], error
    return calls, None


def _parse_one(source: ParserInput, formats: Formats, start: int) -> tuple[CallFormat, RawCall]:
    for call_format in formats:
        if call := call_format.parse(source, start):
            return call_format, call
    raise source.syntax_error("it does not name a function and give its arguments")


def _next_call(source: ParserInput, formats: Formats, last_format: CallFormat, end: int) -> int | None:
    """Where the next call starts. One that directly follows another needs no opener of its own."""
    try:
        if last_format.parse(source, end):
            return end
    except CallError:
        return end
    found = find_call(source.text[end:], formats)
    return None if found is None else end + found


def _lone_call(source: ParserInput, formats: Formats) -> RawCall | None:
    """The call, if the text is nothing but one: as bare JSON, or in a code fence."""
    fenced = _ONE_FENCE.match(source.text)
    start, end = fenced.span("body") if fenced else (0, len(source.text))
    body = source.text[start:end].strip()
    if _is_json_call(body):
        formats = (BARE_JSON,)
    elif not (fenced and find_call(body, formats) == 0):
        return None
    with suppress(CallError):
        _, call = _parse_one(ParserInput(source.text[:end], source.tools), formats, start)
        if not source.text[call.end : end].strip():
            return call
    return None


def _is_json_call(text: str) -> bool:
    """Whether the text is a call in JSON. Data that merely has a name, such as a package.json, is not."""
    try:
        value = JSON.decode(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict) and set(value) <= _CALL_KEYS and None not in name_and_arguments(value)


@cache
def _code_or_opener(patterns: Patterns) -> re.Pattern[str]:
    """A pattern that matches code before openers, so that a quoted or fenced example is skipped."""
    code = rf"{FENCE}(?s:.*?)(?:^[ \t]*(?P=fence)|\Z)|`[^`\n]*`"
    return re.compile(f"{code}|(?P<opener>{any_of(patterns)})", re.MULTILINE)
