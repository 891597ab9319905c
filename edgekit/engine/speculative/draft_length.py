"""Choose a draft's length from the measured acceptance rates and the measured cost of verification."""

from collections import deque
from collections.abc import Sequence
from statistics import median

from edgekit.engine.speculative.batch_cost import BatchCosts
from edgekit.engine.speculative.drafter import Region

# Acceptance rates before any is measured, for matches of at least 2, 4, 8 and 16 tokens.
_PRIOR_RATES = {
    Region.PROSE: (0.45, 0.6, 0.75, 0.85),
    Region.MARKUP: (0.75, 0.8, 0.8, 0.8),
    Region.LINE_START: (0.7, 0.85, 0.9, 0.92),
    Region.MID_LINE: (0.8, 0.95, 0.98, 0.99),
    Region.CODE: (0.6, 0.85, 0.95, 0.96),
    Region.SCHEMA: (0.98, 0.98, 0.98, 0.98),
    Region.CONFIDENT: (0.9, 0.9, 0.9, 0.9),
    Region.UNSURE: (0.6, 0.6, 0.6, 0.6),
}
_PRIOR_WEIGHT = 30  # in predictions
_RATE_WINDOW = 200  # predictions in the moving average
_RETRY_TOKEN_COST = 0.5  # alone, a retry has the earlier replies to draft from
_REPLAY_BATCH = 16  # a typical one among those that evaluate tokens again
_TIMING_WINDOW = 9
_MIN_SPEEDUP = 1.05
# Speculation may lose this many steps in a turn, and this many for each token, besides the steps that it has saved.
_INITIAL_BUDGET = 1.5
_BUDGET_PER_TOKEN = 0.03


class DraftPolicy:
    """Costs are in single-token decode steps."""

    def __init__(self) -> None:
        self._rates = {region: list(rates) for region, rates in _PRIOR_RATES.items()}
        self._counts = {region: [_PRIOR_WEIGHT] * len(rates) for region, rates in _PRIOR_RATES.items()}
        self.costs = BatchCosts()
        self._copy_seconds: deque[float] = deque(maxlen=_TIMING_WINDOW)
        self._chance_of_later = 0.0
        self._budget = 0.0
        self.saved_steps = 0.0  # by all speculation so far; negative if it has lost time

    def record_prediction(self, region: Region, match_length: int, *, correct: bool) -> None:
        """Update an acceptance rate. Drafts that were not verified count too, so measuring costs no compute."""
        bucket, rates, counts = _bucket(match_length), self._rates[region], self._counts[region]
        counts[bucket] = min(counts[bucket] + 1, _RATE_WINDOW)
        rates[bucket] += (float(correct) - rates[bucket]) / counts[bucket]

    def record_batch(self, tokens: int, seconds: float) -> None:
        self._spend(self.costs.record(tokens, seconds))

    def record_state_copy(self, seconds: float) -> None:
        self._copy_seconds.append(seconds)
        self._spend(self._copy_cost())

    def record_token(self, *, accepted: bool) -> None:
        self._budget += _BUDGET_PER_TOKEN
        self._spend(-1 if accepted else 0)

    def record_drafting(self, seconds: float) -> None:
        """The time is already spent, so it does not limit this turn's drafts."""
        self.saved_steps -= self.costs.in_steps(seconds)

    def parallel_pays(self, later_tries: int) -> bool:
        """Whether their tokens cost less in this batch than later, when they may never be needed."""
        worth = later_tries * self._chance_of_later * _RETRY_TOKEN_COST
        return self.costs.knows_step_time and self.costs.extra_steps(1 + later_tries) < worth

    def begin_turn(self, chance_of_later: float = 0) -> None:
        self._budget, self._chance_of_later = _INITIAL_BUDGET, chance_of_later
        self.costs.drift_to_prior()

    def draft_length(self, regions: Sequence[Region], match_length: int, pending: int, *, is_recurrent: bool) -> int:
        """The length with the best expected speedup, among those whose rejection the budget could pay for.

        `pending` tokens are in the batch in any case. After a rejection, a recurrent model evaluates them again.
        """
        if not self.costs.knows_step_time:
            return 0
        extra_steps, copy_cost = self.costs.extra_steps, self._copy_cost()
        replay_cost = extra_steps(_REPLAY_BATCH) / _REPLAY_BATCH if is_recurrent else 0  # of a token
        best_length, best_speedup = 0, _MIN_SPEEDUP
        all_accepted, expected_tokens, rollback_cost = 1.0, 1.0, 0.0
        for length, region in enumerate(regions, 1):
            batch = pending + length
            rejected_here = all_accepted * (1 - self._rates[region][_bucket(match_length + length - 1)])
            all_accepted -= rejected_here
            expected_tokens += all_accepted
            if is_recurrent:
                rollback_cost += rejected_here * (copy_cost + replay_cost * (batch - 1))
            added_cost = max(0, extra_steps(batch) - extra_steps(pending))  # a larger batch may be the cheaper one
            speedup = expected_tokens / (1 + added_cost + copy_cost + rollback_cost)
            worst_loss = self.costs.worst_extra_steps(batch) + replay_cost * pending + 2 * copy_cost
            if speedup > best_speedup and worst_loss <= self._budget:
                best_length, best_speedup = length, speedup
        return best_length

    def _spend(self, steps: float) -> None:
        self._budget -= steps
        self.saved_steps -= steps

    def _copy_cost(self) -> float:
        return self.costs.in_steps(median(self._copy_seconds or [0]))


def _bucket(match_length: int) -> int:
    return min(match_length.bit_length(), 5) - 2
