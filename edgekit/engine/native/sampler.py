"""Choose the next token, under a grammar if there is one."""

import ctypes
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native import log
from edgekit.engine.native.context import check_finite
from edgekit.engine.native.model import Model
from edgekit.engine.protocol import Generate

_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])  # struct llama_token_data
_ROWS = 64


class Sampler:
    def __init__(self, model: Model, request: Generate) -> None:
        self._top_k = request.sampling.top_k
        self._grammar = None
        if request.grammar:
            self._grammar = llama_cpp.llama_sampler_init_grammar(model.vocabulary, request.grammar.encode(), b"root")
            if not self._grammar:
                raise log.failure("parse the grammar", "Correct the grammar.")
        self._chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
        for stage in (
            llama_cpp.llama_sampler_init_top_k(request.sampling.top_k),
            llama_cpp.llama_sampler_init_temp(request.sampling.temperature),
            llama_cpp.llama_sampler_init_top_p(request.sampling.top_p, 1),
            llama_cpp.llama_sampler_init_dist(llama_cpp.LLAMA_DEFAULT_SEED if request.seed is None else request.seed),
        ):
            llama_cpp.llama_sampler_chain_add(self._chain, stage)

    def close(self) -> None:
        for sampler in filter(None, (self._chain, self._grammar)):
            llama_cpp.llama_sampler_free(sampler)

    def sample(self, logits: NDArray[np.float32], *, constrained: bool) -> int:
        """Sample a token. Unless it is `constrained`, the grammar neither restricts it nor advances."""
        token = _apply_samplers(logits, top_k_candidates(logits, self._top_k), self._chain)
        if self._grammar and constrained:
            # Filtering the whole vocabulary is slow, so it is done only when the first sample breaks the grammar.
            if not self._allows(token):
                token = _apply_samplers(logits, np.arange(len(logits)), self._grammar, self._chain)
            llama_cpp.llama_sampler_accept(self._grammar, token)
        return token

    def _allows(self, token: int) -> bool:
        candidate = np.array([(token, 0, 0)], _CANDIDATE)
        llama_cpp.llama_sampler_apply(self._grammar, ctypes.byref(_native_view(candidate)))
        return bool(np.isfinite(candidate["logit"][0]))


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


def _apply_samplers(logits: NDArray[np.float32], tokens: NDArray[np.intp], *samplers: Any) -> int:
    candidates = np.zeros(len(tokens), _CANDIDATE)
    candidates["id"], candidates["logit"] = tokens, logits[tokens]
    view = _native_view(candidates)
    for sampler in samplers:
        llama_cpp.llama_sampler_apply(sampler, ctypes.byref(view))
    return int(view.data[view.selected].id)


def _native_view(candidates: NDArray[np.void]) -> Any:
    data = candidates.ctypes.data_as(llama_cpp.llama_token_data_p)
    return llama_cpp.llama_token_data_array(data, len(candidates), -1, False)
