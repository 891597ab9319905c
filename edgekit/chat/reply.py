"""Parse a streamed reply into its reasoning, its answer and its tool calls."""

import re
from collections.abc import Iterator
from dataclasses import replace

from edgekit.chat.call_attempts import attempts_call
from edgekit.chat.calls import Formats, find_call, openers, parse_calls, split_answer
from edgekit.chat.formats.base import malformed
from edgekit.chat.formats.known import QWEN
from edgekit.chat.formats.patterns import partial_match
from edgekit.chat.layout import THINK_LAYOUT, TurnLayout
from edgekit.chat.messages import AssistantMessage, CallDraft, Reasoning, Text, ToolCall
from edgekit.chat.prompt_cache import digest
from edgekit.chat.tools import CallError, Tools

Fragment = Reasoning | Text | CallDraft

_MAX_MARKER_LENGTH = 160
# The start of an answer that could still turn out to be nothing but a call: JSON, or a fence with JSON or markup.
_MAY_BE_LONE_CALL = re.compile(r"\s*(?:\{|[`~]{1,2}\Z|(?:```|~~~)[^\n]*(?:\Z|\n\s*(?:[{<\[]|\Z)))")
_CODE_SPAN = re.compile(r"`[^`\n]*`|(?P<open>`[^`\n]*\Z)")


class ReplyParser:
    def __init__(
        self, tools: Tools, *, starts_in_reasoning: bool, formats: Formats = QWEN, layout: TurnLayout = THINK_LAYOUT
    ) -> None:
        self._tools, self._formats, self._layout = tools, formats, layout
        self._raw = layout.reasoning.opener if starts_in_reasoning else layout.prefilled
        self._partial_marker = partial_match((*layout.markers, *openers(formats)))
        self._emitted = ["", "", ""]
        self.continues_text = False  # so that white space at the start is part of the answer

    def feed(self, text: str) -> Iterator[Fragment]:
        """Add text, and yield the fragments that later text can no longer change."""
        self._raw += text
        earliest, end = max(0, len(self._raw) - _MAX_MARKER_LENGTH), len(self._raw)
        # Markers overlap, so holding back the start of one can leave the start of another.
        while (partial := self._partial_marker.search(self._raw, earliest, end)) and partial.start() < end:
            end = partial.start()
        return self._new_fragments(self._sections_so_far(self._raw[:end]))

    def flush(self) -> Iterator[Fragment]:
        return self._new_fragments(self._sections())

    def message(self, *, cut_off: bool, id_seed: int = 0) -> tuple[AssistantMessage, CallError | None]:
        """The complete message, and the error after its valid calls, if any. `id_seed` varies the calls' ids."""
        reasoning, answer, markup = self._sections()
        # A call inside the reasoning counts only if nothing follows the reasoning.
        source = markup if markup or answer or not self._tools else self._calls_in_reasoning(reasoning)
        calls: list[ToolCall] = []
        error = None
        try:
            for call in parse_calls(self._tools, source, cut_off=cut_off, formats=self._formats):
                calls.append(replace(call, id=_call_id(id_seed, len(calls), source)))
        except CallError as invalid:
            error = invalid
        if not (calls or error) and cut_off:
            error = CallError("truncated", "Your reply reached the length limit. Be brief, and go on.")
        elif not (calls or error or answer):
            error = CallError("empty", "Your reply had no answer and no tool call. Call a tool, or answer.")
        elif not (calls or error) and self._tools and attempts_call(answer, self._tools):
            error = malformed("it is not in the form that you were given. Put an example in a code fence, amid words")
        if calls and not markup:  # move them out of the reasoning, which may be dropped later
            reasoning, markup = reasoning.removesuffix(source).strip(), source
        return AssistantMessage("\n\n".join(filter(None, (answer, markup))), reasoning, tuple(calls)), error

    def _trimmed(self, answer: str) -> str:
        return answer.rstrip() if self.continues_text else answer.strip()

    def _calls_in_reasoning(self, reasoning: str) -> str:
        start = find_call(reasoning, self._formats)
        return "" if start is None else reasoning[start:]

    def _new_fragments(self, sections: tuple[str, str, str]) -> Iterator[Fragment]:
        kinds: tuple[type[Fragment], ...] = (Reasoning, Text, CallDraft)
        for index, section in enumerate(sections):
            if new := section[len(self._emitted[index]) :]:
                self._emitted[index] = section
                yield kinds[index](new)

    def _sections(self) -> tuple[str, str, str]:
        reasoning, rest = self._layout.split(self._raw)
        answer, markup = split_answer(rest, self._formats) if self._tools else (rest, "")
        answer = self._layout.strip_framing(answer)
        if self._tools and not markup:  # a lone call may have been framed as an answer
            answer, markup = split_answer(answer, self._formats)
        return reasoning.strip(), self._trimmed(answer), markup.strip()

    def _sections_so_far(self, raw: str) -> tuple[str, str, str]:
        """The sections, without what later text could still move from one to another."""
        reasoning, rest = self._layout.split(raw)
        if not self._tools:
            return reasoning.strip(), self._trimmed(self._layout.strip_framing(rest)), ""
        start = find_call(rest, self._formats)
        answer, markup = rest[:start], "" if start is None else rest[start:]
        is_quoted = any(span["open"] for span in _CODE_SPAN.finditer(answer))
        if is_quoted and "\n" not in markup:  # the code span may yet be closed
            markup = ""
        answer = self._layout.strip_framing(answer)
        if _MAY_BE_LONE_CALL.match(answer):
            return reasoning.strip(), "", ""
        return reasoning.strip(), self._trimmed(answer), markup.strip()


def _call_id(*seeds: object) -> str:
    """An id of nine letters and digits, which Mistral's templates require."""
    return digest(*seeds)[:9]
