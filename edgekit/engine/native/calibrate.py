"""Collect an importance matrix by watching the inputs of each weight matrix."""

from collections import Counter

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.native import ggml
from edgekit.engine.native.model import Context, Model
from edgekit.engine.protocol import Calibrate, Importance, Load
from edgekit.progress import OnProgress, Progress

_CHUNK_TOKENS = 512
_MOST_CHUNKS = 32


class _Collector:
    def __init__(self) -> None:
        self._squares: dict[str, NDArray[np.float64]] = {}
        self._rows: Counter[str] = Counter()

    def observe(self, address: int, asking: bool, _user_data: object) -> bool:
        """ggml first asks whether we want a node, then shows it once computed; False then would stop the graph."""
        node = ggml.Tensor.from_address(address)
        if ggml.operation_name(node.op) != b"MUL_MAT":
            return not asking
        # A weight copied to a GPU for one operation is named "CUDA0#blk.0.ffn_up.weight#0".
        parts = ggml.tensor_name(node.src[0]).decode().split("#")
        name = parts[1] if len(parts) > 1 else parts[0]
        if asking:
            return bool(name.startswith("blk."))
        inputs = ggml.read_rows(node.src[1])
        if inputs is not None:
            self._squares[name] = self._squares.get(name, 0) + np.square(inputs).sum(axis=0, dtype=np.float64)
            self._rows[name] += len(inputs)
        return True

    def importance(self) -> Importance:
        return {name: (squares / self._rows[name]).astype(np.float32) for name, squares in self._squares.items()}


def calibrate(request: Calibrate, on_progress: OnProgress) -> Importance:
    load = Load(request.path, context=_CHUNK_TOKENS, threads=request.threads, ubatch=_CHUNK_TOKENS)
    model = Model(load)
    collector = _Collector()
    observer = llama_cpp.ggml_backend_sched_eval_callback(collector.observe)
    context = Context(model, load, observer)

    vocabulary = model.describe(context.size)
    opening = model.tokenize(vocabulary.bos_text) if vocabulary.adds_bos else []
    tokens, length = model.tokenize(request.text), _CHUNK_TOKENS - len(opening)
    chunks = [opening + tokens[start : start + length] for start in range(0, len(tokens), length)]
    # Spread over the whole text, so that a long one is not judged by its first part.
    chosen = np.linspace(0, len(chunks) - 1, min(len(chunks), _MOST_CHUNKS)).round().astype(int)
    for done, index in enumerate(chosen):
        on_progress(Progress("Calibrating", done, len(chosen)))
        context.clear()
        context.evaluate(chunks[index])
        context.logits()  # raises if the source is damaged
    on_progress(Progress("Calibrating", len(chosen), len(chosen)))
    return collector.importance()
