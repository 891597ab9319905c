"""Which scales to try for a group. Arrays are (groups, columns, rows) or, for one group, (columns, rows)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgekit.quant.rounding.codebooks import Floats, ScalarCodebook, VectorCodebook
from edgekit.quant.rounding.formats import BlockFormat

# Tuned for the least output error on matrices of SmolLM2.
_GRID_SHIFTS = np.array([[-1.5], [-0.5], [0.5], [1.5]])  # in steps of the stored scale
_GRID_PEAK = {8: 0.88, 4: 0.96}  # by run length: short of the top, since few points reach it
_GRID_HEADROOM = 1.08
_CLIPPED_LEVELS, _WIDEST_RATIO = 1.5, 1.06
_SYMMETRIC_RATIOS, _AFFINE_RATIOS = 8, 4
_MASSIVE_IMPORTANCE = 50  # times the median column's
_MOST_SCALES_TRIED = 64


@dataclass(frozen=True)
class ScaleCandidates:
    """The scales to try for one group. Each array is (candidates, rows)."""

    scale: Floats
    offset: Floats
    fields: dict[str, NDArray[Any]]  # what the block stores for each candidate


class ScaleSearch:
    """Fixes each block's super-scales first, then proposes a group's own scale when its turn comes."""

    def __init__(self, block_format: BlockFormat, columns: Floats, median_importance: float) -> None:
        self._format = block_format
        self._massive_importance = _MASSIVE_IMPORTANCE * median_importance
        self._per_block = block_format.block // block_format.group
        groups = columns.reshape(-1, block_format.group, columns.shape[1])
        scale, offset = (part.reshape(-1, self._per_block, columns.shape[1]) for part in self._min_max_scale(groups))
        headroom = _GRID_HEADROOM if isinstance(block_format.codebook, VectorCodebook) else 1
        self.block_fields = {"super_scale": _to_f16(headroom * np.abs(scale).max(axis=1) / block_format.scales[-1])}
        if "mins" in block_format.fields:
            self.block_fields["super_min"] = _to_f16(offset.max(axis=1) / block_format.scales[-1])

    def candidates(self, index: int, wanted: Floats, importance: Floats) -> ScaleCandidates:
        codebook = self._format.codebook
        block = index // self._per_block
        super_scale = self.block_fields["super_scale"][block].astype(np.float32)
        scale, offset = self._min_max_scale(wanted)
        if importance.max() > self._massive_importance and self._can_try_all:
            # No other column can make up for one with massive inputs, but some scale hits its weight almost exactly.
            codes = np.repeat(np.arange(len(self._format.scales), dtype=np.int16)[:, None], len(scale), axis=1)
        elif isinstance(codebook, VectorCodebook):
            # A grid has no zero, so a scale set by an outlier that hardly matters would ruin all the rest.
            by_importance = np.sqrt(importance @ np.square(wanted) / (importance.sum() * codebook.mean_square))
            codes = np.vstack([self._code(scale, super_scale, _GRID_SHIFTS), self._code(by_importance, super_scale)])
        elif "mins" in self._format.fields:
            super_min = self.block_fields["super_min"][block].astype(np.float32)
            ratios = _clip_ratios(codebook, _AFFINE_RATIOS)
            low, high = (np.repeat(ratios, len(ratios), axis=0), np.tile(ratios, (len(ratios), 1)))
            mins = self._code(offset * low, super_min)
            top = scale * codebook.highest - offset
            offset = mins * super_min
            codes = self._code((top * high + offset) / codebook.highest, super_scale)
            return ScaleCandidates(codes * super_scale, offset, {"scales": codes, "mins": mins})
        else:
            # A negative scale mirrors the levels, which are lopsided.
            ratios = _clip_ratios(codebook, _SYMMETRIC_RATIOS)
            scale = np.vstack([scale * ratios, -scale * ratios[1::2] * -codebook.lowest / codebook.highest])
            if len(self._format.scales) == 1:
                stored = _to_f16(scale)
                return ScaleCandidates(stored.astype(np.float32), np.zeros_like(scale), {"super_scale": stored})
            codes = self._code(scale, super_scale)
        levels = self._format.scales[codes]
        is_signed = "signed_scales" in self._format.fields
        fields = {"signed_scales": levels.astype(np.int16)} if is_signed else {"scales": codes}
        return ScaleCandidates(levels * super_scale, np.zeros_like(levels), fields)

    @property
    def _can_try_all(self) -> bool:
        return 1 < len(self._format.scales) <= _MOST_SCALES_TRIED and "mins" not in self._format.fields

    def _min_max_scale(self, weights: Floats) -> tuple[Floats, Floats]:
        """A first guess at (scale, offset)."""
        codebook = self._format.codebook
        low, high = weights.min(axis=-2), weights.max(axis=-2)
        if "mins" in self._format.fields:
            offset = np.maximum(-low, 0)
            return (high + offset) / codebook.highest, offset
        if isinstance(codebook, VectorCodebook):
            return np.maximum(high, -low) * (_GRID_PEAK[codebook.width] / codebook.highest), np.zeros_like(low)
        return np.where(high > -low, high, low) / codebook.lowest, np.zeros_like(low)

    def _code(self, wanted: Floats, super_scale: Floats, shift: Any = 0) -> NDArray[np.int16]:
        """The code of the storable scale nearest to the wanted one."""
        levels = self._format.scales
        position = (wanted / np.maximum(super_scale, 1e-20) - levels[0]) / (levels[1] - levels[0])
        codes: NDArray[np.int16] = np.clip(np.rint(position + shift), 0, len(levels) - 1).astype(np.int16)
        return codes


def _clip_ratios(codebook: ScalarCodebook, count: int) -> Floats:
    """How much of the full range to cover. The fewer the levels, the more it pays to clip."""
    return np.linspace(1 - _CLIPPED_LEVELS / len(codebook.levels), _WIDEST_RATIO, count, dtype=np.float32)[:, None]


def _to_f16(values: Floats) -> NDArray[np.float16]:
    return np.clip(values, -65504, 65504).astype(np.float16)
