"""Compare what a GPU computes with what the CPU does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Load, Logits

# Each back end rounds a matrix's input in its own way, which moves logits by a few percent. A wrong kernel gives 100%.
MAX_ERROR = 0.15
_LAST_BATCHES = (4, 1)  # after a prompt, a draft and a single token each have kernels of their own


def logit_error(load: Load, prompt: Sequence[int]) -> float:
    """The largest relative error of this load's logits, against those of the same load on the CPU."""
    return relative_error(some_logits(load, prompt), some_logits(replace(load, device=None, gpu_layers=0), prompt))


def some_logits(load: Load, prompt: Sequence[int]) -> NDArray[np.float32]:
    """The logits after most of the prompt, after a few tokens more, and after the last one."""
    ends = [len(prompt) - sum(_LAST_BATCHES[count:]) for count in range(len(_LAST_BATCHES) + 1)]
    with EngineProcess() as process:
        process.call(load)
        return np.stack([process.call(Logits(tuple(prompt[:end]))) for end in ends])


def relative_error(found: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    return float(((found - expected).std(axis=1) / expected.std(axis=1)).max())
