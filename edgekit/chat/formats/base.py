"""What every call format has: where its markup starts, and how one call is parsed."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from edgekit.chat.formats.patterns import Patterns, compile_pattern, skip
from edgekit.chat.tools import CallError, Tools

Span = tuple[int, int]


@dataclass(frozen=True)
class RawCall:
    """A parsed call, not yet validated against its tool's schema."""

    name: str
    arguments: Mapping[str, Any]
    end: int
    values: tuple[Span, ...]  # the parts that are data, not markup
    id: str = ""  # the model's own, where the format has one
    unquoted: bool = False  # all its values are text, whatever their types


@dataclass(frozen=True)
class ParserInput:
    """The text that calls are parsed from."""

    text: str
    tools: Tools
    cut_off: bool = False

    def syntax_error(self, why: str) -> CallError:
        return truncated() if self.cut_off else malformed(why)


@dataclass(frozen=True, kw_only=True)
class CallFormat(ABC):
    name: str
    openers: Patterns  # any of these starts the markup, and ends the answer
    prefixes: Patterns = ()  # may stand before a call, or between two
    heads: Patterns  # a call's start, up to its arguments
    suffixes: Patterns = ()  # may follow a call
    end_tokens: tuple[str, ...] = ()  # tokens that end a call, but that the template does not show

    @property
    def markers(self) -> Patterns:
        return *self.openers, *self.prefixes, *self.heads, *self.suffixes

    def parse(self, source: ParserInput, start: int) -> RawCall | None:
        """Parse the call at `start`. None if there is none in this format; raises `CallError` if it is malformed."""
        position: int | None = start
        while position is not None:
            if head := self._head(source.text, position):
                call = self._parse_body(source, head)
                while (end := skip(self.suffixes, source.text, call.end)) is not None:
                    call = replace(call, end=end)
                return call
            position = skip(self.prefixes, source.text, position)
        return None

    def check_trailing_text(self, gap: str, *, cut_off: bool) -> None:
        """Raises `CallError` if this text after a call could be the rest of one of its values."""
        return

    def _head(self, text: str, position: int) -> re.Match[str] | None:
        return next(filter(None, (compile_pattern(head).match(text, position) for head in self.heads)), None)

    @abstractmethod
    def _parse_body(self, source: ParserInput, head: re.Match[str]) -> RawCall: ...


def malformed(why: str) -> CallError:
    return CallError("malformed", f"The tool call did not run: {why}.")


def truncated() -> CallError:
    return CallError("truncated", "The tool call was cut off and did not run. Send it again, in smaller pieces.")
