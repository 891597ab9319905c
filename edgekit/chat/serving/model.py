"""One loaded model that answers queries, one at a time."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Event
from typing import TypeVar

from edgekit.chat.backend import Completion, ContextFullError, GenerationSettings, Request, Usage
from edgekit.chat.calls import split_answer
from edgekit.chat.local import LinkedEvent, LocalBackend, usage_of
from edgekit.chat.messages import Delta, Message, Prefill, Reasoning, SystemMessage, Text, ToolCall, UserMessage
from edgekit.chat.prompt_cache import PromptCache, TokenTranscript
from edgekit.chat.serving.calls import as_generated, grammar_for, read_calls
from edgekit.chat.serving.conversations import Conversations
from edgekit.chat.serving.history import History, normalized
from edgekit.chat.serving.queries import Accepted, ChatQuery, Decoding, Reply, ReplyEvent, TextQuery, Turn
from edgekit.chat.serving.stop_strings import StopStrings
from edgekit.engine.json_schema import compile_schema
from edgekit.engine.protocol import Generate, Generation
from edgekit.model.catalog import Sampling
from edgekit.system.errors import RefusedError

Ending = TypeVar("Ending", Completion, Generation)

_CACHE_KEY = "served"
_REPLY_SHARE = 8  # hidden reasoning may not take the last such part of the context


@dataclass(frozen=True)
class _Prompt:
    request: Request
    cache: PromptCache
    setup: object
    history: History  # with the reasoning that the client dropped, where the tokens have it

    @property
    def length(self) -> int:
        return len(self.cache.transcript.tokens)


class ServedModel:
    def __init__(self, backend: LocalBackend, settings: GenerationSettings, sampling: Sampling) -> None:
        """`settings` and `sampling` hold for whatever a query leaves open."""
        self._backend, self._settings, self._sampling = backend, settings, sampling
        self._conversations = Conversations()
        backend.max_reply_tokens = backend.context
        self.supports_tools, self.can_reason = backend.supports_tools, backend.can_reason

    @property
    def context(self) -> int:
        return self._backend.context

    def count(self, query: ChatQuery) -> int:
        return self._prompt(query).length

    def chat(self, query: ChatQuery, stop: Event) -> Iterator[ReplyEvent]:
        schema = None if query.json_schema is None else compile_schema(query.json_schema)
        prompt = self._prompt(query)
        grammar, length = grammar_for(query, prompt.cache), prompt.length
        if length >= self.context:
            raise ContextFullError(length, self.context)
        is_begun = isinstance(prompt.history[-1], Turn)  # by the client itself
        if is_begun and (schema or query.tool_choice.mode == "required"):
            raise RefusedError("A reply that is begun cannot be held to a schema or a call. End with a user's message.")
        yield Accepted(length)
        request = replace(prompt.request, grammar=grammar, tool_choice="free")
        # Some clients, such as aider, add a reminder to the last message only.
        request = replace(request, may_be_edited=isinstance(prompt.history[-1], UserMessage))
        if query.tool_choice.mode != "required":
            request = replace(request, json_schema=schema)
        stops, halt = StopStrings(query.decoding.stop), LinkedEvent(stop)
        turn, completion = yield from _relay(self._backend.complete(request, halt), stops, halt)
        is_cut_off = completion.finish != "stop"
        calls, unparsed = ([], "") if stops.found else _calls(query, prompt.cache, completion)
        if unparsed:  # so that nothing the model wrote is lost
            yield Text(unparsed := f"\n\n{unparsed}" if turn.text else unparsed)
        turn = Turn(turn.text + unparsed, turn.reasoning, tuple(calls if query.tool_choice.is_parallel else calls[:1]))
        has_reply = len(prompt.cache.transcript.messages) > len(prompt.history)  # unless it was cancelled early
        if has_reply and not is_begun:
            seen = [turn] if not stops.found and len(turn.calls) == len(calls) else []
            self._conversations.remember(prompt.setup, [*prompt.history, *seen], prompt.cache.transcript)
        reply = _reply(turn, length, completion.usage, stops, is_cut_off=is_cut_off)
        reasoning = self._backend.count(turn.reasoning) if turn.reasoning else 0
        yield replace(reply, reasoning_tokens=min(reasoning, reply.usage.generated_tokens))

    def complete(self, query: TextQuery, stop: Event) -> Iterator[ReplyEvent]:
        tokens, decoding = self._tokens(query), query.decoding
        if len(tokens) >= self.context:
            raise ContextFullError(len(tokens), self.context)
        yield Accepted(len(tokens))
        limit, settings = min(self.context - len(tokens), decoding.max_tokens or self.context), self._with(decoding)
        seed = None if settings.seed is None else settings.seed % 2**31
        request = Generate(tokens, limit, settings.sampling or self._sampling, seed, speculate=self._backend.speculates)
        stops, halt = StopStrings(decoding.stop), LinkedEvent(stop)
        turn, generation = yield from _relay(self._continuation(request, halt), stops, halt)
        yield _reply(turn, len(tokens), usage_of(generation), stops, is_cut_off=generation.finish != "stop")

    def _prompt(self, query: ChatQuery) -> _Prompt:
        history, settings = normalized(query.messages), self._with(query.decoding)
        settings = replace(
            settings,
            thinking=settings.thinking if query.thinking is None else query.thinking,
            thinking_budget=settings.thinking_budget if query.thinking_budget is None else query.thinking_budget,
            template_variables=query.template_variables,
        )
        system = history[0]
        assert isinstance(system, SystemMessage)
        request = Request([system], query.tools, settings, max_tokens=query.decoding.max_tokens, cache_key=_CACHE_KEY)
        cache = self._backend.cache_for(request)
        setup = system, list(query.tools.items()), settings.thinking, query.template_variables

        def encoded(known: History, transcript: TokenTranscript) -> _Prompt:
            new = history[len(known) :]
            messages: list[Message] = transcript.messages[: len(known)]
            messages += [as_generated(message, cache) if isinstance(message, Turn) else message for message in new]
            cache.transcript = transcript
            cache.transcript = cache.encode(messages)
            return _Prompt(replace(request, messages=messages), cache, setup, known + new)

        prompt = encoded(*self._conversations.recall(setup, history))
        room = min(query.decoding.max_tokens or self.context, self.context // _REPLY_SHARE)
        if prompt.length + room > self.context and prompt.history != history:
            return encoded([], TokenTranscript())  # as the client sent it, which is shorter
        return prompt

    def _with(self, decoding: Decoding) -> GenerationSettings:
        seed = self._settings.seed if decoding.seed is None else decoding.seed
        return replace(self._settings, seed=seed, sampling=replace(self._sampling, **decoding.sampling))

    def _tokens(self, query: TextQuery) -> Sequence[int]:
        if not query.prompt:
            raise RefusedError("The prompt is empty. Give some text to continue.")
        if isinstance(query.prompt, str):
            return self._backend.tokenize_plain(query.prompt, parses_special=query.parses_special)
        if max(query.prompt) >= (size := self._backend.engine.loaded.vocabulary_size):
            raise RefusedError(f"The prompt has a token that this model lacks. Its ids end at {size - 1}.")
        return query.prompt

    def _continuation(self, request: Generate, stop: Event) -> Generator[Delta, None, Generation]:
        for update in self._backend.generate(request, stop):
            if isinstance(update, Generation):
                generation = update
            else:
                yield Text(update) if isinstance(update, str) else Prefill(int(update.done), int(update.total))
        return generation


def _relay(
    stream: Generator[Delta, None, Ending], stops: StopStrings, halt: Event
) -> Generator[ReplyEvent, None, tuple[Turn, Ending]]:
    """Pass the stream on, up to a stop string. Returns what was passed on, and the stream's own result."""
    text, reasoning = "", ""
    while True:
        try:
            delta = next(stream)
        except StopIteration as end:
            if held := stops.flush():
                yield Text(held)
            return Turn(text + held, reasoning), end.value
        if isinstance(delta, Text):
            if shown := stops.feed(delta.text):
                text += shown
                yield Text(shown)
            if stops.found:
                halt.set()
        elif isinstance(delta, Reasoning | Prefill):
            reasoning += delta.text if isinstance(delta, Reasoning) else ""
            yield delta


def _calls(query: ChatQuery, cache: PromptCache, completion: Completion) -> tuple[list[ToolCall], str]:
    """The reply's calls, or if none can be read, their markup."""
    formats = cache.template.formats
    markup = split_answer(completion.message.content, formats)[1] if query.tools else ""
    if query.tool_choice.mode == "none":
        return [], markup
    calls = list(read_calls(markup, query.tools, formats, cut_off=completion.finish != "stop"))
    return calls, "" if calls else markup


def _reply(turn: Turn, prompt_tokens: int, usage: Usage, stops: StopStrings, *, is_cut_off: bool) -> Reply:
    if is_cut_off and not stops.found:
        return Reply(turn, "length", prompt_tokens, usage)
    return Reply(turn, "calls" if turn.calls else "stop", prompt_tokens, usage, stops.found)
