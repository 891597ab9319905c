"""Compare sequences of token ids."""

from collections.abc import Sequence

import numpy as np


def common_prefix_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.asarray(first[:length]) != np.asarray(second[:length]))
    return int(differences[0]) if len(differences) else length
