"""Choose the next token, under a grammar if there is one."""

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native.candidates import choose
from edgekit.engine.native.constraints import Constraint, Grammar, JsonSchema
from edgekit.engine.native.context import check_finite
from edgekit.engine.native.model import Model
from edgekit.engine.protocol import Generate

_ROWS = 64
_PENALTY_WINDOW = 64  # llama.cpp's default


class Sampler:
    def __init__(self, model: Model, request: Generate) -> None:
        sampling = request.sampling
        self._top_k = sampling.top_k
        self._constraints: list[Constraint] = [Grammar(model, request.grammar)] if request.grammar else []
        if request.json_schema:
            self._constraints.append(JsonSchema(model, request.json_schema))
        self._chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
        penalties = sampling.repeat_penalty, sampling.frequency_penalty, sampling.presence_penalty
        if penalties != (1, 0, 0):
            stage = llama_cpp.llama_sampler_init_penalties(model.vocabulary_size, _PENALTY_WINDOW, *penalties)
            llama_cpp.llama_sampler_chain_add(self._chain, stage)
            self._top_k += _PENALTY_WINDOW if self._top_k else 0  # so many of the best may fall behind
        for stage in (
            llama_cpp.llama_sampler_init_top_k(sampling.top_k),
            llama_cpp.llama_sampler_init_temp(sampling.temperature),
            llama_cpp.llama_sampler_init_top_p(sampling.top_p, 1),
            llama_cpp.llama_sampler_init_min_p(sampling.min_p, 1),
            llama_cpp.llama_sampler_init_dist(llama_cpp.LLAMA_DEFAULT_SEED if request.seed is None else request.seed),
        ):
            llama_cpp.llama_sampler_chain_add(self._chain, stage)

    def close(self) -> None:
        llama_cpp.llama_sampler_free(self._chain)
        for constraint in self._constraints:
            constraint.close()

    def sample(self, logits: NDArray[np.float32], *, constrained: bool) -> int:
        """Sample a token. Unless it is `constrained`, the grammar neither restricts it nor advances."""
        token = choose(self._chain, top_k_candidates(logits, self._top_k), logits)
        if self._constraints and constrained:
            if len(self._constraints) > 1:
                token = self._settle(token, logits)
            (constraint,) = self._constraints
            # Filtering the whole vocabulary is slow, so it is done only when the first sample breaks the grammar.
            if not constraint.allows(token):
                token = choose(self._chain, constraint.allowed(), logits)
            constraint.accept(token)
        llama_cpp.llama_sampler_accept(self._chain, token)
        return token

    def replay(self, token: int, *, constrained: bool) -> None:
        """Follow a token that was sampled earlier. One that no constraint allows was inserted, not sampled."""
        if constrained and any(constraint.allows(token) for constraint in self._constraints):
            self._keep_first_allowing(token).accept(token)
        llama_cpp.llama_sampler_accept(self._chain, token)

    def _settle(self, token: int, logits: NDArray[np.float32]) -> int:
        """The first token decides between the constraints. Returns it, or one that some constraint allows."""
        if not any(constraint.allows(token) for constraint in self._constraints):
            allowed = np.concatenate([constraint.allowed() for constraint in self._constraints])
            token = choose(self._chain, np.unique(allowed), logits)
        self._keep_first_allowing(token)
        return token

    def _keep_first_allowing(self, token: int) -> Constraint:
        kept = next(constraint for constraint in self._constraints if constraint.allows(token))
        for constraint in self._constraints:
            if constraint is not kept:
                constraint.close()
        self._constraints = [kept]
        return kept


def top_k_candidates(logits: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """A small superset of the `count` tokens with the highest logits; all tokens for 0.

    llama.cpp would copy and sort through the whole vocabulary for every token. With the logits laid out
    as a table, the highest all lie in the columns with the highest maxima, or in what is left over.
    """
    columns = len(logits) // _ROWS
    if not 0 < count < columns:
        return np.arange(len(check_finite(logits)))
    maxima = check_finite(logits[: _ROWS * columns].reshape(_ROWS, columns).max(axis=0))
    tokens = np.arange(0, _ROWS * columns, columns)[:, None] + maxima.argpartition(-count)[-count:]
    return np.concatenate((tokens.ravel(), np.arange(_ROWS * columns, len(logits))))
