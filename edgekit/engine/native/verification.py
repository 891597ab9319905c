"""Verify a draft: evaluate its tokens in one batch, and roll back those that the sampler does not choose.

A draft only decides what is evaluated in advance. Every token is still sampled from the logits for the tokens
before it, so speculation does not change the output's distribution.
"""

from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native.context import Context
from edgekit.engine.native.parallel import ParallelReplies
from edgekit.engine.speculative.speculator import Speculator


class DraftVerifier:
    """Evaluates one reply's tokens. Without a speculator, it evaluates them one at a time."""

    def __init__(
        self,
        context: Context,
        speculator: Speculator | None,
        parallel: ParallelReplies,
        ends_turn: Callable[[int], bool],
        kept: int,
    ) -> None:
        """Checkpoints up to the position `kept` outlast the drafts' own."""
        self._context = context
        self._speculator = speculator
        self._parallel = parallel
        self._ends_turn = ends_turn
        self._kept = kept
        self._unverified: deque[int] = deque()  # draft tokens at the end of the cache
        self.drafted = self.accepted = 0

    def logits_after(self, tokens: Sequence[int], remaining: int) -> NDArray[np.float32]:
        """The logits after the tokens sampled since the last call. The reply may take `remaining` more."""
        accepted = len(tokens) == 1 and bool(self._unverified) and tokens[0] == self._unverified[0]
        if self._speculator:
            for token in tokens:
                self._speculator.append(token, accepted=accepted)
        if accepted:
            self._unverified.popleft()
            self.accepted += 1
        elif tokens:
            self._evaluate([*self._roll_back(), *tokens], remaining)
        return self._context.logits(before_last=len(self._unverified))

    def finish(self) -> None:
        """Remove unverified tokens from the cache."""
        self._context.extend(self._roll_back())
        self._context.wait()

    def _roll_back(self) -> Sequence[int]:
        """Drop the unverified tokens. Returns accepted ones that a recurrent model lost too, for the next batch."""
        if not (self._unverified and self._speculator):
            return ()
        started = perf_counter()
        if lost := self._context.rewind(len(self._context.tokens) - len(self._unverified)):
            self._speculator.policy.record_state_copy(perf_counter() - started)
        self._unverified.clear()
        return lost

    def _evaluate(self, pending: list[int], remaining: int) -> None:
        """Evaluate sampled tokens, and in the same batch a new draft, or else a token of each later try."""
        context, speculator = self._context, self._speculator
        if len(pending) > context.ubatch:
            context.extend(pending[:-1])
            pending = pending[-1:]
        if speculator is None:
            context.evaluate(pending)
            return
        max_tokens = min(context.max_outputs - 1, context.ubatch - len(pending), remaining - 1)
        draft = speculator.draft(max_tokens, len(pending), self._ends_turn)
        started = perf_counter()
        is_one_token = len(pending) + len(draft) == 1  # a recurrent model takes only equal lengths in one pass
        if is_one_token and (forks := self._parallel.pending()) and speculator.policy.parallel_pays(len(forks)):
            self._parallel.evaluate(forks, beside=pending)
            context.wait()
            speculator.policy.costs.record(1 + len(forks), perf_counter() - started)
            return
        if draft and context.checkpoint(replacing_after=self._kept):
            speculator.policy.record_state_copy(perf_counter() - started)
            started = perf_counter()
        context.evaluate(pending + draft, outputs=1 + len(draft))
        context.wait()
        speculator.policy.record_batch(len(pending) + len(draft), perf_counter() - started)
        self._unverified += draft
        self.drafted += len(draft)
