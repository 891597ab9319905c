"""Which scales to try for a group. Arrays are (groups, columns, rows) or, for one group, (columns, rows)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgekit.quant.rounding.codebooks import Floats, Lattice, Levels
from edgekit.quant.rounding.formats import Format

# Tuned for the least output error on matrices of SmolLM2.
_LATTICE_SHIFTS = np.array([[-1.5], [-0.5], [0.5], [1.5]])  # in steps of the stored scale
_LATTICE_PEAK = {8: 0.88, 4: 0.96}  # by run length: short of the top, since few points reach it
_LATTICE_HEADROOM = 1.08
_CLIPPED_LEVELS, _WIDEST_SHARE = 1.5, 1.06
_SYMMETRIC_SHARES, _AFFINE_SHARES = 8, 4


@dataclass(frozen=True)
class Trials:
    """Each array is (trials, rows)."""

    scale: Floats
    offset: Floats
    fields: dict[str, NDArray[Any]]  # what the block stores for each trial


class Scales:
    """The units of each block are fixed first. A group's own scale is chosen when its turn comes."""

    def __init__(self, kind: Format, columns: Floats) -> None:
        self._kind = kind
        self._per_block = kind.block // kind.group
        groups = columns.reshape(-1, kind.group, columns.shape[1])
        scale, offset = (part.reshape(-1, self._per_block, columns.shape[1]) for part in self._natural(groups))
        headroom = _LATTICE_HEADROOM if isinstance(kind.codebook, Lattice) else 1
        self.units = {"unit": _half(headroom * np.abs(scale).max(axis=1) / kind.scales[-1])}
        if "mins" in kind.fields:
            self.units["min_unit"] = _half(offset.max(axis=1) / kind.scales[-1])

    def trials(self, index: int, wanted: Floats, importance: Floats) -> Trials:
        kind, book = self._kind, self._kind.codebook
        units = {name: values[index // self._per_block].astype(np.float32) for name, values in self.units.items()}
        scale, offset = self._natural(wanted)
        if isinstance(book, Lattice):
            # A lattice has no zero, so a scale set by an outlier that hardly matters would ruin all the rest.
            by_use = np.sqrt(importance @ np.square(wanted) / (importance.sum() * book.mean_square))
            codes = np.vstack([self._code(scale, units["unit"], _LATTICE_SHIFTS), self._code(by_use, units["unit"])])
        elif "mins" in kind.fields:
            shares = _shares(book, _AFFINE_SHARES)
            low, high = (np.repeat(shares, len(shares), axis=0), np.tile(shares, (len(shares), 1)))
            mins = self._code(offset * low, units["min_unit"])
            top = scale * book.highest - offset
            offset = mins * units["min_unit"]
            codes = self._code((top * high + offset) / book.highest, units["unit"])
            return Trials(codes * units["unit"], offset, {"scales": codes, "mins": mins})
        else:
            # A negative scale mirrors the levels, which are lopsided.
            shares = _shares(book, _SYMMETRIC_SHARES)
            scale = np.vstack([scale * shares, -scale * shares[1::2] * -book.lowest / book.highest])
            if len(kind.scales) == 1:
                unit = _half(scale)
                return Trials(unit.astype(np.float32), np.zeros_like(scale), {"unit": unit})
            codes = self._code(scale, units["unit"])
        levels = kind.scales[codes]
        fields = {"signed_scales": levels.astype(np.int16)} if "signed_scales" in kind.fields else {"scales": codes}
        return Trials(levels * units["unit"], np.zeros_like(levels), fields)

    def _natural(self, weights: Floats) -> tuple[Floats, Floats]:
        """A first guess at (scale, offset)."""
        book = self._kind.codebook
        low, high = weights.min(axis=-2), weights.max(axis=-2)
        if "mins" in self._kind.fields:
            offset = np.maximum(-low, 0)
            return (high + offset) / book.highest, offset
        if isinstance(book, Lattice):
            return np.maximum(high, -low) * (_LATTICE_PEAK[book.width] / book.highest), np.zeros_like(low)
        return np.where(high > -low, high, low) / book.lowest, np.zeros_like(low)

    def _code(self, wanted: Floats, unit: Floats, shift: Any = 0) -> NDArray[np.int16]:
        levels = self._kind.scales
        position = (wanted / np.maximum(unit, 1e-20) - levels[0]) / (levels[1] - levels[0])
        codes: NDArray[np.int16] = np.clip(np.rint(position + shift), 0, len(levels) - 1).astype(np.int16)
        return codes


def _shares(book: Levels, count: int) -> Floats:
    """How much of the full range to cover. The fewer the levels, the more it pays to clip."""
    return np.linspace(1 - _CLIPPED_LEVELS / len(book.levels), _WIDEST_SHARE, count, dtype=np.float32)[:, None]


def _half(values: Floats) -> NDArray[np.float16]:
    return np.clip(values, -65504, 65504).astype(np.float16)
