"""Watch a model's matrices at work, or swap one for its rounded form."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native import ggml
from edgekit.engine.native.model import Context, Watcher
from edgekit.engine.protocol import AllLogits, Observe, Probe
from edgekit.engine.scores import kl_divergences, log_probabilities

_ROWS_AT_ONCE = 4096


def all_logits(context: Context, request: AllLogits) -> NDArray[np.float32]:
    if request.afresh:
        context.clear()
    return context.all_logits(request.tokens)


def observe(context: Context, request: Observe) -> dict[tuple[str, ...], NDArray[Any]]:
    recorder = _Recorder()
    _run(context, request.tokens, recorder)
    return recorder.inputs()


def probe(context: Context, request: Probe) -> float:
    base = _base(context, request.tokens)
    changed = log_probabilities(_run(context, request.tokens, _Substitute(request)))
    return float(kl_divergences(base, changed).mean())


@lru_cache(maxsize=1)
def _base(context: Context, tokens: tuple[int, ...]) -> NDArray[np.float32]:
    return log_probabilities(_run(context, tokens, None))


def _run(context: Context, tokens: Sequence[int], watcher: Watcher | None) -> NDArray[np.float32]:
    context.clear()
    context.watcher = watcher
    try:
        return context.all_logits(tokens)
    finally:
        context.watcher = None


def _use(address: int) -> tuple[bytes, str]:
    """A node's operation, and the name of the weight that it multiplies by or looks up in."""
    node = ggml.Tensor.from_address(address)
    operation = ggml.operation_name(node.op)
    if operation not in (b"MUL_MAT", b"GET_ROWS"):
        return operation, ""
    # A weight copied to a GPU for one operation is named "CUDA0#blk.0.ffn_up.weight#0".
    parts = ggml.tensor_name(node.src[0]).decode().split("#")
    name = parts[1] if len(parts) > 1 else parts[0]
    return operation, name if name.endswith(".weight") else ""


class _Recorder:
    def __init__(self) -> None:
        self._readers: dict[int, list[str]] = defaultdict(list)  # by the input's address
        self._rows: dict[int, NDArray[Any]] = {}

    def wants(self, node: int) -> bool:
        operation, weight = _use(node)
        return operation == b"MUL_MAT" and bool(weight)

    def see(self, node: int) -> None:
        source = ggml.Tensor.from_address(node).src[1]
        self._readers[source].append(_use(node)[1])
        if source not in self._rows:
            import ml_dtypes  # here, because beside llama.cpp it takes most of a second to import

            self._rows[source] = ggml.read_rows(source).astype(ml_dtypes.bfloat16)

    def inputs(self) -> dict[tuple[str, ...], NDArray[Any]]:
        passes = defaultdict(list)  # a looped model uses each matrix more than once
        for source, names in self._readers.items():
            passes[tuple(sorted(names))].append(self._rows.pop(source))
        return {names: np.concatenate(passes.pop(names)) for names in list(passes)}


class _Substitute:
    def __init__(self, request: Probe) -> None:
        self._request = request

    def wants(self, node: int) -> bool:
        return _use(node)[1] == self._request.tensor

    def see(self, node: int) -> None:
        weight, source = ggml.Tensor.from_address(node).src[:2]
        kind, given = gguf.GGMLQuantizationType[self._request.type], ggml.read_rows(source)
        rounded = np.memmap(self._request.rounded, np.uint8, "r").reshape(ggml.Tensor.from_address(weight).ne[1], -1)
        if _use(node)[0] == b"GET_ROWS":
            result = gguf.dequantize(rounded[given.ravel()], kind)
        else:
            slabs = (rounded[start : start + _ROWS_AT_ONCE] for start in range(0, len(rounded), _ROWS_AT_ONCE))
            result = np.hstack([given @ gguf.dequantize(slab, kind).T for slab in slabs])
        ggml.write_rows(node, np.ascontiguousarray(result, np.float32))
