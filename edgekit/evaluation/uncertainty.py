"""Confidence intervals and significance tests for scores on a few tasks."""

from math import comb, sqrt
from statistics import NormalDist

CONFIDENCE = 0.95


def wilson_interval(rate: float, tasks: int) -> tuple[float, float]:
    """The Wilson score interval, which unlike the normal approximation holds at 0 of 20 and at 20 of 20."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    weight = z * z / tasks
    centre, spread = rate + weight / 2, sqrt(weight * (rate * (1 - rate) + weight / 4))
    return max(0.0, (centre - spread) / (1 + weight)), min(1.0, (centre + spread) / (1 + weight))


def sign_test(better: int, worse: int) -> float:
    """The p-value of an exact two-sided sign test, over the tasks on which two models differ."""
    differing = better + worse
    return min(1.0, 2 * sum(comb(differing, count) for count in range(min(better, worse) + 1)) / (1 << differing))
