"""Measure how far a quantized model's predictions are from its base's: KL divergence and perplexity."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.logits import kl_divergences, log_probabilities
from edgekit.engine.machine import this_machine
from edgekit.engine.protocol import AllLogits, Tokenize
from edgekit.model.header import Header
from edgekit.model.shape import read_shape
from edgekit.quant.chunks import LENGTH, start_token
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress, Progress, unreported

MAX_TOKENS = 32_768
_BATCH = 64  # only this many tokens' scores are held at once


@dataclass(frozen=True)
class Quality:
    kl_mean: float
    kl_standard_error: float
    kl_p99: float
    top1_agreement: float
    perplexity: float
    base_perplexity: float
    tokens: int


def measure(models: Sequence[Header], base: Header, text: str, on_progress: OnProgress = unreported) -> list[Quality]:
    """Score each model against the base. All read the text side by side, in windows of 512 tokens."""
    with ExitStack() as running:
        engines, tokenized, machine = [], [], this_machine()
        for header in (base, *models):
            engine = running.enter_context(InstrumentedEngine(header, machine, LENGTH, _BATCH, on_progress))
            engines.append(engine)
            machine = engine.memory_left  # Metal's free memory does not count other processes
            tokenized.append(engine.call(Tokenize((text,)))[:MAX_TOKENS])
            if tokenized[-1] != tokenized[0] or read_shape(header).vocabulary != read_shape(base).vocabulary:
                raise RefusedError(
                    f"{header.path} and {base.path} have different vocabularies. Give the file that it was made from."
                )
        tokens, bos = tokenized[0], start_token(engine, engine.loaded)
        scored: list[list[NDArray[np.float32]]] = [[] for _ in models]
        step = LENGTH - len(bos)
        for start in range(0, len(tokens), step):
            window = bos + tokens[start : start + step]
            for first in range(0, len(window) - 1, _BATCH):
                on_progress(Progress("Scoring", start + first, len(tokens)))
                next_tokens = window[first + 1 : first + 1 + _BATCH]
                request = AllLogits(tuple(window[first : first + len(next_tokens)]), clear_cache=first == 0)
                expected = log_probabilities(engines[0].call(request))
                for engine, batches in zip(engines[1:], scored, strict=True):
                    batches.append(_compare(expected, log_probabilities(engine.call(request)), next_tokens))
    on_progress(Progress("Scoring", len(tokens), len(tokens)))
    return [_summary(np.hstack(batches)) for batches in scored]


def _compare(expected: NDArray[np.float32], found: NDArray[np.float32], next_tokens: list[int]) -> NDArray[np.float32]:
    """For each token: the KL divergence, whether the top tokens agree, and both models' log probability of it."""
    actual = np.arange(len(next_tokens)), next_tokens
    agrees = expected.argmax(axis=1) == found.argmax(axis=1)
    return np.array([kl_divergences(expected, found), agrees, found[actual], expected[actual]], np.float32)


def _summary(scored: NDArray[np.float32]) -> Quality:
    kl, agrees, found, expected = scored.astype(np.float64)
    return Quality(
        kl_mean=float(kl.mean()),
        kl_standard_error=float(kl.std() / np.sqrt(len(kl))),
        kl_p99=float(np.percentile(kl, 99)),
        top1_agreement=float(agrees.mean()),
        perplexity=float(np.exp(-found.mean())),
        base_perplexity=float(np.exp(-expected.mean())),
        tokens=len(kl),
    )
