"""Prompt lookup: draft the tokens that followed the last time that the text ended the same way."""

from array import array
from collections.abc import Callable, Iterable
from itertools import accumulate

from edgekit.engine.protocol import Generate
from edgekit.engine.speculative.drafter import Draft, Region
from edgekit.engine.tokens import common_prefix_length

_MAX_INDEXED_CONTEXTS = 3  # the index is rebuilt once it holds this many times the context's size
_NGRAM_SIZE = 2
_BUCKETS = 2**16
_MAX_CANDIDATES = 48
_GOOD_MATCH = 12  # a match this long is followed without looking for a longer one
_MAX_COMPARED = 48


class LookupDrafter:
    def __init__(self, tokenize: Callable[[str], list[int]], piece: Callable[[int], bytes], context_size: int) -> None:
        self._tokenize, self._piece, self._context_size = tokenize, piece, context_size
        self._index = NgramIndex()
        self._transcript = array("i")  # the part of the conversation that is indexed
        self._region = Region.PROSE

    def begin(self, request: Generate) -> None:
        prompt = request.prompt
        if len(self._index) > _MAX_INDEXED_CONTEXTS * self._context_size:
            self._index, self._transcript = NgramIndex(), array("i")
        self._index.extend(prompt[common_prefix_length(self._transcript, prompt) :])
        self._transcript = array("i", prompt)
        for text in request.lookup_texts:
            self._index.extend(self._tokenize(text))
        self._index.extend(prompt[-1:])  # the reply's first n-gram starts here
        self._region = Region.PROSE

    def append(self, token: int) -> None:
        self._index.append(token)
        self._transcript.append(token)
        self._region = self._region.after(self._piece(token))

    def draft(self, max_tokens: int) -> Draft | None:
        tokens = self._index.continuation(max_tokens)
        if not tokens:
            return None
        regions = accumulate(map(self._piece, tokens[:-1]), Region.after, initial=self._region)
        return Draft(tokens, list(regions), self._index.match_length)


class NgramIndex:
    """Finds the longest earlier match of a text's end. With hash chains, as in zlib, each token takes constant time."""

    def __init__(self) -> None:
        self._text = array("i")
        self._latest = array("i", [0]) * _BUCKETS  # where each n-gram last ended
        self._earlier = array("i", [0])  # for each position, where the n-gram that ends there ended before
        self._match_end = 0
        self.match_length = 0

    def __len__(self) -> int:
        return len(self._text)

    def extend(self, tokens: Iterable[int]) -> None:
        """Index tokens without searching. The next `append` finds a match."""
        for token in tokens:
            self._insert(token)
        self.match_length = 0

    def append(self, token: int) -> None:
        if self.match_length and self._text[self._match_end] == token:
            self._match_end += 1
            self.match_length += 1
        else:
            self._match_end = self.match_length = 0
        self._insert(token)
        if self.match_length < _GOOD_MATCH:
            self._search()

    def continuation(self, count: int) -> list[int]:
        return self._text[self._match_end : self._match_end + count].tolist() if self.match_length else []

    def _insert(self, token: int) -> None:
        self._text.append(token)
        bucket = hash(tuple(self._text[-_NGRAM_SIZE:])) % _BUCKETS
        self._earlier.append(self._latest[bucket])
        self._latest[bucket] = len(self._text)

    def _search(self) -> None:
        """Find the longest match, and of equal ones the latest."""
        text, candidate = self._text, self._earlier[-1]
        for _ in range(_MAX_CANDIDATES):
            if not candidate:
                return
            length, limit = 0, min(candidate, _MAX_COMPARED)
            while length < limit and text[candidate - length - 1] == text[-length - 1]:
                length += 1
            if length >= _NGRAM_SIZE and length > self.match_length:
                self._match_end, self.match_length = candidate, length
            candidate = self._earlier[candidate]
