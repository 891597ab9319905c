"""Render a model's own chat template, keeping untrusted text from turning into control tokens."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Literal

from edgekit.chat.calls import Formats, accepted_formats, find_call, parse_raw_calls, split_answer
from edgekit.chat.formats.base import ParserInput
from edgekit.chat.jinja import JinjaRenderer, ToolDicts, template_error
from edgekit.chat.layout import TurnLayout, detect_layout
from edgekit.chat.messages import ToolCall
from edgekit.chat.probe import USER_PLACEHOLDER, CallSupport, probe_calls, render_turn, tool_result_message
from edgekit.engine.protocol import Loaded
from edgekit.system.errors import RefusedError

# Unicode noncharacters, which are reserved for internal use.
_SPLIT = "\ufdd0"  # where a prompt is split into pieces
_MARK = "\ufdd1"  # finds a message in the rendered text
_UNSAFE = re.compile(f"[{_SPLIT}{_MARK}\ud800-\udfff]")


@dataclass(frozen=True)
class TemplateMessage:
    role: Literal["system", "user", "tool"]
    content: str
    tags: tuple[str, str] = ("", "")  # our own markup around the content
    call: ToolCall | None = None  # the call that a tool's result answers


class ChatTemplate:
    """Renders prompts as pieces to be tokenized one by one.

    A clean prompt is one piece. Where a message spells a special token, the prompt is split
    inside that spelling, so that the tokenizer never sees it whole.
    """

    def __init__(
        self,
        source: str,
        vocabulary: Loaded,
        *,
        thinking: bool,
        today: date | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self._source, self._vocabulary = source, vocabulary
        # Some vocabularies mark runs of whitespace as special; those must tokenize as usual.
        self._special = [token for token in vocabulary.special_tokens if len(token.strip()) > 1]
        self._special_start = _first_characters(self._special)
        own = {"enable_thinking": thinking, "bos_token": vocabulary.bos_text, "eos_token": vocabulary.eos_text}
        self._renderer = JinjaRenderer(source, today or date.today(), **self._escape_nested(variables or {}) | own)

    @cached_property
    def layout(self) -> TurnLayout:
        return detect_layout(self._source, self._renderer.render([USER_PLACEHOLDER]))

    @cached_property
    def calls(self) -> CallSupport:
        return probe_calls(self._renderer, self.layout)

    @property
    def formats(self) -> Formats:
        return accepted_formats(self.calls.format)

    def render_start(self, messages: Sequence[TemplateMessage], tools: ToolDicts) -> tuple[str, ...]:
        """Render the start of a conversation, up to the generation prompt."""
        history = [self._escape_message(message) for message in messages]
        if [one["role"] for one in history[:2]] == ["system", "user"] and not self._has_system_role:
            history[:2] = [_merge_messages(*history[:2]) | {"role": "user"}]
        text = self._renderer.render(history, self._escape_nested(list(tools)))
        return tuple(self._with_bos(text).split(_SPLIT))

    def render_continuation(self, messages: Sequence[TemplateMessage], tools: ToolDicts) -> tuple[str, ...]:
        """Render what follows a reply: its end-of-turn, these messages, and the next generation prompt.

        The history is not rendered again, because templates rewrite it (Qwen's drops old
        reasoning) and a hybrid model would then have to prefill all of it again.
        """
        has_results = self.calls.format and any(message.role == "tool" for message in messages)
        after = self._after_calls if has_results else self._after_answer
        text = after(messages, self._escape_nested(list(tools)))
        if tools and any(message.role == "user" for message in messages):
            text = min(text, after(messages, ()), key=len)  # Mistral's would list the tools again
        return tuple(text.split(_SPLIT))

    def render_reply(self, content: str, reasoning: str | None = None) -> tuple[str, ...]:
        """Render a reply as the model would generate it. Pass `reasoning` if the prompt has opened it."""
        layout = self.layout
        answer, markup = split_answer(content, self.formats)
        before, after = layout.preamble if markup else layout.answer
        text = f"{before}{self._escape(answer.rstrip())}{after}" if answer.strip() or not markup else ""
        if markup.startswith("to="):  # a message header, which follows the role after a space
            text += " "
        text += self._escape_markup(markup)
        if reasoning is not None:
            text = self._escape(reasoning) + layout.reasoning.forced_close + text
        return tuple(text.removeprefix(layout.prefilled).split(_SPLIT))

    def render_calls(self, calls: Sequence[ToolCall]) -> str:
        """The markup of calls in the model's own format. Empty if the template cannot write them so that they parse."""
        if not (own := self.calls.format):
            return ""
        numbered = [replace(call, id=f"call{number:05}") for number, call in enumerate(calls)]
        with suppress(RefusedError):
            _, turn = self.layout.split(render_turn(self._renderer, self.layout, self.calls.shape, numbered))
            parsed = parse_raw_calls(ParserInput(turn, {}), (own,))[0][: len(calls)]
            if [call.name for call in parsed] == [call.name for call in calls]:
                return turn[find_call(turn, (own,)) : parsed[-1].end].strip()
        return ""

    def render_plain(self, text: str, *, parses_special: bool) -> tuple[str, ...]:
        """Text with no template around it."""
        text = _UNSAFE.sub("\ufffd", text) if parses_special else self._escape(text)
        return tuple(self._with_bos(text).split(_SPLIT))

    @cached_property
    def end_of_turn(self) -> list[str]:
        """The special tokens that end a reply: those that the template puts after an answer and after calls."""
        endings = [self._after_answer([TemplateMessage("user", "-")], ())]
        named = [*self.layout.end_tokens]
        if self.calls.format:
            endings.append(self._after_calls([TemplateMessage("tool", "-")], ()))
            named += self.calls.format.end_tokens
        found = [token for token in self._special for ending in endings if ending.lstrip().startswith(token)]
        return [*named, *(token for token in found if token not in self._markers)]

    @cached_property
    def _markers(self) -> str:
        """All the markup that may stand within a turn."""
        return "\n".join([*self.layout.markers, *(marker for one in self.formats for marker in one.markers)])

    @cached_property
    def _has_system_role(self) -> bool:
        try:
            return _MARK in self._renderer.render([{"role": "system", "content": _MARK}, USER_PLACEHOLDER])
        except RefusedError:
            return False

    def _with_bos(self, text: str) -> str:
        start = self._vocabulary.bos_text if self._vocabulary.adds_bos else ""
        return start + text.removeprefix(start)

    def _after_answer(self, messages: Sequence[TemplateMessage], tools: ToolDicts) -> str:
        placeholder = [USER_PLACEHOLDER, {"role": "assistant", "content": _MARK, "reasoning_content": ""}]
        text = self._renderer.render(placeholder + [self._escape_message(message) for message in messages], tools)
        if _MARK not in text:
            raise template_error("it leaves out the assistant's replies")
        return text.partition(_MARK)[2].removeprefix(self.layout.answer[1])

    def _after_calls(self, messages: Sequence[TemplateMessage], tools: ToolDicts) -> str:
        """Render tool results. Many templates need the calls too, so a placeholder turn has their names and ids."""
        for history in self._histories(messages):
            with suppress(RefusedError):
                rendered = self._renderer.render([{"role": "user", "content": _MARK}, *history], tools)
                if rendered.count(_MARK) == 2:
                    _, turn, results = rendered.split(_MARK)
                    return self._text_after_calls(turn) + results
        raise template_error("it does not take the results of tool calls")

    def _histories(self, messages: Sequence[TemplateMessage]) -> Iterator[list[dict[str, Any]]]:
        """Ways to show a turn's calls and what follows them, the most faithful first. The first result is marked."""
        outputs = [message for message in messages if message.role == "tool"]
        others = [self._escape_message(message) for message in messages if message.role != "tool"]
        for keeps_ids in (True, False):  # Mistral's refuse any id that is not nine characters long
            calls = [self._placeholder_call(one.call, number, keeps_ids) for number, one in enumerate(outputs)]
            results = [
                tool_result_message(call, self._escape(one.content)) for call, one in zip(calls, outputs, strict=True)
            ]
            results[0]["content"] = _MARK + results[0]["content"]
            for shown in (calls, calls[:1]):  # Llama's refuse several calls in a turn
                turn = self.calls.shape.message(shown)
                yield [turn, *results, *others]
                yield [
                    turn,
                    *results[:-1],
                    _merge_messages(results[-1], *others),
                ]  # Mistral's refuse a user after a tool

    def _placeholder_call(self, call: ToolCall | None, number: int, keeps_id: bool) -> ToolCall:
        call = call or ToolCall("unknown", {})
        call_id = self._escape(call.id) if call.id and keeps_id else f"call{number:05}"
        return replace(call, name=self._escape(call.name), arguments={"a": "-"}, id=call_id)

    def _text_after_calls(self, turn: str) -> str:
        """What follows the calls in a rendered turn. The model writes any whitespace before its last token itself."""
        assert self.calls.format
        own = self.calls.format
        starts = (at for at in range(len(turn)) if not turn[at].isalnum())
        first = next(filter(None, (own.parse(ParserInput(turn, {}), at) for at in starts)), None)
        if first is None:
            raise template_error("it leaves out the assistant's calls")
        end = first.end
        while call := own.parse(ParserInput(turn, {}), end):
            end = call.end
        rest = turn[end:]
        return rest.lstrip() if rest.lstrip().startswith(tuple(self._special)) else rest

    def _escape_markup(self, markup: str) -> str:
        """Escape calls, keeping only the format's own special tokens, and none in a value or a malformed call."""
        foreign = _first_characters([token for token in self._special if token not in self._markers])
        calls, _ = parse_raw_calls(ParserInput(markup, {}), self.formats)
        if calls:
            end = calls[-1].end
        else:
            end = max((len(token) for token in self._special if markup.startswith(token)), default=0)
        parts, position = [], 0
        for start, stop in [*(span for call in calls for span in call.values), (end, len(markup))]:
            parts += [_insert_splits(foreign, markup[position:start]), self._escape(markup[start:stop])]
            position = stop
        return "".join(parts)

    def _escape_message(self, message: TemplateMessage) -> dict[str, Any]:
        return {"role": message.role, "content": self._escape(message.content).join(message.tags)}

    def _escape(self, text: str) -> str:
        """Split each special token in the text after its first character, so that it tokenizes as plain text."""
        return _insert_splits(self._special_start, text)

    def _escape_nested(self, value: Any) -> Any:
        """Escape every string in a tool's schema, which may come from an MCP server."""
        if isinstance(value, Mapping):
            return {self._escape(key): self._escape_nested(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._escape_nested, value))
        return self._escape(value) if isinstance(value, str) else value


def _first_characters(tokens: Sequence[str]) -> re.Pattern[str]:
    return re.compile(f"(?={'|'.join(map(re.escape, tokens)) or '(?!)'}).", re.DOTALL)


def _insert_splits(starts: re.Pattern[str], text: str) -> str:
    return starts.sub(rf"\g<0>{_SPLIT}", _UNSAFE.sub("\ufffd", text))


def _merge_messages(first: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    return first | {"content": "\n\n".join(message["content"] for message in (first, *others))}
