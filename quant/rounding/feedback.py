"""How the error of one column can be made up for by later ones.

With inputs of covariance H, a row's error e costs e.H.e. Factoring H = U D U', with U unit upper triangular,
makes that a sum over columns of D[j] (e[j] + what the earlier columns carry into j) squared.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgekit.quant.rounding.codebooks import Floats

STRETCH = 32  # no format has a larger group
_FLOOR = 0.05
_LEAST_DAMPING = 0.01
_EMBEDDING_DAMPING = 0.1


@dataclass(frozen=True)
class Feedback:
    order: NDArray[np.intp]  # the columns as they are rounded; the other two follow it
    importance: Floats  # D
    carry: Floats | None  # U; None when only each column's own importance is known

    def as_array(self) -> Floats:
        assert self.carry is not None
        return np.vstack([self.order.astype(np.float32), self.importance, self.carry])


def load_feedback(path: Path) -> Feedback:
    """Mapped, so that all the rounding processes share one copy."""
    stored = np.asarray(np.load(path, mmap_mode="r"))
    return Feedback(stored[0].astype(np.intp), stored[1], stored[2:])


def from_importance(squares: Floats) -> Feedback:
    return Feedback(np.arange(len(squares)), _floored(squares), None)


def from_covariance(covariance: Floats, tokens: int, *, is_embedding: bool = False) -> Feedback:
    squares = _floored(covariance.diagonal())
    # Few tokens for many columns show correlations that other text will not have.
    damping = _LEAST_DAMPING + len(squares) / tokens / 2
    if is_embedding:  # its rows are also looked up, and there no column makes up for another
        damping += _EMBEDDING_DAMPING
    # Important columns go first, while there are still others to make up for them.
    stretches = np.argsort(-squares.reshape(-1, STRETCH).sum(axis=1), kind="stable")
    order = (stretches[:, None] * STRETCH + np.arange(STRETCH)).ravel()
    backwards = covariance[np.ix_(order[::-1], order[::-1])]
    np.fill_diagonal(backwards, squares[order[::-1]] * (1 + damping))
    root = np.linalg.cholesky(backwards).astype(np.float32, copy=False)[::-1, ::-1]
    return Feedback(order, np.square(root.diagonal()), root / root.diagonal())


def _floored(squares: Floats) -> Floats:
    """A column that the calibration text never used may still matter on another."""
    typical = np.median(squares[squares > 0]) if squares.any() else 1
    floored: Floats = (squares + _FLOOR * typical).astype(np.float32)
    return floored
