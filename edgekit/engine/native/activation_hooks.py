"""Graph hooks for the quantizer: record each weight's input activations, or swap in a quantized weight."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.logits import kl_divergences, log_probabilities
from edgekit.engine.native import ggml
from edgekit.engine.native.context import Context, GraphHook
from edgekit.engine.protocol import AllLogits, MeasureSensitivity, RecordActivations

_CHUNK_ROWS = 4096


def all_logits(context: Context, request: AllLogits) -> NDArray[np.float32]:
    if request.clear_cache:
        context.clear()
    return context.all_logits(request.tokens)


def record_activations(context: Context, request: RecordActivations) -> dict[tuple[str, ...], NDArray[Any]]:
    recorder = _ActivationRecorder()
    _run(context, request.tokens, recorder)
    return recorder.inputs()


def measure_sensitivity(context: Context, request: MeasureSensitivity) -> float:
    baseline = _baseline(context, request.tokens)
    changed = log_probabilities(_run(context, request.tokens, _WeightSwap(request)))
    return float(kl_divergences(baseline, changed).mean())


@lru_cache(maxsize=1)
def _baseline(context: Context, tokens: tuple[int, ...]) -> NDArray[np.float32]:
    return log_probabilities(_run(context, tokens, None))


def _run(context: Context, tokens: Sequence[int], hook: GraphHook | None) -> NDArray[np.float32]:
    context.clear()
    context.hook = hook
    try:
        return context.all_logits(tokens)
    finally:
        context.hook = None


def _op_and_weight(address: int) -> tuple[bytes, str]:
    """A node's operation, and the name of the weight that it multiplies by or looks up in."""
    node = ggml.GgmlTensor.from_address(address)
    operation = ggml.operation_name(node.op)
    if operation not in (b"MUL_MAT", b"GET_ROWS"):
        return operation, ""
    # A weight copied to a GPU for one operation is named "CUDA0#blk.0.ffn_up.weight#0".
    parts = ggml.tensor_name(node.src[0]).decode().split("#")
    name = parts[1] if len(parts) > 1 else parts[0]
    return operation, name if name.endswith(".weight") else ""


class _ActivationRecorder:
    def __init__(self) -> None:
        self._weights: dict[int, list[str]] = defaultdict(list)  # names, by their input's address
        self._rows: dict[int, NDArray[Any]] = {}

    def wants(self, node: int) -> bool:
        operation, weight = _op_and_weight(node)
        return operation == b"MUL_MAT" and bool(weight)

    def on_computed(self, node: int) -> None:
        source = ggml.GgmlTensor.from_address(node).src[1]
        self._weights[source].append(_op_and_weight(node)[1])
        if source not in self._rows:
            import ml_dtypes  # here, because beside llama.cpp it takes most of a second to import

            self._rows[source] = ggml.read_rows(source).astype(ml_dtypes.bfloat16)

    def inputs(self) -> dict[tuple[str, ...], NDArray[Any]]:
        passes = defaultdict(list)  # a looped model uses each matrix more than once
        for source, names in self._weights.items():
            passes[tuple(sorted(names))].append(self._rows.pop(source))
        return {names: np.concatenate(passes.pop(names)) for names in list(passes)}


class _WeightSwap:
    def __init__(self, request: MeasureSensitivity) -> None:
        self._request = request

    def wants(self, node: int) -> bool:
        return _op_and_weight(node)[1] == self._request.tensor

    def on_computed(self, node: int) -> None:
        weight, source = ggml.GgmlTensor.from_address(node).src[:2]
        qtype, inputs = gguf.GGMLQuantizationType[self._request.type], ggml.read_rows(source)
        rounded = np.memmap(self._request.rounded, np.uint8, "r").reshape(
            ggml.GgmlTensor.from_address(weight).ne[1], -1
        )
        if _op_and_weight(node)[0] == b"GET_ROWS":
            result = gguf.dequantize(rounded[inputs.ravel()], qtype)
        else:
            chunks = (rounded[start : start + _CHUNK_ROWS] for start in range(0, len(rounded), _CHUNK_ROWS))
            result = np.hstack([inputs @ gguf.dequantize(chunk, qtype).T for chunk in chunks])
        ggml.write_rows(node, np.ascontiguousarray(result, np.float32))
