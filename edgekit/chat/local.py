"""The backend that runs a GGUF file in edgekit's own engine."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Event

from edgekit.chat.backend import Completion, ContextFullError, Request, Tokens, Usage, turn_seed
from edgekit.chat.messages import AssistantMessage, Delta, Prefill, SystemMessage, Text, UserMessage
from edgekit.chat.prompt_cache import PromptCache, TokenTranscript, digest
from edgekit.chat.reply import ReplyParser
from edgekit.chat.style import tool_style
from edgekit.chat.template import ChatTemplate
from edgekit.engine.engine import Engine
from edgekit.engine.protocol import Generate, Generation, SharedPrefix, StateFile, Update
from edgekit.engine.reasoning import THINK_TAGS, ReasoningTracker
from edgekit.engine.state_pool import UnsavedTokens
from edgekit.model import catalog
from edgekit.model.catalog import Sampling
from edgekit.model.header import PRUNED_VOCABULARY, Header
from edgekit.system.errors import RefusedError

Generating = Callable[[Generate, Event], Iterator[Update | Generation]]


@dataclass(frozen=True)
class StateStore:
    """Where the engine's state is saved."""

    system_prompts: Path  # a folder, which all conversations share
    conversation: Path | None  # the main conversation's file
    max_bytes: int  # for one file


class LinkedEvent(Event):
    """An event that also counts as set while its parent is."""

    def __init__(self, parent: Event) -> None:
        super().__init__()
        self._parent = parent

    def is_set(self) -> bool:
        return super().is_set() or self._parent.is_set()


class LocalBackend:
    def __init__(
        self,
        engine: Engine,
        header: Header,
        store: StateStore | None = None,
        *,
        speculate: bool = True,
        generate: Generating | None = None,
    ) -> None:
        """`generate` takes the place of the engine's own, as a state pool's does."""
        self.engine, self._name, self._generate_with = engine, header.name, generate
        self._source, self._defaults = header.chat_template, catalog.defaults_for(header)
        self._tool_template = header.tool_template
        # Two prunings of one vocabulary can agree on every token of the system prompt.
        self._pruning = [str(header.metadata[PRUNED_VOCABULARY])] if PRUNED_VOCABULARY in header.metadata else []
        self._store, self.speculates = store, speculate
        self.max_reply_tokens = min(self._defaults.reply_tokens, self.context // 4)
        self._caches: dict[str, tuple[object, PromptCache]] = {}  # by cache key, each with the inputs that built it
        self._unsaved = UnsavedTokens()  # of the main conversation
        self._prefilled, self._usage_ahead = "", Usage()  # the encoding whose system prompt was read ahead

    @property
    def context(self) -> int:
        return self.engine.loaded.context

    @cached_property
    def _source_with_tools(self) -> str:
        with suppress(RefusedError):
            if (
                self._tool_template
                and ChatTemplate(self._tool_template, self.engine.loaded, thinking=False).calls.format
            ):
                return self._tool_template
        return self._source

    @cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(self._source_with_tools, self.engine.loaded, thinking=False)

    @property
    def supports_tools(self) -> bool:
        return self._template.calls.format is not None

    @property
    def warnings(self) -> list[str]:
        """What the user should know about this model before a task starts."""
        if self._template.calls.writes_calls and not self.supports_tools:
            return [
                f"{self._name} writes tool calls in a format that is unsupported, so it is run as a model "
                "that was not trained on tools."
            ]
        return []

    @property
    def can_reason(self) -> bool:
        has_own_tags = self._template.layout.reasoning != THINK_TAGS
        return has_own_tags or "think>" in self._source or "thinking" in self._source

    def count(self, text: str) -> int:
        return self.engine.count(text)

    def tokenize_plain(self, text: str, *, parses_special: bool) -> list[int]:
        """A whole prompt, with no chat template."""
        return self.engine.tokenize(self._template.render_plain(text, parses_special=parses_special))

    def generate(self, request: Generate, stop: Event) -> Iterator[Update | Generation]:
        return (self._generate_with or self.engine.generate)(request, stop)

    def measure(self, request: Request) -> int:
        return len(self.cache_for(request).encode(request.messages).tokens)

    def complete(self, request: Request, stop: Event) -> Generator[Delta, None, Completion]:
        cache = self.cache_for(request)
        previous, transcript = cache.transcript.tokens, cache.encode(request.messages)
        self._check_room(transcript)
        whole = not previous or transcript.tokens[: len(previous)] != previous
        added = transcript.tokens if whole else transcript.tokens[len(previous) :]
        prompt = Tokens(tuple(added), transcript.in_reasoning, cache.encoding, whole)

        formats, layout = cache.template.formats, cache.template.layout
        parser = ReplyParser(request.tools, starts_in_reasoning=transcript.in_reasoning, formats=formats, layout=layout)
        parser.continues_text = isinstance(request.messages[-1], AssistantMessage) and not transcript.in_reasoning
        reasoning = ReasoningTracker(transcript.in_reasoning, layout.sampled_reasoning)
        generation = yield from self._stream_reply(request, cache, transcript, parser, reasoning, stop)
        self._check_room(transcript)  # a larger plan may have failed to load
        message, error = parser.message(cut_off=generation.finish != "stop", id_seed=len(transcript.tokens))
        if generation.tokens or generation.finish != "cancelled":
            transcript.append([message], generation.tokens, in_reasoning=reasoning.is_open)
        cache.transcript = transcript
        self._save_state_if_due(request, generation, len(transcript.tokens))
        yield from parser.flush()
        sampled = Tokens(generation.tokens, reasoning.is_open, cache.encoding)
        usage, self._usage_ahead = self._usage_ahead + usage_of(generation), Usage()
        return Completion(message, generation.finish, error, usage, len(transcript.tokens), prompt, sampled)

    def prefill(self, request: Request, stop: Event) -> Iterator[Prefill]:
        cache = self.cache_for(request)
        if self._prefilled == cache.encoding or not 0 < cache.system_tokens < self.context - 1:
            return
        prefix = self._shared_prefix(cache)
        # One token past the system prompt, since a state is restored only if some token follows it.
        tokens = cache.encode([request.messages[0], UserMessage("-")]).tokens[: cache.system_tokens + 1]
        states = (prefix.file.path,) if prefix else ()
        ahead = Generate(
            tokens, 0, Sampling(), saved_states=states, shared_prefix=prefix, checkpoint_at=cache.system_tokens
        )
        for update in self.generate(ahead, stop):
            if isinstance(update, Generation):
                self._usage_ahead += usage_of(update)
                self._prefilled = "" if update.finish == "cancelled" else cache.encoding
            elif not isinstance(update, str):
                yield Prefill(int(update.done), int(update.total))

    def decode_ahead(self, *, is_on: bool) -> None:
        self.engine.decode_ahead(is_on=is_on)

    def restore(self, request: Request, tokens: Tokens) -> None:
        cache = self.cache_for(request)
        cache.transcript = TokenTranscript()
        if tokens.encoding == cache.encoding:
            cache.transcript.append(request.messages, tokens.ids, in_reasoning=tokens.in_reasoning)

    def save_state(self) -> bool:
        store = self._store
        file = StateFile(store.conversation, store.max_bytes) if store and store.conversation else None
        if self._unsaved.count and file and self.engine.save_state(file):
            self._unsaved.count = 0
        return not self._unsaved.count

    def interrupt(self) -> None:
        self.engine.kill_if_busy()

    def cache_for(self, request: Request) -> PromptCache:
        system, settings = request.messages[0], request.settings
        assert isinstance(system, SystemMessage)
        inputs = system, list(request.tools.items()), settings.thinking, settings.today, settings.template_variables
        cached = self._caches.get(request.cache_key)
        if cached and cached[0] == inputs:
            return cached[1]
        loaded = self.engine.loaded
        source = self._source_with_tools if request.tools else self._source
        template = ChatTemplate(
            source, loaded, thinking=settings.thinking, today=settings.today, variables=settings.template_variables
        )
        style = tool_style(template, request.tools, self._defaults.dialect)
        cache = PromptCache(template, style, system, self.engine.tokenize, (*loaded.special_tokens, *self._pruning))
        self._caches[request.cache_key] = inputs, cache
        return cache

    def _check_room(self, transcript: TokenTranscript) -> None:
        if len(transcript.tokens) >= self.context:
            raise ContextFullError(len(transcript.tokens), self.context)

    def _stream_reply(
        self,
        request: Request,
        cache: PromptCache,
        transcript: TokenTranscript,
        parser: ReplyParser,
        reasoning: ReasoningTracker,
        stop: Event,
    ) -> Generator[Delta, None, Generation]:
        halt, answer, is_complete = LinkedEvent(stop), "", False
        for update in self.generate(self._engine_request(request, cache, transcript), halt):
            if isinstance(update, Generation):
                generation = update
            elif isinstance(update, str):
                reasoning.feed(update)
                if is_complete:  # a reply that was decoded ahead may go on for long
                    continue
                for fragment in parser.feed(update):
                    if isinstance(fragment, Text):
                        answer += fragment.text
                    yield fragment
                if request.stop_when and request.stop_when(answer):
                    is_complete = True
                    halt.set()
            else:
                yield Prefill(int(update.done), int(update.total))
        return replace(generation, finish="stop") if is_complete and not stop.is_set() else generation

    def _engine_request(self, request: Request, cache: PromptCache, transcript: TokenTranscript) -> Generate:
        settings, store, length = request.settings, self._store, len(transcript.tokens)
        sampling = settings.sampling or self._defaults.sampling
        limit = min(self.max_reply_tokens, self.context - length, request.max_tokens or self.context)
        budget = limit // 2 if settings.thinking_budget is None else min(settings.thinking_budget, limit * 3 // 4)
        prefix = self._shared_prefix(cache)
        states = [None if request.cache_key else store.conversation, prefix.file.path] if store and prefix else []
        branch = length - 1 if request.later_seeds else None  # a retry evaluates the last token again, for its logits
        if request.may_be_edited:
            branch = transcript.before_last or cache.system_tokens
        return Generate(
            transcript.tokens[:],
            limit,
            sampling if settings.temperature is None else replace(sampling, temperature=settings.temperature),
            seed=turn_seed(settings.seed, length),
            grammar=request.grammar or cache.style.grammar(request.tool_choice, request.messages),
            json_schema=request.json_schema,
            end_tokens=self._end_tokens(cache.template),
            starts_in_reasoning=transcript.in_reasoning,
            reasoning_tags=cache.template.layout.sampled_reasoning,
            thinking_budget=budget,
            speculate=self.speculates,
            lookup_texts=(request.prediction,) if request.prediction else cache.style.lookup_texts(request.messages),
            call_markup=cache.style.call_markup,
            saved_states=tuple(filter(None, states)),
            shared_prefix=prefix,
            checkpoint_at=branch,
            ends_with_code=request.ends_with_code,
            later_seeds=tuple(turn_seed(seed, length) for seed in request.later_seeds),
            chance_of_later=request.chance_of_later,
        )

    def _shared_prefix(self, cache: PromptCache) -> SharedPrefix | None:
        if not (store := self._store):
            return None
        name = digest(cache.encoding, self.engine.path.resolve(), self.engine.plan.layout.kv_type)
        return SharedPrefix(cache.system_tokens, StateFile(store.system_prompts / f"{name}.state", store.max_bytes))

    def _end_tokens(self, template: ChatTemplate) -> tuple[int, ...]:
        names = {*self._defaults.end_tokens, *template.end_of_turn} & set(self.engine.loaded.special_tokens)
        return tuple(self.engine.tokenize((name,))[-1] for name in sorted(names))

    def _save_state_if_due(self, request: Request, generation: Generation, length: int) -> None:
        if request.cache_key:
            self._unsaved.count = 0  # the engine now holds another conversation
            return
        self._unsaved.add(generation)
        if self._unsaved.are_worth_saving(length):
            self.save_state()


def usage_of(generation: Generation) -> Usage:
    return Usage(
        generation.prompt_tokens_evaluated,
        len(generation.tokens),
        generation.prefill_seconds,
        generation.tokens_decoded,
        generation.decode_seconds,
    )
