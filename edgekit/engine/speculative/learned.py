"""Draft with learned weights, such as the model's own MTP block."""

from array import array
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.protocol import Generate
from edgekit.engine.speculative.drafter import Draft, Region
from edgekit.engine.tokens import common_prefix_length

MAX_CATCH_UP = 512  # tokens; a predictor that is further behind skips ahead, so that the reply never stalls for long
_MAX_TOKENS = 7
_MIN_PROBABILITY = 0.4  # of the whole draft; a less likely token would not repay its place in the batch
_CONFIDENT = 0.85
_MATCH_LENGTH = 16  # constant, since the regions say how sure the drafter is


class Predictor(Protocol):
    def logits_after(self, text: Sequence[int], unchanged: int) -> NDArray[np.float32] | None:
        """The first `unchanged` tokens are those of the last call. None if it cannot predict here."""

    def follow(self, token: int) -> NDArray[np.float32]:
        """The logits after one more token, which the next `logits_after` forgets."""


class LearnedDrafter:
    """It computes only when it is asked for a draft, and then catches up with the text in one batch."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._text, self._unchanged = array("i"), 0

    def begin(self, request: Generate) -> None:
        self._unchanged = min(self._unchanged, common_prefix_length(self._text, request.prompt))
        self._text = array("i", request.prompt)

    def append(self, token: int) -> None:
        self._text.append(token)

    def draft(self, max_tokens: int) -> Draft | None:
        if max_tokens < 1 or (logits := self._predictor.logits_after(self._text, self._unchanged)) is None:
            return None
        self._unchanged = len(self._text)
        draft, all_right = Draft([], [], _MATCH_LENGTH), 1.0
        while True:
            token = int(logits.argmax())
            probability = 1 / float(np.exp(logits - logits[token]).sum())
            all_right *= probability
            if not all_right >= _MIN_PROBABILITY:  # also NaN
                break
            draft.tokens.append(token)
            draft.regions.append(Region.CONFIDENT if probability >= _CONFIDENT else Region.UNSURE)
            if len(draft.tokens) == min(max_tokens, _MAX_TOKENS):
                break
            logits = self._predictor.follow(token)
        return draft if draft.tokens else None
