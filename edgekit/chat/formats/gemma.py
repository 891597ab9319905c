"""Gemma 4's calls: JSON with bare keys, and with strings that are not escaped but set between special quotes."""

import json
import re
from dataclasses import dataclass

from edgekit.chat.formats.base import CallFormat, ParserInput, RawCall, Span, malformed, truncated
from edgekit.chat.formats.json_calls import JSON
from edgekit.chat.formats.patterns import Patterns

_QUOTE = '<|"|>'
_TOKEN = re.compile(
    r'\s*(?:<\|"\|>(?P<string>.*?)<\|"\|>|(?P<key>[^\s<>{}\[\],:"]+)(?=\s*:)|(?P<other>[{}\[\],:]|[\w.+\-]+))',
    re.DOTALL,
)


@dataclass(frozen=True, kw_only=True)
class GemmaFormat(CallFormat):
    """`call:Read{file_path:<|"|>a.py<|"|>}`"""

    @property
    def markers(self) -> Patterns:
        return *super().markers, _QUOTE

    def check_trailing_text(self, gap: str, *, cut_off: bool) -> None:
        if cut_off and gap.strip():
            raise truncated()
        if _QUOTE in gap:
            raise malformed(f"a string cannot hold {_QUOTE}")

    def _parse_body(self, source: ParserInput, head: re.Match[str]) -> RawCall:
        as_json, position, depth = ["{"], head.end(), 1
        spans: list[Span] = []
        while depth:
            token = _TOKEN.match(source.text, position)
            if token is None:
                raise source.syntax_error(f"each string must be between two {_QUOTE}, and cannot hold one")
            if token["string"] is not None:
                spans.append(token.span("string"))
            as_json.append(token["other"] or json.dumps(token["key"] or token["string"]))
            depth += {"{": 1, "}": -1}.get(token["other"], 0)
            position = token.end()
        try:
            arguments = JSON.decode(" ".join(as_json))
        except (ValueError, RecursionError):
            raise malformed("its arguments must have the form {key:value,key:value}") from None
        return RawCall(head["name"], arguments, position, tuple(spans))
