"""Hand candidate tokens to llama.cpp's samplers."""

import ctypes
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]
TokenIds = NDArray[np.intp]

_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])  # struct llama_token_data


def choose(sampler: Any, tokens: TokenIds, logits: Logits) -> int:
    """`logits` are of the whole vocabulary."""
    candidates = _candidates(tokens, logits[tokens])
    view = _apply(sampler, candidates)
    return int(view.data[view.selected].id)


def allowed_by(grammar: Any, tokens: TokenIds) -> TokenIds:
    _apply(grammar, candidates := _candidates(tokens, 0))
    allowed: TokenIds = tokens[np.isfinite(candidates["logit"])]
    return allowed


def _candidates(tokens: TokenIds, logits: Logits | float) -> NDArray[np.void]:
    candidates = np.zeros(len(tokens), _CANDIDATE)
    candidates["id"], candidates["logit"] = tokens, logits
    return candidates


def _apply(sampler: Any, candidates: NDArray[np.void]) -> Any:
    data = candidates.ctypes.data_as(llama_cpp.llama_token_data_p)
    view = llama_cpp.llama_token_data_array(data, len(candidates), -1, False)
    llama_cpp.llama_sampler_apply(sampler, ctypes.byref(view))
    return view
