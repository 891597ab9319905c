"""Multiply by unquantized weights with numpy. On a CPU, its BLAS takes a batch of tokens faster than ggml does."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

from edgekit.engine.native import ggml
from edgekit.engine.native.context import Context, GraphHook
from edgekit.engine.native.library import bind
from edgekit.engine.native.sublayers import Skipper

Rows = NDArray[np.float32]

_VALUES_AT_ONCE = 2**22
_TO_F32 = {
    kind: bind(f"ggml_{name}_to_fp32_row", None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    for kind, name in ((GGMLQuantizationType.F16, "fp16"), (GGMLQuantizationType.BF16, "bf16"))
}


def with_blas(context: Context, hook: GraphHook, skipper: Skipper) -> GraphHook:
    return _BlasProducts(hook, skipper, context.threads) if context.is_on_cpu else hook


class _BlasProducts:
    """Computes those products before another hook sees them."""

    def __init__(self, then: GraphHook, skipper: Skipper, threads: int) -> None:
        self._then, self._skipper, self._threads = then, skipper, threads
        self._multiplies = self._hands_on = False  # for the node that is wanted

    def wants(self, node: int) -> bool:
        operation, weight = ggml.op_and_weight(node)
        self._hands_on = self._then.wants(node)
        self._multiplies = operation == b"MUL_MAT" and bool(weight) and _is_plain(ggml.GgmlTensor.from_address(node))
        if self._multiplies:
            self._skipper.skip(node)
        return self._multiplies or self._hands_on

    def on_computed(self, node: int) -> None:
        if self._multiplies:
            _multiply(node, self._threads)
            self._skipper.restore_last()  # so that the other hook takes it for an ordinary node
        if self._hands_on:
            self._then.on_computed(node)


def _is_plain(product: ggml.GgmlTensor) -> bool:
    weight = ggml.GgmlTensor.from_address(product.src[0])
    return weight.type in _TO_F32 and weight.nb[1] == 2 * weight.ne[0]


def _multiply(node: int, threads: int) -> None:
    product = ggml.GgmlTensor.from_address(node)
    weight = ggml.GgmlTensor.from_address(product.src[0])

    def converted(rows: range) -> Rows:
        part = np.empty((len(rows), weight.ne[0]), np.float32)
        _TO_F32[weight.type](weight.data + rows.start * weight.nb[1], part.ctypes.data, part.size)
        return part

    compute_product(node, converted, threads)


def compute_product(node: int, weights: Callable[[range], Rows], threads: int) -> None:
    """Compute a node on the CPU. The threads are ours, not BLAS's, so they also share the calls to `weights`."""
    product = ggml.GgmlTensor.from_address(node)
    inputs, count = ggml.read_rows(product.src[1]), product.ne[0]
    result = np.ctypeslib.as_array(ctypes.cast(product.data, ctypes.POINTER(ctypes.c_float)), (len(inputs), count))
    step = min(-(-count // threads), _VALUES_AT_ONCE // inputs.shape[1])

    def multiply(start: int) -> None:
        np.matmul(inputs, weights(range(start, min(start + step, count))).T, out=result[:, start : start + step])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(multiply, range(0, count, step)))
