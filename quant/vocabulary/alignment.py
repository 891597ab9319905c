"""Line up a pruned model's tokens with its base's, so that their predictions can be compared."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgekit.quant.vocabulary.tokens import Vocabulary


class Span(NamedTuple):
    """The shortest stretch of text that both vocabularies spell in whole tokens. Unless pruned, it is one token."""

    base: Sequence[int]
    tokens: Sequence[int]


def base_ids(vocabulary: Vocabulary, base: Vocabulary) -> NDArray[np.intp] | None:
    """Each token's id in the base; None if no token was pruned. Raises ValueError for an unrelated vocabulary."""
    if len(vocabulary.texts) == len(base.texts):  # two converters may name the padding differently
        return None
    if not base.ids.keys() >= vocabulary.ids.keys():
        raise ValueError("the base lacks some tokens")
    return np.array([base.ids[text] for text in vocabulary.texts])


def align(base_tokens: Sequence[int], base: Vocabulary, tokens: Sequence[int], vocabulary: Vocabulary) -> list[Span]:
    """Raises ValueError unless both are the same text."""
    if len(vocabulary.texts) == len(base.texts):
        if tokens != base_tokens:
            raise ValueError("the tokens differ")
        return [Span([token], [token]) for token in tokens]
    base_pieces, pieces = list(map(base.bytes_of, base_tokens)), list(map(vocabulary.bytes_of, tokens))
    if b"".join(base_pieces) != b"".join(pieces):
        raise ValueError("the texts differ")
    base_counts, counts = _counts_by_offset(base_pieces), _counts_by_offset(pieces)
    return [
        Span(base_tokens[base_counts[start] : base_counts[end]], tokens[counts[start] : counts[end]])
        for start, end in pairwise(sorted(base_counts.keys() & counts.keys()))
    ]


def windows(spans: Sequence[Span], start: Span, length: int) -> Iterator[list[Span]]:
    """Runs of spans that fit `length` tokens in both vocabularies. Each opens with `start`, unless that is empty."""
    opening = [start] if start.tokens else []
    window, used = [*opening], _length(start)
    for span in spans:
        if _length(start) + _length(span) > length:  # a long run of one character may never line up
            continue
        if used + _length(span) > length:
            yield window
            window, used = [*opening], _length(start)
        window.append(span)
        used += _length(span)
    if window:
        yield window


def _length(span: Span) -> int:
    return max(map(len, span))


def _counts_by_offset(pieces: Sequence[bytes]) -> dict[int, int]:
    return {offset: count for count, offset in enumerate(accumulate(map(len, pieces), initial=0))}
