"""Detect a template's call format: render a call with it, and see which format parses that back."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from os.path import commonprefix
from typing import Any

from edgekit.chat.calls import find_call
from edgekit.chat.formats.base import CallFormat, ParserInput
from edgekit.chat.formats.known import FORMATS, QWEN
from edgekit.chat.jinja import JinjaRenderer
from edgekit.chat.layout import TurnLayout
from edgekit.chat.messages import ToolCall
from edgekit.chat.tools import CallError, Parameter, ToolSchema
from edgekit.system.errors import RefusedError

_TOOL = ToolSchema("sample_tool", "-", (Parameter("text", "string", "-", required=True),))
_HARD_TO_ESCAPE = ToolCall(_TOOL.name, {"text": " \"a\" 'b' \\n {[<é>]}\n c\n"}, "sample001")
_EXAMPLE = ToolCall("Glob", {"pattern": "**/*.py"}, "sample001")
USER_PLACEHOLDER = {"role": "user", "content": "-"}
_WORD = re.compile(r"\w")


@dataclass(frozen=True)
class CallMessageShape:
    """The form in which a template accepts an assistant message with calls."""

    string_arguments: bool = False
    content: str | None = ""

    def message(self, calls: Sequence[ToolCall]) -> dict[str, Any]:
        entries = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": self._arguments(call)}}
            for call in calls
        ]
        return {"role": "assistant", "content": self.content, "reasoning_content": "", "tool_calls": entries}

    def _arguments(self, call: ToolCall) -> str | Mapping[str, Any]:
        return json.dumps(call.arguments, ensure_ascii=False) if self.string_arguments else call.arguments


@dataclass(frozen=True)
class CallSupport:
    writes_calls: bool = False
    format: CallFormat | None = None  # None also if edgekit cannot parse them
    shape: CallMessageShape = field(default_factory=CallMessageShape)
    lists_tools: bool = False
    example: str = ""  # a call, as the template writes it

    @property
    def before_name(self) -> str:
        """A call's markup up to the tool's name."""
        before = self.example.partition(_EXAMPLE.name)[0]
        return f" {before}" if before.startswith("to=") else before  # a message header, which follows the role


def probe_calls(renderer: JinjaRenderer, layout: TurnLayout) -> CallSupport:
    samples = []
    for string_arguments, content in product((False, True), ("", None)):
        shape = CallMessageShape(string_arguments, content)
        with suppress(RefusedError):
            turn, example = (render_turn(renderer, layout, shape, [call]) for call in (_HARD_TO_ESCAPE, _EXAMPLE))
            samples.append((shape, turn, example))
    # The wrong shape adds text, such as "None" or an empty turn.
    for shape, turn, example in sorted(samples, key=lambda sample: len(sample[1])):
        for candidate in FORMATS:
            markup = _parsed_markup(candidate, layout, example, _EXAMPLE)
            # Many templates are variants of Qwen's. One that trims a value does not change how its model writes.
            if markup and (candidate in QWEN or _parsed_markup(candidate, layout, turn, _HARD_TO_ESCAPE)):
                lists_tools = _TOOL.name in renderer.render([USER_PLACEHOLDER], [_TOOL.as_schema()])
                return CallSupport(True, candidate, shape, lists_tools, markup)
    return CallSupport(writes_calls=any(_EXAMPLE.arguments["pattern"] in example for _, _, example in samples))


def tool_result_message(call: ToolCall, content: str) -> dict[str, Any]:
    return {"role": "tool", "content": content, "tool_call_id": call.id, "name": call.name}


def render_turn(renderer: JinjaRenderer, layout: TurnLayout, shape: CallMessageShape, calls: Sequence[ToolCall]) -> str:
    """What a turn with these calls, and their results, add to the prompt."""
    tools = [_TOOL.as_schema()]
    prompt = renderer.render([USER_PLACEHOLDER], tools)
    results = (tool_result_message(call, "-") for call in calls)
    conversation = renderer.render([USER_PLACEHOLDER, shape.message(calls), *results], tools)
    head, opener, rest = prompt.rpartition(layout.reasoning.opener)
    if opener and rest.strip() in ("", layout.reasoning.closer):  # which templates often leave out of the history
        prompt = head
    shared = commonprefix([prompt.removesuffix(layout.prefilled), conversation])  # noqa: RUF071 (these are not paths)
    return conversation.removeprefix(shared)


def _parsed_markup(candidate: CallFormat, layout: TurnLayout, turn: str, call: ToolCall) -> str:
    """The call's markup, if this format parses the call from it and leaves nothing over as an answer."""
    _, text = layout.split(turn)
    start = find_call(text, (candidate,))
    if start is None or _WORD.search(layout.strip_framing(text[:start])):
        return ""
    with suppress(CallError):
        parsed = candidate.parse(ParserInput(text, {}), start)
        if parsed and (parsed.name, parsed.arguments) == (call.name, call.arguments):
            return text[start : parsed.end].strip()
    return ""
