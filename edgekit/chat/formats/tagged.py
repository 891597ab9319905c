"""Calls whose values stand between tags, with no escaping, so that a value may itself hold those tags."""

import re
from dataclasses import dataclass

from edgekit.chat.formats.base import CallFormat, ParserInput, RawCall, Span, malformed, truncated
from edgekit.chat.formats.patterns import Patterns, any_of, compile_pattern, skip
from edgekit.chat.tools import CallError, ToolSchema

_QUOTES = " \"'"


@dataclass(frozen=True, kw_only=True)
class TaggedFormat(CallFormat):
    """`<function=Read><parameter=file_path>a.py</parameter></function>`"""

    key: str  # opens a value
    value_end: str
    call_ends: Patterns
    padding: tuple[str, str] = ("", "")  # around a value, and no part of it

    @property
    def markers(self) -> Patterns:
        return *super().markers, self.key, self.value_end, *self.call_ends

    def check_trailing_text(self, gap: str, *, cut_off: bool) -> None:
        if cut_off and gap.strip() and not re.match(rf"\s*{self._next_call}", gap):
            raise truncated()
        if re.search(any_of((self.value_end,)), gap):
            raise _ambiguous()

    @property
    def _next_call(self) -> str:
        return any_of((*self.prefixes, *self.heads))

    def _parse_body(self, source: ParserInput, head: re.Match[str]) -> RawCall:
        text, position = source.text, head.end()
        name = (head.groupdict().get("name") or head["key"]).strip(_QUOTES)
        tool = source.tools.get(name)
        arguments: dict[str, str] = {}
        spans: list[Span] = []
        while opener := compile_pattern(self.key).match(text, position):
            key = opener["key"].strip(_QUOTES)
            _check_key(tool, key, arguments)
            start = opener.end()
            end = self._balanced_end(text, start) or self._unbalanced_end(source, start, tool, {*arguments, key})
            arguments[key] = text[start : end.start()].removeprefix(self.padding[0]).removesuffix(self.padding[1])
            spans.append((start, end.start()))
            position = end.end()
        if (closed := skip(self.call_ends, text, position)) is not None:
            position = closed
        elif skip((*self.prefixes, *self.heads), text, position) is None and (
            source.cut_off or text[position:].strip()
        ):
            raise source.syntax_error(f"each value must be inside {_display(self.key)} and {_display(self.value_end)}")
        return RawCall(name, arguments, position, tuple(spans), unquoted=True)

    @property
    def _closer(self) -> str:
        """The pattern of a value's closing tag, which counts only before another structural tag."""
        return rf"{any_of((self.value_end,))}(?=\s*(?:{any_of((self.key, *self.call_ends))}|{self._next_call}|\Z))"

    def _balanced_end(self, text: str, start: int) -> re.Match[str] | None:
        """Find a value's closing tag, skipping tags that it quotes in balanced pairs, as in a whole call."""
        tags = re.compile(f"(?P<opener>{any_of((self.key,))})|(?P<closer>{self._closer})|{any_of((self.value_end,))}")
        depth = 0
        for tag in tags.finditer(text, start):
            if tag["opener"]:
                depth += 1
            elif depth:
                depth -= 1
            elif tag["closer"]:
                return tag
        return None

    def _unbalanced_end(
        self, source: ParserInput, start: int, tool: ToolSchema | None, seen: set[str]
    ) -> re.Match[str]:
        """With unbalanced tags, end a value at the first closer, the call's end, or a line that opens another key."""
        others = [p.name for p in tool.parameters if not {p.name, p.alias} & seen] if tool else []
        next_key = any_of(tuple(self.key.replace("$key", other) for other in others))
        call_end = rf"{any_of(self.call_ends[:1])}\s*(?:{any_of(self.suffixes)}\s*)*(?:{self._next_call}|\Z)"
        end = re.compile(rf"{self._closer}|(?={call_end})|(?<=\n)(?={next_key})").search(source.text, start)
        if end is None or source.cut_off:
            raise truncated()
        if re.search(any_of(self.heads), source.text[start : end.start()]):
            raise _ambiguous()
        return end


def _check_key(tool: ToolSchema | None, key: str, arguments: dict[str, str]) -> None:
    """Reject a repeated or unknown key that could be part of the previous value: ignoring it would cut that value."""
    if key in arguments:
        raise _ambiguous()
    if not (tool and arguments) or tool.parameter(key):
        return
    last_key, last_value = list(arguments.items())[-1]
    previous = tool.parameter(last_key)
    if previous and (previous.verbatim or "\n" in last_value.strip()):
        known = ", ".join(p.name for p in tool.parameters)
        raise CallError(
            "unknown_argument",
            f"{tool.name} has no parameter {key!r:.80}. Its parameters are {known}. "
            f"If that tag is part of {last_key}, write the text in pieces that split the tag.",
        )


def _ambiguous() -> CallError:
    return malformed(
        "it is unclear where a value ends. Give each parameter once, and if a value holds a call's own tags, "
        "write it in pieces that split those tags"
    )


def _display(pattern: str) -> str:
    return pattern.replace("$key", "NAME").replace("$any", "...")
