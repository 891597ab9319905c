"""Find attention sinks: the few tokens that heads attend to when they have nothing else to read."""

import numpy as np
from numpy.typing import NDArray

_MASSIVE = 5  # times the median token; sinks have tens to thousands


def relative_sizes(stream: NDArray[np.float32]) -> NDArray[np.float32]:
    """The length of each token's residual stream, where the median token's is 1."""
    sizes = np.sqrt(np.einsum("ij,ij->i", stream, stream)) + np.float32(1e-12)
    relative: NDArray[np.float32] = sizes / np.median(sizes)
    return relative


def are_massive(sizes: NDArray[np.float32]) -> NDArray[np.bool_]:
    """From relative sizes, a row for each of some depths: which tokens have massive activations at any of them."""
    found: NDArray[np.bool_] = np.asarray((sizes > _MASSIVE).any(axis=0))
    return found
