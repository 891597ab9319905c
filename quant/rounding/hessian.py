"""The Hessian that GPTQ needs, factored to say how later columns can compensate for the error of one.

With inputs of covariance H, a row's error e costs e.H.e. Factoring H = U D U', with U unit upper triangular,
makes that a sum over columns of D[j] (e[j] + what the earlier columns carry into j) squared.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgekit.quant.rounding.codebooks import Floats

REORDER_GROUP = 32  # columns are reordered this many at a time; no format has a larger group
_FLOOR = 0.05
_MIN_DAMPING = 0.01
_EMBEDDING_DAMPING = 0.1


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
    return Hessian(np.arange(len(squares)), _floored(squares), None)


def from_covariance(covariance: Floats, tokens: int, *, is_embedding: bool = False) -> Hessian:
    """Damp the covariance, order its columns by importance (GPTQ's act-order), and factor it."""
    squares = _floored(covariance.diagonal())
    # Few tokens for many columns show correlations that other text will not have.
    damping = _MIN_DAMPING + len(squares) / tokens / 2
    if is_embedding:  # its rows are also looked up, and there no column makes up for another
        damping += _EMBEDDING_DAMPING
    # Important columns go first, while there are still others to make up for them.
    groups = np.argsort(-squares.reshape(-1, REORDER_GROUP).sum(axis=1), kind="stable")
    order = (groups[:, None] * REORDER_GROUP + np.arange(REORDER_GROUP)).ravel()
    reversed_hessian = covariance[np.ix_(order[::-1], order[::-1])]
    np.fill_diagonal(reversed_hessian, squares[order[::-1]] * (1 + damping))
    cholesky_factor = np.linalg.cholesky(reversed_hessian).astype(np.float32, copy=False)[::-1, ::-1]
    return Hessian(order, np.square(cholesky_factor.diagonal()), cholesky_factor / cholesky_factor.diagonal())


def _floored(squares: Floats) -> Floats:
    """Give every column some importance: one that the calibration text never used may matter on another text."""
    typical = np.median(squares[squares > 0]) if squares.any() else 1
    floored: Floats = (squares + _FLOOR * typical).astype(np.float32)
    return floored
