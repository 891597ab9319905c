"""Measure how far a quantized model's predictions are from its base's: KL divergence and perplexity."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.logits import kl_divergences, log_probabilities
from edgekit.engine.machine import this_machine
from edgekit.engine.protocol import AllLogits, Tokenize
from edgekit.model.header import Header
from edgekit.quant import texts
from edgekit.quant.chunks import start_token
from edgekit.quant.vocabulary.alignment import Span, align, base_ids, windows
from edgekit.quant.vocabulary.tokens import read_vocabulary
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress, Progress, unreported

MAX_TOKENS = 32_768
_WINDOW = 512
_BATCH = 64  # only this many tokens' scores are held at once

LogProbabilities = NDArray[np.float32]


@dataclass(frozen=True)
class Quality:
    kl_mean: float
    kl_standard_error: float
    kl_p99: float
    top1_agreement: float
    perplexity: float
    base_perplexity: float
    tokens: int
    removed_probability: float = 0.0  # that the base gives to pruned tokens


@dataclass(frozen=True)
class QualityReport(Quality):
    """The scores on edgekit's own held-out text or the user's, and beside the first, those on outside text."""

    outside: Quality | None = None
    outside_text: str | None = None


class _Score(NamedTuple):
    kl: float
    agrees: float
    log_probability: float
    base_log_probability: float
    removed_probability: float
    base_tokens: float


def report(
    models: Sequence[Header], base: Header, text: str | None, on_progress: OnProgress, threads: int | None = None
) -> list[QualityReport]:
    """Score on the user's text if there is one. Else score on edgekit's own, and on text that edgekit did not write."""
    with _scorer(models, base, on_progress, threads) as score:
        scores = score(text or texts.held_out(), "Scoring")
        if text:
            return [QualityReport(**vars(own)) for own in scores]
        pairs = zip(scores, score(texts.outside(), "Scoring on outside text"), strict=True)
    return [QualityReport(**vars(own), outside=other, outside_text=texts.OUTSIDE_NAME) for own, other in pairs]


def measure(
    models: Sequence[Header], base: Header, text: str, on_progress: OnProgress = unreported, threads: int | None = None
) -> list[Quality]:
    """Score models of one vocabulary against the base. All read the text side by side, in windows of 512 tokens."""
    with _scorer(models, base, on_progress, threads) as score:
        return score(text, "Scoring")


@contextmanager
def _scorer(
    models: Sequence[Header], base: Header, on_progress: OnProgress, threads: int | None
) -> Iterator[Callable[[str, str], list[Quality]]]:
    """Load the models once for any number of texts."""
    base_vocabulary, vocabulary = read_vocabulary(base), read_vocabulary(models[0])
    mismatch = RefusedError(
        f"{models[0].path} and {base.path} have different vocabularies. Give the file that it was made from."
    )

    def score(text: str, stage: str) -> list[Quality]:
        base_tokens, tokens, *others = (engine.call(Tokenize((text,))) for engine in engines)
        try:
            kept = base_ids(vocabulary, base_vocabulary)
            spans = align(base_tokens, base_vocabulary, tokens, vocabulary)[:MAX_TOKENS]
        except ValueError:
            raise mismatch from None
        if any(other != tokens for other in others):
            raise mismatch
        bos = start_token(engines[1], engines[1].loaded)
        start = Span(bos if kept is None else kept[bos].tolist(), bos)
        rows: list[list[_Score]] = []
        for window in windows(spans, start, _WINDOW):
            for row in _score_window(engines, window, kept):
                if len(rows) % _BATCH == 0:
                    on_progress(Progress(stage, len(rows), len(spans)))
                rows.append(row)
        on_progress(Progress(stage, len(spans), len(spans)))
        return [_summary(scores) for scores in zip(*rows, strict=True)]

    with ExitStack() as running:
        engines: list[InstrumentedEngine] = []
        machine = this_machine(threads)
        for header in (base, *models):
            engines.append(running.enter_context(InstrumentedEngine(header, machine, _WINDOW, _BATCH, on_progress)))
            machine = engines[-1].memory_left  # Metal's free memory does not count other processes
        yield score


def _score_window(
    engines: Sequence[InstrumentedEngine], window: Sequence[Span], kept: NDArray[np.intp] | None
) -> Iterator[list[_Score]]:
    """For each span but the first, which nothing predicts, each model's score."""
    base = _predictions(engines[0], [token for span in window for token in span.base], len(window[0].base))
    tokens = [token for span in window for token in span.tokens]
    models = [_predictions(engine, tokens, len(window[0].tokens)) for engine in engines[1:]]
    for span in window[1:]:
        expected = list(islice(base, len(span.base)))
        yield [_compare(expected, list(islice(model, len(span.tokens))), span, kept) for model in models]


def _predictions(engine: InstrumentedEngine, tokens: Sequence[int], first: int) -> Iterator[LogProbabilities]:
    """The predictions of each token from the `first` on."""
    for start in range(0, len(tokens) - 1, _BATCH):
        batch = tuple(tokens[start : min(start + _BATCH, len(tokens) - 1)])
        yield from log_probabilities(engine.call(AllLogits(batch, clear_cache=start == 0)))[max(0, first - 1 - start) :]


def _compare(
    expected: Sequence[LogProbabilities], found: Sequence[LogProbabilities], span: Span, kept: NDArray[np.intp] | None
) -> _Score:
    """Compare the predictions at the span's start, where both models have read the same text."""
    base, top, log_kept = expected[0], found[0].argmax(), 0.0
    if kept is not None:
        # The divergence over the tokens that are left, plus what it costs to have lost the others.
        shared = log_probabilities(base[kept])
        log_kept = min(0.0, float(base[kept[top]] - shared[top]))
        base, top = shared, kept[top]
    return _Score(
        kl=float(kl_divergences(base, found[0])) - log_kept,
        agrees=float(top == expected[0].argmax()),
        log_probability=sum(float(row[token]) for row, token in zip(found, span.tokens, strict=True)),
        base_log_probability=sum(float(row[token]) for row, token in zip(expected, span.base, strict=True)),
        removed_probability=1 - np.exp(log_kept),
        base_tokens=len(span.base),
    )


def _summary(scores: Sequence[_Score]) -> Quality:
    kl, agrees, found, expected, removed, base_tokens = np.array(scores).T
    return Quality(
        kl_mean=float(kl.mean()),
        kl_standard_error=float(kl.std() / np.sqrt(len(kl))),
        kl_p99=float(np.percentile(kl, 99)),
        top1_agreement=float(agrees.mean()),
        perplexity=float(np.exp(-found.sum() / base_tokens.sum())),
        base_perplexity=float(np.exp(-expected.sum() / base_tokens.sum())),
        tokens=len(kl),
        removed_probability=float(removed.mean()),
    )
