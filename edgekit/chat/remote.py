"""The backend that asks an OpenAI-compatible server."""

import json
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from threading import Event
from time import perf_counter
from typing import Any

from edgekit.chat.backend import Completion, ContextFullError, FinishReason, Request, Tokens, Usage, turn_seed
from edgekit.chat.call_attempts import answer_part
from edgekit.chat.event_stream import Change, Chunk, Counts, stream_chunks
from edgekit.chat.messages import (
    AssistantMessage,
    CallDraft,
    Delta,
    Message,
    Prefill,
    Reasoning,
    SystemMessage,
    Text,
    ToolMessage,
)
from edgekit.chat.reply import ReplyParser
from edgekit.chat.tools import CallError, Tools
from edgekit.model.remote import RemoteModel
from edgekit.system.errors import EdgekitError

# More than most tokenizers need: a token for each digit or foreign character, and for three of any others.
_TOKEN = re.compile(r"[^\d\x80-\U0010ffff]{1,3}|.", re.DOTALL)
_MARKUP_TOKENS = 8  # around a message


class RemoteBackend:
    """The API has no tokenizer, so counts are estimates. The server's own keep them from being too low."""

    def __init__(self, model: RemoteModel, context: int, max_reply_tokens: int) -> None:
        self._model, self.context = model, context
        self.supports_tools, self.can_reason = model.supports_tools, model.can_reason
        self.max_reply_tokens = min(max_reply_tokens, context // 4)
        self._uncounted = 0  # by how much the last estimate fell short
        self._is_interrupted = False

    def count(self, text: str) -> int:
        return len(_TOKEN.findall(text))

    def measure(self, request: Request) -> int:
        return self._estimate(request) + self._uncounted

    def complete(self, request: Request, stop: Event) -> Generator[Delta, None, Completion]:
        if (length := self.measure(request)) >= self.context:
            raise ContextFullError(length, self.context)
        reply, counts = _Reply(request.tools), Counts()
        finish: FinishReason | None = None
        started, first_at = perf_counter(), 0.0
        with closing(self._chunks(request, length)) as chunks:
            for chunk in chunks:
                if stop.is_set() or self._is_interrupted:
                    finish = "cancelled"
                    break
                counts = (chunk and chunk.usage) or counts
                for choice in (chunk and chunk.choices) or ():
                    for delta in reply.feed(choice.delta):
                        first_at = first_at or perf_counter()
                        yield delta
                    if choice.finish_reason:
                        finish = "length" if choice.finish_reason == "length" else "stop"
                if not finish and request.stop_when and request.stop_when(reply.answer):
                    finish = "stop"
                    break
        if finish is None:
            raise EdgekitError(f"{self._model.url} broke off its reply. Check its log, and try again.")
        yield from reply.flush()
        message, error = reply.message(cut_off=finish != "stop", id_seed=length)
        if counts.prompt_tokens:
            self._uncounted = max(0, counts.prompt_tokens - self._estimate(request))
        prompt = counts.prompt_tokens or length
        generated = counts.completion_tokens or self.count(message.reasoning + message.content)
        cached = (counts.prompt_tokens_details and counts.prompt_tokens_details.cached_tokens) or 0
        first_at = first_at or perf_counter()
        usage = Usage(prompt - cached, generated, first_at - started, generated, perf_counter() - first_at)
        return Completion(message, finish, error, usage, prompt + generated)

    def prefill(self, request: Request, stop: Event) -> Iterator[Prefill]:
        return iter(())

    def decode_ahead(self, *, is_on: bool) -> None:
        """A server is asked for one reply at a time."""

    def restore(self, request: Request, tokens: Tokens) -> None:
        """The cache is the server's."""

    def save_state(self) -> bool:
        return True

    def interrupt(self) -> None:
        self._is_interrupted = True

    def _chunks(self, request: Request, length: int) -> Generator[Chunk | None, None, None]:
        try:
            yield from stream_chunks(self._model, self._body(request, length))
        except ContextFullError as full:  # the server's figures let the caller compact
            self._uncounted = max(0, full.needed - self._estimate(request))
            self.context = min(self.context, full.context)
            self.max_reply_tokens = min(self.max_reply_tokens, self.context // 4)
            raise

    def _estimate(self, request: Request) -> int:
        texts = [json.dumps(tool.as_schema(), ensure_ascii=False) for tool in request.tools.values()]
        texts += [
            one.content + (one.reasoning if isinstance(one, AssistantMessage) else "") for one in request.messages
        ]
        return sum(self.count(text) + _MARKUP_TOKENS for text in texts)

    def _body(self, request: Request, length: int) -> dict[str, Any]:
        settings = request.settings
        body = {
            "model": self._model.name,
            "messages": list(_wire_messages(request.messages)),
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_tokens": min(self.max_reply_tokens, self.context - length, request.max_tokens or self.context),
            "temperature": settings.temperature,
            "seed": turn_seed(settings.seed, length),
            # Only when needed, since it is not in the standard.
            "chat_template_kwargs": {"enable_thinking": False} if self.can_reason and not settings.thinking else None,
            "tools": [tool.as_schema() for tool in request.tools.values()] or None,
            "tool_choice": _tool_choice(request) if request.tools else None,
        }
        return {key: value for key, value in body.items() if value is not None}


class _Reply:
    """The text goes through our own parser too, since a server may leave reasoning or calls in it."""

    def __init__(self, tools: Tools) -> None:
        self._tools, self._text = tools, ReplyParser(tools, starts_in_reasoning=False)
        self._reasoning = self.answer = ""
        self._names: dict[int, str] = defaultdict(str)
        self._arguments: dict[int, str] = defaultdict(str)

    def feed(self, change: Change) -> Iterator[Delta]:
        if reasoning := change.reasoning_content or change.reasoning:
            self._reasoning += reasoning
            yield Reasoning(reasoning)
        for fragment in self._text.feed(change.content) if change.content else ():
            self.answer += fragment.text if isinstance(fragment, Text) else ""
            yield fragment
        for call in change.tool_calls or ():
            name, arguments = call.function.name or "", call.function.arguments or ""
            self._names[call.index] += name
            self._arguments[call.index] += arguments
            yield CallDraft(f"{name} {arguments}" if name else arguments)

    def flush(self) -> Iterator[Delta]:
        return self._text.flush()

    def message(self, *, cut_off: bool, id_seed: int) -> tuple[AssistantMessage, CallError | None]:
        said, error = self._text.message(cut_off=cut_off, id_seed=id_seed)
        reasoning = self._reasoning.strip() or said.reasoning
        if not self._names:
            return AssistantMessage(said.content, reasoning, said.calls), error
        # In Qwen's markup, which the log holds and any local model can go on from.
        parser = ReplyParser(self._tools, starts_in_reasoning=False)
        for index, name in self._names.items():
            call = f'{{"name": {json.dumps(name)}, "arguments": {self._arguments[index].strip() or "{}"}}}'
            parser.feed(f"<tool_call>\n{call}\n</tool_call>\n")
        called, error = parser.message(cut_off=cut_off, id_seed=id_seed)
        content = "\n\n".join(filter(None, (answer_part(said.content), called.content)))
        return AssistantMessage(content, reasoning, called.calls), error


def _tool_choice(request: Request) -> object:
    if request.grammar:  # no standard field takes one, and ours are all for answers
        return "none"
    if request.tool_choice in request.tools:
        return {"type": "function", "function": {"name": request.tool_choice}}
    return request.tool_choice


def _wire_messages(messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
    waiting: list[str] = []  # the ids of the calls that have no result yet
    for number, message in enumerate(messages):
        content = message.content.encode(errors="replace").decode()
        if isinstance(message, AssistantMessage):
            waiting = [f"{number:05}{index:04}" for index in range(len(message.calls))]  # Mistral's need nine
            yield _assistant(message, content, waiting)
        elif isinstance(message, ToolMessage) and waiting:
            yield {"role": "tool", "tool_call_id": waiting.pop(0), "content": content}
        else:
            yield {"role": "system" if isinstance(message, SystemMessage) else "user", "content": content}


def _assistant(message: AssistantMessage, content: str, ids: Sequence[str]) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": "assistant", "content": answer_part(content) if message.calls else content}
    if message.reasoning:
        wire["reasoning_content"] = message.reasoning
    if message.calls:
        wire["tool_calls"] = [
            {"id": one, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
            for one, call in zip(ids, message.calls, strict=True)
        ]
    return wire
