"""Mixed precision: choose a type for each tensor, spending a budget of bytes where it removes the most error.

A tensor's share of the KL divergence is taken as its sensitivity times its type's rounding error.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from edgekit.model.header import Tensor, stored_bytes
from edgekit.quant.tensors import padded

# Wide types have blocks of 256 weights, and narrow ones of 32.
# Squared error as a share of the weights' own, for weights with the tails of real ones (Student's t, 8 degrees).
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
# IQ2_S and IQ3_S err less in no more bytes, but decode more slowly.
FAST_ERRORS = {"Q2_K": 0.073, "Q3_K": 0.025}
ERRORS = WIDE_ERRORS | NARROW_ERRORS | FAST_ERRORS | {"F16": 0.0}
WIDE_BLOCK, NARROW_BLOCK = 256, 32


@dataclass(frozen=True)
class TypeOption:
    type: str
    size: int
    error: float  # what the search minimizes


def possible_types(tensor: Tensor) -> Sequence[str]:
    """The types whose blocks divide the tensor's rows, smallest first."""
    columns = tensor.shape[0]
    if columns % NARROW_BLOCK:
        return ["F16"]
    return list(NARROW_ERRORS if columns % WIDE_BLOCK else WIDE_ERRORS)


def safe_type(tensor: Tensor) -> str:
    """The type for a tensor that nothing is known about."""
    return next(kind for kind in possible_types(tensor) if kind in ("Q4_K", "Q5_0", "F16"))


def type_options(
    tensor: Tensor, sensitivity: float | None, time_cost: Callable[[str], float] | None = None
) -> list[TypeOption]:
    """The types worth their bytes, smallest first. `time_cost` prices a type's decoding time as so much error."""
    kinds = [safe_type(tensor)] if sensitivity is None else [*possible_types(tensor)]
    if time_cost and sensitivity is not None and tensor.shape[0] % WIDE_BLOCK == 0:
        kinds += FAST_ERRORS
    options = []
    for kind in kinds:
        error = (sensitivity or 0) * ERRORS[kind] + (time_cost(kind) if time_cost else 0)
        options.append(TypeOption(kind, padded(stored_bytes(tensor.elements, kind)), error))
    if not time_cost:
        return options
    options.sort(key=lambda option: (option.size, option.error))
    return [option for at, option in enumerate(options) if all(option.error < other.error for other in options[:at])]


def allocate(options: Mapping[str, Sequence[TypeOption]], budget: int) -> dict[str, TypeOption]:
    """Choose the types with the least error within the budget, or the smallest if even those exceed it."""
    # The largest tensor can be a fifth of the file, too coarse a step for a greedy search: each of its types is tried.
    largest = max(options, key=lambda name: options[name][0].size)
    tried = [_greedy({**options, largest: [choice]}, budget) for choice in options[largest]]
    return min(tried, key=lambda chosen: (max(total_size(chosen), budget), sum(c.error for c in chosen.values())))


def total_size(chosen: Mapping[str, TypeOption]) -> int:
    return sum(choice.size for choice in chosen.values())


def _greedy(options: Mapping[str, Sequence[TypeOption]], budget: int) -> dict[str, TypeOption]:
    chosen = {name: by_size[0] for name, by_size in options.items()}
    left = budget - total_size(chosen)
    # The second pass spends what is left on the upgrades that the first passed over.
    for candidates in ({name: _convex_hull(by_size) for name, by_size in options.items()}, options):
        upgrades = [(name, *pair) for name, by_size in candidates.items() for pair in pairwise(by_size)]
        for name, current, better in sorted(upgrades, key=lambda upgrade: -_gain_per_byte(*upgrade[1:])):
            cost = better.size - current.size
            if chosen[name] == current and cost <= left:
                chosen[name] = better
                left -= cost
    return chosen


def _convex_hull(by_size: Sequence[TypeOption]) -> Sequence[TypeOption]:
    """The lower convex hull: each step gains less for a byte than the one before."""
    hull: list[TypeOption] = []
    for choice in by_size:
        while len(hull) > 1 and _gain_per_byte(hull[-2], hull[-1]) < _gain_per_byte(hull[-1], choice):
            hull.pop()
        hull.append(choice)
    return hull


def _gain_per_byte(current: TypeOption, better: TypeOption) -> float:
    return (current.error - better.error) / max(better.size - current.size, 1)
