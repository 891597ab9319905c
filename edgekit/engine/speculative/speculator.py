"""Choose the draft to verify: which drafter's, and how much of it."""

from collections.abc import Callable, Sequence

from edgekit.engine.protocol import Generate
from edgekit.engine.speculative.draft_length import DraftPolicy
from edgekit.engine.speculative.drafter import Draft, Drafter, Region


class Speculator:
    """The first of the drafters that has a draft is used. What they and the policy learn lasts across turns."""

    def __init__(self, drafters: Sequence[Drafter], *, is_recurrent: bool) -> None:
        self._drafters = drafters
        self._is_recurrent = is_recurrent
        self._knows_markup = False
        self.policy = DraftPolicy()

    def begin(self, request: Generate) -> None:
        for drafter in self._drafters:
            drafter.begin(request)
        self._knows_markup = bool(request.call_markup)
        self.policy.begin_turn()

    def append(self, token: int, *, accepted: bool) -> None:
        """Follow the reply by one token. `accepted` means that it came from a verified draft."""
        self.policy.record_token(accepted=accepted)
        if draft := self._first_draft(1):
            self.policy.record_prediction(draft.regions[0], draft.match_length, correct=draft.tokens[0] == token)
        for drafter in self._drafters:
            drafter.append(token)

    def draft(self, max_tokens: int, pending: int, ends_turn: Callable[[int], bool]) -> list[int]:
        """The tokens worth adding to a batch that already holds `pending` sampled ones."""
        draft = self._first_draft(max_tokens)
        if draft is None:
            return []
        regions = []
        for token, region in zip(draft.tokens, draft.regions, strict=True):
            if ends_turn(token) or (region is Region.MARKUP and self._knows_markup):  # the schema predicts tags better
                break
            regions.append(region)
        length = self.policy.draft_length(regions, draft.match_length, pending, is_recurrent=self._is_recurrent)
        return draft.tokens[:length]

    def _first_draft(self, max_tokens: int) -> Draft | None:
        return next(filter(None, (drafter.draft(max_tokens) for drafter in self._drafters)), None)
