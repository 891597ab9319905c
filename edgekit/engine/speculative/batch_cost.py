"""Measure what a batch costs, in single-token decode steps, which hold while a machine's speed drifts."""

from collections import deque
from statistics import median

_PRIOR_TOKEN_COST = 0.5  # of a batch's second token
_BATCH_EXPONENT = 0.85  # each further token costs less than the last
# From 8 tokens on, ggml takes other kernels. With K and IQ types on x86, those work on tiles of 16 tokens.
_MIN_LARGE, _TILE = 8, 16
_FILLING_EXPONENT = 0.3  # within a tile
_TIMING_WINDOW = 9


class BatchCosts:
    """Small and large batches are measured apart, since the cost of one says little about the other."""

    def __init__(self) -> None:
        self._step_seconds: deque[float] = deque(maxlen=_TIMING_WINDOW)
        self._small = deque([_PRIOR_TOKEN_COST], maxlen=_TIMING_WINDOW)
        self._large: deque[float] = deque(maxlen=_TIMING_WINDOW)

    @property
    def knows_step_time(self) -> bool:
        return bool(self._step_seconds)

    def in_steps(self, seconds: float) -> float:
        return seconds / median(self._step_seconds) if self._step_seconds else 0

    def record(self, tokens: int, seconds: float) -> float:
        """Returns the batch's extra steps."""
        if tokens == 1:
            self._step_seconds.append(seconds)
        if tokens == 1 or not self._step_seconds:
            return 0
        extra_steps = max(0, self.in_steps(seconds) - 1)
        self._token_costs(tokens).append(extra_steps / _curve(tokens))
        return extra_steps

    def extra_steps(self, tokens: int) -> float:
        """Beyond one step."""
        token_costs = self._token_costs(tokens) or [min(median(self._small), _PRIOR_TOKEN_COST)]
        return median(token_costs) * _curve(tokens)

    def worst_extra_steps(self, tokens: int) -> float:
        """Until a large batch is measured, it may be no better than the small ones suggest."""
        return median(self._token_costs(tokens) or self._small) * _curve(tokens)

    def drift_to_prior(self) -> None:
        """Or one busy moment could make batches look too slow to be measured ever again."""
        for token_costs in (self._small, self._large):
            if token_costs and median(token_costs) > _PRIOR_TOKEN_COST:
                token_costs.append(_PRIOR_TOKEN_COST)

    def _token_costs(self, tokens: int) -> deque[float]:
        return self._small if tokens < _MIN_LARGE else self._large


def _curve(tokens: int) -> float:
    if tokens < _MIN_LARGE:
        return float((tokens - 1) ** _BATCH_EXPONENT)
    padded = tokens + -tokens % _TILE
    return float((padded - 1) ** _BATCH_EXPONENT * (tokens / padded) ** _FILLING_EXPONENT)
