"""Measure how much each matrix matters: give it a rounding's error, and see how far the predictions move."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import MeasureSensitivity, Sublayer
from edgekit.model.header import Header, Tensor
from edgekit.quant.allocation import ERRORS
from edgekit.quant.calibrate import stream_nodes
from edgekit.quant.chunks import Tokens
from edgekit.quant.tensors import EMBEDDING, TensorTypes, layout_digest, read_rows, row_slices
from edgekit.quant.workfolder import load_json, save_json
from edgekit.system.progress import OnProgress, Progress

_PROBE_TYPE = "IQ2_S"  # the layout matters most in the smallest files
_BANDS = 3


def pools(matrices: Sequence[Tensor]) -> list[list[Tensor]]:
    """Matrices of one kind at about one depth are measured together. The first and last layers are like no others."""
    last = max((tensor.block or 0 for tensor in matrices), default=0)
    pooled = defaultdict(list)
    for tensor in matrices:
        block = tensor.block or 0
        band = -1 if block == 0 else _BANDS if block == last else (block - 1) * _BANDS // (last - 1)
        pooled[tensor.name.split(".", 2)[-1] if tensor.block is not None else tensor.name, band].append(tensor)
    return list(pooled.values())


class SensitivityMeter:
    """Results are saved in the work folder as they come."""

    def __init__(self, engine: InstrumentedEngine, base: Header, sublayers: Sequence[Sublayer], folder: Path) -> None:
        self._engine, self._sublayers, self._folder = engine, sublayers, folder
        self._row_sizes = cache(partial(_row_sizes, base))
        self._tensors = {tensor.name: tensor for tensor in base.tensors}

    def measure(self, matrices: Sequence[Tensor], tokens: Tokens, on_progress: OnProgress) -> dict[str, float]:
        """Each matrix's KL divergence per unit of rounding error."""
        saved = self._folder / "sensitivity.json"
        found: dict[str, float] = load_json(saved, {})
        every = pools(matrices)
        for number, pool in enumerate(every):
            if pool[0].name not in found:
                on_progress(Progress("Measuring sensitivity", number, len(every)))
                divergence = self._divergence({tensor.name: _PROBE_TYPE for tensor in pool}, tokens)
                found |= {tensor.name: divergence / ERRORS[_PROBE_TYPE] / len(pool) for tensor in pool}
                save_json(saved, found)
        on_progress(Progress("Measuring sensitivity", len(every), len(every)))
        return found

    def best(self, layouts: Sequence[TensorTypes], tokens: Tokens) -> int:
        """Which of the layouts has the least divergence."""
        saved = self._folder / "layouts.json"
        found: dict[str, float] = load_json(saved, {})
        for types in layouts:
            if layout_digest(types) not in found:
                found[layout_digest(types)] = self._divergence(types, tokens)
                save_json(saved, found)
        return int(np.argmin([found[layout_digest(types)] for types in layouts]))

    def _divergence(self, types: TensorTypes, tokens: Tokens) -> float:
        """The KL divergence to expect when these matrices are rounded."""
        errors = {name: self._row_sizes(self._tensors[name]) * ERRORS[kind] ** 0.5 for name, kind in types.items()}
        # A GPU is quick enough to start at the tokens, and may not let nodes be skipped.
        start = None if self._engine.load.device else self._start(errors)
        return self._engine.call(MeasureSensitivity(tokens, errors, stream_nodes(self._sublayers), start))

    def _start(self, names: Mapping[str, object]) -> str | None:
        users = (each for each in self._sublayers if any(name in names for group in each.groups for name in group))
        return None if EMBEDDING in names else next((each.start for each in users), None)


def _row_sizes(base: Header, tensor: Tensor) -> NDArray[np.float32]:
    slices = (read_rows(base.part_with(tensor), tensor, rows) for rows in row_slices(tensor))
    squares = np.concatenate([np.einsum("ij,ij->i", rows, rows) for rows in slices])
    sizes: NDArray[np.float32] = np.sqrt(squares / tensor.shape[0])
    return sizes
