"""Measure sensitivity without rounding anything: add to a matrix's product the noise that GPTQ would leave."""

import zlib
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.logits import kl_divergences, log_probabilities
from edgekit.engine.native import ggml
from edgekit.engine.native.activation_hooks import Recorder, StartAt
from edgekit.engine.native.blas import Rows, with_blas
from edgekit.engine.native.context import Context
from edgekit.engine.native.sublayers import skipping
from edgekit.engine.protocol import MeasureSensitivity
from edgekit.engine.sinks import are_massive, relative_sizes

# Fitted to GPTQ's error on held-out text, for matrices of SmolLM2.
_ERROR_LEFT = 0.65
_CAP_QUANTILE, _CAP_FACTOR = 0.9, 10
_ROWS_AT_ONCE = 8192
_TOKENS_AT_ONCE = 32


def measure_sensitivity(context: Context, request: MeasureSensitivity) -> float:
    baseline, streams = _baseline(context, request.tokens, request.streams)
    # Rounding keeps the attention sinks almost exact, so they get no noise.
    sizes = np.array([relative_sizes(rows) for rows in streams.values()]).reshape(-1, len(request.tokens))
    others = np.flatnonzero(~are_massive(sizes)[1:]) + 1
    context.clear()
    with skipping() as skipper:
        hook = with_blas(context, _Noise(request.errors, others), skipper)
        if request.start:
            hook = StartAt(request.start, streams[request.start], hook, skipper)
        with context.hooked(hook):
            logits = context.all_logits(request.tokens)
    parts = (slice(start, start + _TOKENS_AT_ONCE) for start in range(0, len(logits), _TOKENS_AT_ONCE))
    return sum(float(kl_divergences(baseline[at], log_probabilities(logits[at])).sum()) for at in parts) / len(logits)


@lru_cache(maxsize=1)
def _baseline(context: Context, tokens: tuple[int, ...], nodes: tuple[str, ...]) -> tuple[Rows, dict[str, Rows]]:
    context.clear()
    recorder = Recorder(nodes)
    with skipping() as skipper, context.hooked(with_blas(context, recorder, skipper)):
        logits = context.all_logits(tokens)
    return log_probabilities(logits), {name: rows for name, (rows,) in recorder.streams.items()}


class _Noise:
    def __init__(self, errors: Mapping[str, Rows], positions: NDArray[np.intp]) -> None:
        self._errors, self._positions = errors, positions

    def wants(self, node: int) -> bool:
        return ggml.op_and_weight(node)[1] in self._errors

    def on_computed(self, node: int) -> None:
        operation, weight = ggml.op_and_weight(node)
        # The same noise in every request, so that two layouts differ by their types alone.
        random, errors = np.random.default_rng(zlib.crc32(weight.encode())), self._errors[weight]
        inputs, result = ggml.read_rows(ggml.GgmlTensor.from_address(node).src[1]), ggml.read_rows(node)
        if operation == b"GET_ROWS":
            tokens, at = np.unique(inputs.ravel(), return_inverse=True)
            result += (random.standard_normal((len(tokens), result.shape[1]), np.float32) * errors[tokens, None])[at]
        else:
            exposed = _exposed_inputs(inputs[self._positions])
            for start in range(0, len(errors), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                noise = random.standard_normal((len(exposed), len(errors[rows])), np.float32)
                result[self._positions, rows] += exposed @ (noise * errors[rows])
        ggml.write_rows(node, result)


def _exposed_inputs(inputs: Rows) -> Rows:
    """A square root of the tokens' Gram matrix, less its strongest directions: GPTQ cancels the error along those."""
    strengths, directions = np.linalg.eigh(inputs @ inputs.T)
    cap = _CAP_FACTOR * np.quantile(strengths[-inputs.shape[1] :], _CAP_QUANTILE)
    root: Rows = (directions * np.sqrt(_ERROR_LEFT * np.clip(strengths, 0, max(cap, 0)))).astype(np.float32)
    return root
