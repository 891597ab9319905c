"""Arithmetic on logits, a row for each token."""

import numpy as np
from numpy.typing import NDArray


def log_probabilities(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    shifted: NDArray[np.float32] = logits - logits.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def kl_divergences(base: NDArray[np.float32], other: NDArray[np.float32]) -> NDArray[np.float32]:
    """KL(base || other) for each row of log-probabilities."""
    divergences: NDArray[np.float32] = (np.exp(base) * (base - other)).sum(axis=-1)
    return np.maximum(divergences, 0)
