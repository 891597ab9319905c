"""An append-only transcript of token ids, so that the engine never reads anything twice."""

from collections.abc import Iterator, Sequence
from threading import Event

from edgekit.engine.engine import Engine
from edgekit.engine.protocol import Generate, Generation, Update
from edgekit.engine.template import ChatTemplate, Message, ToolSchemas
from edgekit.errors import RefusedError
from edgekit.model.catalog import Sampling

_LONGEST_REPLY = 8192
_SHORTEST_REPLY = 64


class ContextFullError(RefusedError):
    def __init__(self, needed: int, context: int) -> None:
        super().__init__(
            f"This needs {needed:,} tokens and room for a reply, but the context holds {context:,}. "
            "Give a shorter task, or a larger --ctx."
        )


class Conversation:
    """Call `add` and `reply` in turn."""

    def __init__(
        self, engine: Engine, template: ChatTemplate, tools: ToolSchemas, sampling: Sampling, seed: int | None = None
    ) -> None:
        self._engine = engine
        self._template = template
        self._tools = tools
        self._sampling = sampling
        self._seed = seed
        self.context = engine.loaded.context
        self.tokens: list[int] = []
        self.has_replied = False
        self.reply_starts_in_reasoning = False

    def add(self, messages: Sequence[Message]) -> None:
        """Append messages, or raise `ContextFullError` and change nothing."""
        render = self._template.continuation if self.tokens else self._template.opening
        pieces = render(messages, self._tools)
        added = self._engine.tokenize(pieces)
        needed = len(self.tokens) + len(added)
        if needed + _SHORTEST_REPLY > self.context:
            raise ContextFullError(needed, self.context)
        self.tokens += added
        self.reply_starts_in_reasoning = pieces[-1].rstrip().endswith("<think>")

    def reply(self, stop: Event, grammar: str | None = None) -> Iterator[Update | Generation]:
        """Stream the model's turn, ending with its `Generation`. Sampled tokens are kept, never re-tokenized."""
        limit = min(_LONGEST_REPLY, self.context // 4, self.context - len(self.tokens))
        # One seed for every turn would replay the same random numbers each time.
        seed = None if self._seed is None else (self._seed + len(self.tokens)) % 2**31
        request = Generate(tuple(self.tokens), limit, self._sampling, seed, grammar)
        for update in self._engine.generate(request, stop):
            if isinstance(update, Generation):
                self.tokens += update.tokens
                self.has_replied = self.has_replied or bool(update.tokens)
            yield update
