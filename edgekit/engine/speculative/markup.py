"""Draft a tool call's markup from its schema. Prompt lookup would copy the parameters of another tool's call."""

from collections.abc import Callable
from itertools import takewhile

from edgekit.engine.protocol import Generate
from edgekit.engine.speculative.drafter import Draft, Region

Markup = list[list[int]]  # the fixed parts of one tool's call; a value goes between each two

_MATCH_LENGTH = 16  # constant, because markup is as predictable at its start as at its end


class MarkupDrafter:
    def __init__(self, tokenize: Callable[[str], list[int]]) -> None:
        self._tokenize = tokenize
        self._tools: list[Markup] = []  # all start with the same token
        self._candidates: list[Markup] = []  # those that match the call being written
        self._part = self._offset = 0

    def begin(self, request: Generate) -> None:
        self._tools = [list(map(self._tokenize, parts)) for parts in request.call_markup]
        self._candidates = []

    def append(self, token: int) -> None:
        if self._tools and token == self._tools[0][0][0]:
            self._candidates, self._part, self._offset = self._tools, 0, 0
        if matching := [markup for markup in self._candidates if markup[self._part][self._offset] == token]:
            self._offset += 1
            if self._offset == len(matching[0][self._part]):
                self._part, self._offset = self._part + 1, 0
            self._candidates = [markup for markup in matching if self._part < len(markup)]
        elif self._part:  # in a value
            self._offset = 0
        else:
            self._candidates = []

    def draft(self, max_tokens: int) -> Draft | None:
        """The rest of a part that has begun, as far as all the candidates agree."""
        if not self._offset:
            return None
        rests = (markup[self._part][self._offset : self._offset + max_tokens] for markup in self._candidates)
        tokens = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*rests, strict=False))]
        return Draft(tokens, [Region.SCHEMA] * len(tokens), _MATCH_LENGTH) if tokens else None
