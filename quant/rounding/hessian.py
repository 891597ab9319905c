"""The Hessian that GPTQ needs, factored to say how later columns can compensate for the error of one.

With inputs of covariance H, a row's error e costs e.H.e. Factoring H = U D U', with U unit upper triangular,
makes that a sum over columns of D[j] (e[j] + what the earlier columns carry into j) squared.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgekit.quant.rounding.codebooks import Floats

_FLOOR = 0.2


@dataclass(frozen=True)
class Hessian:
    order: NDArray[np.intp]  # the columns as they are rounded; the other two follow it
    importance: Floats  # D
    carry: Floats | None  # U; None when only each column's own importance is known

    def as_array(self) -> Floats:
        assert self.carry is not None
        return np.vstack([self.order.astype(np.float32), self.importance, self.carry])


def load_hessian(path: Path) -> Hessian:
    """Map a stored Hessian, so that all the rounding processes share one copy."""
    stored = np.asarray(np.load(path, mmap_mode="r"))
    return Hessian(stored[0].astype(np.intp), stored[1], stored[2:])


def from_importance(squares: Floats) -> Hessian:
    """A diagonal Hessian, which weighs the columns but gives no error feedback."""
    return Hessian(np.arange(len(squares)), floored(squares), None)


def floored(squares: Floats) -> Floats:
    """Give every column some importance: one that the calibration text never used may matter on another text."""
    typical = np.median(squares[squares > 0]) if squares.any() else 1
    raised: Floats = (squares + _FLOOR * typical).astype(np.float32)
    return raised
