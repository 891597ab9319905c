"""From a matrix's inputs to its Hessian, and to the weights that best give the outputs wanted of it."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property

import numpy as np
from scipy import linalg

from edgekit.quant.rounding.codebooks import Floats
from edgekit.quant.rounding.hessian import Hessian, floored

REORDER_GROUP = 32  # columns are reordered this many at a time; no format has a larger group
_MIN_DAMPING, _DAMPING_PER_COLUMN = 0.01, 2.5  # tuned on held-out text, for SmolLM2-135M and 1.7B
_EMBEDDING_DAMPING = 0.1
# A kind of attention sink weighs so many times all other tokens, but adds at most so many times their squares.
_SINK_WEIGHT, _MOST_SINK_SQUARES = 20, 30
_TILE = 64


class Statistics:
    """Sums over the calibration tokens: of a matrix's inputs with each other, and with the outputs wanted of it."""

    def __init__(self, columns: int, *, is_embedding: bool = False) -> None:
        self._products = np.zeros((columns, columns), np.float32, order="F")  # the upper triangle
        self._with_targets: Floats | None = None
        self._tokens = 0
        self._is_embedding = is_embedding
        self._sinks: dict[Hashable, list[tuple[Floats, Floats | None]]] = defaultdict(list)

    def add(self, inputs: Floats, targets: Floats | None = None, sinks: Mapping[int, Hashable] | None = None) -> None:
        """Both have a row for each token. `sinks` gives the kind of each row that is an attention sink's."""
        if sinks:
            for row, kind in sinks.items():
                self._sinks[kind].append((inputs[row].copy(), None if targets is None else targets[row].copy()))
            inputs = inputs.copy()
            inputs[list(sinks)] = 0
        self._sum(inputs, targets)
        self._tokens += len(inputs)

    def hessian(self) -> Hessian:
        """Damp the covariance, order its columns by importance (GPTQ's act-order), and factor it."""
        damping = self._damping  # before the sinks join: it would undo their weight
        self._add_sinks()
        diagonal = self._products.diagonal() + damping
        # Important columns go first, while there are still others to make up for them.
        groups = np.argsort(-diagonal.reshape(-1, REORDER_GROUP).sum(axis=1), kind="stable")
        order = (groups[:, None] * REORDER_GROUP + np.arange(REORDER_GROUP)).ravel()
        reverse = order[::-1]
        lower = _mirrored(self._products.T.take(reverse, axis=0).take(reverse, axis=1))
        np.fill_diagonal(lower, diagonal[reverse])
        factor = linalg.cholesky(lower.T, overwrite_a=True, check_finite=False).T[::-1, ::-1]
        return Hessian(order, np.square(factor.diagonal()), np.ascontiguousarray(factor / factor.diagonal()))

    def fit(self, weights: Floats, hessian: Hessian) -> Floats:
        """The weights that best give the targets. The damping holds them near the given ones: ridge regression."""
        assert self._with_targets is not None
        return _solve(hessian, self._with_targets + weights * self._damping)

    def _sum(self, inputs: Floats, targets: Floats | None) -> None:
        self._products = linalg.blas.ssyrk(1, inputs.T, beta=1, c=self._products, overwrite_c=True)
        if targets is not None:
            self._with_targets = linalg.blas.sgemm(
                1, targets.T, inputs.T, beta=1, c=self._with_targets, trans_b=True, overwrite_c=True
            )

    def _add_sinks(self) -> None:
        """Only each kind's mean: at such a weight, the differences among a few sinks would be overfitted."""
        most = _MOST_SINK_SQUARES * len(self._products) * float(np.median(self._products.diagonal()))
        while self._sinks:
            rows = self._sinks.popitem()[1]
            inputs = np.mean([each for each, _ in rows], axis=0)[None]
            targets = [each for _, each in rows if each is not None]
            root = min(_SINK_WEIGHT * self._tokens, most / max(float(np.square(inputs).sum()), 1e-30)) ** 0.5
            self._sum(root * inputs, root * np.mean(targets, axis=0)[None] if targets else None)

    @cached_property
    def _damping(self) -> Floats:
        """What is added to the diagonal."""
        # Few tokens for many columns show correlations that other text will not have.
        share = _MIN_DAMPING + _DAMPING_PER_COLUMN * len(self._products) / max(self._tokens, 1)
        if self._is_embedding:  # its rows are also looked up, and there no column makes up for another
            share += _EMBEDDING_DAMPING
        return floored(self._products.diagonal()) * np.float32(1 + share) - self._products.diagonal()


def _mirrored(half: Floats) -> Floats:
    """Add its transpose to it, below the diagonal. In tiles, since a whole one misses the cache at every step."""
    for row in range(0, len(half), _TILE):
        for column in range(0, row + 1, _TILE):
            half[row : row + _TILE, column : column + _TILE] += half[
                column : column + _TILE, row : row + _TILE
            ].T.copy()
    return half


def _solve(hessian: Hessian, rows: Floats) -> Floats:
    """Multiply by the inverse of the Hessian."""
    assert hessian.carry is not None
    lower = hessian.carry.T  # in the order of memory that LAPACK wants
    half = linalg.solve_triangular(lower, rows[:, hessian.order].T, "T", lower=True, check_finite=False)
    whole = linalg.solve_triangular(lower, half / hessian.importance[:, None], lower=True, check_finite=False)
    solved: Floats = whole[hessian.order.argsort()].T
    return solved
