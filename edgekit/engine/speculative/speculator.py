"""Choose the draft to verify: which drafter's, and how much of it."""

from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter

from edgekit.engine.protocol import Generate
from edgekit.engine.speculative.draft_length import DraftPolicy
from edgekit.engine.speculative.drafter import Draft, Drafter, Region

# A learned drafter's account, in decode steps. The allowance lets one that has lost time try again later.
_ALLOWANCE_PER_TOKEN = 0.02
_MAX_BALANCE = 50.0
_MAX_DEBT_IN_A_TURN = 30.0  # it reads the prompt first, and must then get the chance to earn that back


class Speculator:
    """The first of the drafters that has a draft is used. What they and the policy learn lasts across turns.

    A `learned` drafter takes time, so it is asked only if theirs is not worth verifying, and only while it pays.
    """

    def __init__(self, drafters: Sequence[Drafter], learned: Drafter | None = None, *, is_recurrent: bool) -> None:
        self._drafters, self._learned = drafters, learned
        self._followers = [*drafters, *filter(None, [learned])]
        self._is_recurrent = is_recurrent
        self._knows_markup = False
        self.policy = DraftPolicy()
        self._balance, self._may_ask = 0.0, True
        self._saved_before: float | None = None  # set while the learned drafter's batch is being verified
        self._predicted: deque[tuple[int, Region, int]] = deque()  # the rest of its last draft

    def begin(self, request: Generate) -> None:
        for drafter in self._followers:
            drafter.begin(request)
        self._knows_markup = bool(request.call_markup)
        self.policy.begin_turn(request.chance_of_later)
        self._settle()
        self._may_ask = self._balance >= 0

    def append(self, token: int, *, accepted: bool) -> None:
        """Follow the reply by one token. `accepted` means that it came from a verified draft."""
        self.policy.record_token(accepted=accepted)
        self._balance += _ALLOWANCE_PER_TOKEN
        if draft := self._first_draft(1):
            self.policy.record_prediction(draft.regions[0], draft.match_length, correct=draft.tokens[0] == token)
        if self._predicted:
            predicted, region, match_length = self._predicted.popleft()
            self.policy.record_prediction(region, match_length, correct=predicted == token)
            if predicted != token:
                self._predicted.clear()
        for drafter in self._followers:
            drafter.append(token)

    def draft(self, max_tokens: int, pending: int, ends_turn: Callable[[int], bool]) -> list[int]:
        """The tokens worth adding to a batch that already holds `pending` sampled ones."""
        self._settle()
        if tokens := self._worth_verifying(self._first_draft(max_tokens), pending, ends_turn):
            return tokens
        if not (self._learned and self._may_ask and self.policy.costs.knows_step_time):
            return []
        self._saved_before, started = self.policy.saved_steps, perf_counter()
        draft = self._learned.draft(max_tokens)
        self.policy.record_drafting(perf_counter() - started)
        if draft:
            self._predicted.extend(
                (*pair, draft.match_length) for pair in zip(draft.tokens, draft.regions, strict=True)
            )
        return self._worth_verifying(draft, pending, ends_turn)

    def _settle(self) -> None:
        """Credit the learned drafter with what its last draft has saved or lost."""
        if self._saved_before is not None:
            self._balance += self.policy.saved_steps - self._saved_before
        self._balance, self._saved_before = min(self._balance, _MAX_BALANCE), None
        self._may_ask = self._balance >= (-_MAX_DEBT_IN_A_TURN if self._may_ask else 0)
        self._predicted.clear()

    def _worth_verifying(self, draft: Draft | None, pending: int, ends_turn: Callable[[int], bool]) -> list[int]:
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
