"""Codebooks: the values that a type can store, and the search for the nearest one.

Arrays have a row for each column of the weight matrix, and are in units of the group's scale.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Codes = NDArray[np.int16]

_SCORES_IN_CACHE = 2**17


class ScalarCodebook:
    """A scalar codebook: each weight is one of these whole numbers."""

    step = 1  # columns rounded at once

    def __init__(self, levels: Any) -> None:
        self.levels = np.asarray(levels, np.float32)
        self.lowest, self.highest = float(self.levels[0]), float(self.levels[-1])
        self._evenly_spaced = self.highest - self.lowest + 1 == len(self.levels)
        half_steps = np.arange(self.lowest + 0.25, self.highest + 0.5, 0.5)
        self._codes = np.abs(half_steps[:, None] - self.levels).argmin(axis=1).astype(np.int16)
        self._nearest = self.levels[self._codes]

    def nearest(self, wanted: Floats, _importance: Floats) -> Floats:
        within = np.minimum(np.maximum(wanted, self.lowest), self.highest)
        nearest: Floats = np.rint(within) if self._evenly_spaced else self._nearest.take(self._half_step(within))
        return nearest

    def fields(self, values: Floats) -> dict[str, Codes]:
        return {"codes": self._codes.take(self._half_step(values))}

    def _half_step(self, values: Floats) -> NDArray[np.intp]:
        return (2 * (values - self.lowest)).astype(np.intp)


class VectorCodebook:
    """A vector codebook, one of ggml's IQ grids: runs of 4 or 8 magnitudes come from a table, and signs apart."""

    def __init__(self, table: Any, *, even_signs: bool) -> None:
        """With `even_signs`, seven signs of each eight are stored, and the last makes the negative ones even."""
        self._table = table
        self._even_signs = even_signs
        self.width: int = table.grid_shape[1]
        self.step = 8 if even_signs else self.width
        self.highest = float(max(table.grid_map))

    @cached_property
    def points(self) -> Floats:
        self._table.init_grid()
        return np.array(self._table.grid, np.float32).reshape(-1, self.width)

    @cached_property
    def mean_square(self) -> float:
        return float(np.square(self.points).mean())

    def nearest(self, wanted: Floats, importance: Floats) -> Floats:
        signs = np.copysign(np.float32(1), wanted)
        if self._even_signs:
            cheapest = (np.abs(wanted) * importance[:, None]).argmin(axis=0)
            signs[cheapest, np.arange(len(cheapest))] *= signs.prod(axis=0)
        sizes = wanted * signs
        for start in range(0, self.step, self.width):
            run = slice(start, start + self.width)
            sizes[run] = self.points.take(self._search(sizes[run], importance[run]), axis=0).T
        return sizes * signs

    def fields(self, values: Floats) -> dict[str, Codes]:
        digits = np.float64(64) ** np.arange(self.width)  # every magnitude is below 64
        known = self.points @ digits
        order = known.argsort()
        keys = digits @ np.abs(values).reshape(-1, self.width, values.shape[1])
        negative = (values < 0).reshape(-1, 8, values.shape[1])[:, : 7 if self._even_signs else 8]
        return {
            "codes": order[np.searchsorted(known[order], keys)].astype(np.int16),
            "signs": negative.reshape(-1, values.shape[1]).astype(np.int16),
        }

    def _search(self, sizes: Floats, importance: Floats) -> NDArray[np.intp]:
        """The nearest point's index. It has the largest x.p - p.p/2, which is one matrix product."""
        weighted = self.points * (importance / importance.max())
        table = np.vstack([weighted.T, -0.5 * (weighted * self.points).sum(axis=1)])
        queries = np.vstack([sizes, np.ones_like(sizes[:1])]).T
        batch = _SCORES_IN_CACHE // len(self.points)
        return np.concatenate([(queries[i : i + batch] @ table).argmax(axis=1) for i in range(0, len(queries), batch)])


Codebook = ScalarCodebook | VectorCodebook
