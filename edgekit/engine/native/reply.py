"""Sample one reply's tokens, whichever sequence computes their logits."""

import codecs

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native.model import Model
from edgekit.engine.native.sampler import Sampler
from edgekit.engine.protocol import FinishReason, Generate
from edgekit.engine.reasoning import ReasoningTracker

_FENCE = "```"


class Reply:
    def __init__(self, model: Model, request: Generate) -> None:
        self.request, self._model = request, model
        self.tokens: list[int] = []
        self.pieces: list[str] = []  # their text, as it is streamed
        self._answer_start = 0  # among the pieces
        self.finish: FinishReason | None = None
        self._sampler = Sampler(model, request)
        self._reasoning = ReasoningTracker(request.starts_in_reasoning, request.reasoning_tags)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")  # a character may span tokens
        for token in request.prompt[len(request.prompt) - request.resumed :]:
            self._sampler.replay(token, constrained=not self._reasoning.is_open)
            self._reasoning.feed(self._decoder.decode(model.piece(token)))

    def close(self) -> None:
        self._sampler.close()

    @property
    def remaining(self) -> int:
        return self.request.max_tokens - len(self.tokens)

    @property
    def may_be_over(self) -> bool:
        """Whether it has just closed a code block, after which its reader may want no more."""
        if not (self.request.ends_with_code and self.pieces and "`" in self.pieces[-1]) or self._reasoning.is_open:
            return False
        text = "".join(self.pieces[self._answer_start :]).rstrip()
        return text.endswith(_FENCE) and text.count(_FENCE) % 2 == 0

    def ends_turn(self, token: int) -> bool:
        request = self.request
        return request.stop_at_eos and (token in request.end_tokens or self._model.is_end_of_generation(token))

    def sample(self, logits: NDArray[np.float32]) -> list[int]:
        """The tokens that are added: usually one, but none at the end, and several to close the reasoning."""
        request, reasoning = self.request, self._reasoning
        sampled = [self._sampler.sample(logits, constrained=not reasoning.is_open)]
        ends, budget = self.ends_turn(sampled[0]), request.thinking_budget
        over_budget = budget is not None and request.resumed + len(self.tokens) >= budget
        if reasoning.is_open and (over_budget or (ends and (request.grammar or request.json_schema))):
            sampled = self._model.tokenize_continuation(request.reasoning_tags.forced_close)[: self.remaining]
        elif ends:
            self.finish = "stop"
            return []
        self.tokens += sampled
        if text := self._decoder.decode(b"".join(map(self._model.piece, sampled))):
            self._answer_start += reasoning.is_open
            reasoning.feed(text)
            self.pieces.append(text)
        if not self.remaining:
            self.finish = "length"
        return sampled
