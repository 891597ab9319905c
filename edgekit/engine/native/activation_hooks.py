"""Graph hooks for the quantizer: record activations, or run one sublayer with rounded matrices."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial

import gguf
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native import ggml
from edgekit.engine.native.blas import Rows, compute_product, with_blas
from edgekit.engine.native.context import Context, GraphHook
from edgekit.engine.native.sublayers import Skipper, skipping
from edgekit.engine.protocol import (
    Activations,
    AllLogits,
    RecordActivations,
    RoundedMatrix,
    RunSublayer,
    SublayerResult,
)


def all_logits(context: Context, request: AllLogits) -> Rows:
    if request.clear_cache:
        context.clear()
    return context.all_logits(request.tokens)


def record_activations(context: Context, request: RecordActivations) -> Activations:
    import ml_dtypes  # here, because beside llama.cpp it takes most of a second to import

    context.clear()
    recorder = Recorder(request.nodes)
    for batch in _batches(context, request.tokens):
        with skipping() as skipper, context.hooked(with_blas(context, recorder, skipper)):
            context.all_logits(request.tokens[batch])
    streams = [np.concatenate(recorder.streams[name]).astype(ml_dtypes.bfloat16) for name in request.nodes]
    return Activations(recorder.squares, np.array(streams, ml_dtypes.bfloat16))


def run_sublayer(context: Context, request: RunSublayer) -> SublayerResult:
    inputs, streams = [], []
    context.clear()
    for batch in _batches(context, request.tokens):
        tokens = request.tokens[batch]
        with skipping() as skipper:
            hook: GraphHook = (run := _SublayerRun(request, skipper, context.threads))
            if request.sublayer.start and request.stream is not None:
                hook = StartAt(request.sublayer.start, request.stream[batch], run, skipper)
            with context.hooked(hook):
                context.evaluate(tokens, outputs=len(tokens) if request.sublayer.needs_outputs else 1)
        inputs += run.inputs
        streams += run.streams
    context.clear()
    return SublayerResult(np.concatenate(inputs) if inputs else None, np.concatenate(streams) if streams else None)


def _batches(context: Context, tokens: Sequence[int]) -> Iterator[slice]:
    return (slice(start, start + context.ubatch) for start in range(0, len(tokens), context.ubatch))


class Recorder:
    """Sums the squares of each matrix's inputs, and keeps the named nodes."""

    def __init__(self, nodes: Sequence[str]) -> None:
        self._nodes = set(nodes)
        self.squares: dict[str, Rows] = {}
        self.streams: dict[str, list[Rows]] = defaultdict(list)

    def wants(self, node: int) -> bool:
        operation, weight = ggml.op_and_weight(node)
        return (operation == b"MUL_MAT" and bool(weight)) or ggml.tensor_name(node).decode() in self._nodes

    def on_computed(self, node: int) -> None:
        if weight := ggml.op_and_weight(node)[1]:
            rows = ggml.read_rows(ggml.GgmlTensor.from_address(node).src[1])
            self.squares[weight] = self.squares.get(weight, 0) + np.einsum("ij,ij->j", rows, rows)
        else:
            self.streams[ggml.tensor_name(node).decode()].append(ggml.read_rows(node))


class StartAt:
    """Skips all that leads to a node, gives it known values, and then hands over to another hook."""

    def __init__(self, name: str, rows: Rows, then: GraphHook, skipper: Skipper) -> None:
        self._name, self._rows, self._then, self._skipper = name.encode(), rows, then, skipper
        self._has_started = False

    def wants(self, node: int) -> bool:
        if self._has_started:
            return self._then.wants(node)
        if self._skipper.follows_from_tokens(node):
            self._skipper.skip(node)
        return bool(ggml.tensor_name(node) == self._name)

    def on_computed(self, node: int) -> None:
        if self._has_started:
            self._then.on_computed(node)
        else:
            self._has_started = True
            ggml.write_rows(node, self._rows)


class _SublayerRun:
    def __init__(self, request: RunSublayer, skipper: Skipper, threads: int) -> None:
        self._request, self._skipper, self._threads = request, skipper, threads
        self._rounded = {matrix.name: matrix for matrix in request.rounded}
        self._operation, self._weight = b"", ""  # of the node that is wanted
        self._is_done = False
        self.inputs: list[Rows] = []
        self.streams: list[Rows] = []

    def wants(self, node: int) -> bool:
        if self._is_done:
            self._skipper.skip(node)
            return False
        self._operation, self._weight = ggml.op_and_weight(node)
        if self._weight in self._rounded or self._is_at_matrix:
            self._skipper.skip(node)
            return True
        return bool(ggml.tensor_name(node).decode() == self._request.sublayer.end)

    @property
    def _is_at_matrix(self) -> bool:
        return self._operation == b"MUL_MAT" and self._weight == self._request.matrix

    def on_computed(self, node: int) -> None:
        if not self._weight:
            self.streams.append(ggml.read_rows(node))
            self._is_done = True
            return
        tensor = ggml.GgmlTensor.from_address(node)
        count = ggml.GgmlTensor.from_address(tensor.src[0]).ne[1]
        if self._is_at_matrix:
            self.inputs.append(ggml.read_rows(tensor.src[1]))
            self._is_done = not self._request.to_end
            if not self._is_done:
                ggml.write_rows(node, np.zeros((len(self.inputs[-1]), count), np.float32))
        elif self._operation == b"GET_ROWS":
            ggml.write_rows(
                node, _dequantize(self._rounded[self._weight], count, ggml.read_rows(tensor.src[1]).ravel())
            )
        else:
            dequantized = partial(_dequantizer(self._request.rounded), self._rounded[self._weight], count)
            compute_product(node, dequantized, self._threads)


@lru_cache(maxsize=1)
def _dequantizer(_matrices: tuple[RoundedMatrix, ...]) -> Callable[[RoundedMatrix, int, range], Rows]:
    """Keeps its results while the requests name the same matrices."""
    return cache(_dequantize)


def _dequantize(matrix: RoundedMatrix, count: int, rows: range | NDArray[np.int32]) -> Rows:
    stored = np.memmap(matrix.path, np.uint8, "r").reshape(count, -1)[rows]
    return np.asarray(gguf.dequantize(np.asarray(stored), gguf.GGMLQuantizationType[matrix.type]), np.float32)
