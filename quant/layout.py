"""Spend a budget of bytes where it removes the most error.

A tensor's share of the KL divergence is taken as its sensitivity times its type's rounding error.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from edgekit.model.header import Tensor
from edgekit.quant.tensors import padded, stored_bytes

# Squared error as a share of the weights' own, for weights with the tails of real ones (Student's t, 8 degrees).
# Q2_K and Q3_K are left out: IQ2_S and IQ3_S err less, in no more bytes.
WIDE_ERRORS = {
    "IQ2_XXS": 0.117,
    "IQ2_XS": 0.087,
    "IQ2_S": 0.065,
    "IQ3_XXS": 0.034,
    "IQ3_S": 0.0193,
    "IQ4_XS": 0.0066,
    "Q4_K": 0.006,
    "Q5_K": 0.00147,
    "Q6_K": 0.00036,
    "Q8_0": 0.000037,
}
NARROW_ERRORS = {"IQ4_NL": 0.0065, "Q5_0": 0.0022, "Q8_0": 0.000037}
ERRORS = WIDE_ERRORS | NARROW_ERRORS | {"Q3_K": 0.025, "F16": 0.0}
WIDE_BLOCK, NARROW_BLOCK = 256, 32


@dataclass(frozen=True)
class Choice:
    type: str
    size: int
    error: float


def possible_types(tensor: Tensor) -> Sequence[str]:
    """Smallest first."""
    columns = tensor.shape[0]
    return ["F16"] if columns % NARROW_BLOCK else list(NARROW_ERRORS if columns % WIDE_BLOCK else WIDE_ERRORS)


def safe_type(tensor: Tensor) -> str:
    """For a tensor that nothing is known about."""
    return next(kind for kind in possible_types(tensor) if kind in ("Q4_K", "Q5_0", "F16"))


def choices(tensor: Tensor, sensitivity: float | None) -> list[Choice]:
    kinds = [safe_type(tensor)] if sensitivity is None else possible_types(tensor)
    return [Choice(kind, padded(stored_bytes(tensor, kind)), (sensitivity or 0) * ERRORS[kind]) for kind in kinds]


def allocate(options: Mapping[str, Sequence[Choice]], budget: int) -> dict[str, Choice]:
    """The least error within the budget; the smallest choices if even those exceed it."""
    # The largest tensor can be a fifth of the file, too coarse a step for a greedy search: each of its types is tried.
    largest = max(options, key=lambda name: options[name][0].size)
    tried = [_greedy({**options, largest: [choice]}, budget) for choice in options[largest]]
    return min(tried, key=lambda chosen: (max(total_size(chosen), budget), sum(c.error for c in chosen.values())))


def total_size(chosen: Mapping[str, Choice]) -> int:
    return sum(choice.size for choice in chosen.values())


def _greedy(options: Mapping[str, Sequence[Choice]], budget: int) -> dict[str, Choice]:
    chosen = {name: ladder[0] for name, ladder in options.items()}
    left = budget - total_size(chosen)
    # The second round spends what is left on the steps that the first passed over.
    for rungs in (_worthwhile, iter):
        steps = [(name, *pair) for name, ladder in options.items() for pair in pairwise(rungs(ladder))]
        for name, current, better in sorted(steps, key=lambda step: -_gain(*step[1:])):
            if chosen[name] == current and better.size - current.size <= left:
                chosen[name], left = better, left - (better.size - current.size)
    return chosen


def _worthwhile(ladder: Sequence[Choice]) -> Iterator[Choice]:
    """The lower convex hull: each step gains less for a byte than the one before."""
    hull: list[Choice] = []
    for choice in ladder:
        while len(hull) > 1 and _gain(hull[-2], hull[-1]) < _gain(hull[-1], choice):
            hull.pop()
        hull.append(choice)
    return iter(hull)


def _gain(current: Choice, better: Choice) -> float:
    return (current.error - better.error) / max(better.size - current.size, 1)
