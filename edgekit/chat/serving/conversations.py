"""Recognise our own earlier turns in a client's history, so that their tokens are the ones that were sampled."""

from dataclasses import dataclass

from edgekit.chat.prompt_cache import TokenTranscript
from edgekit.chat.serving.history import History
from edgekit.chat.serving.queries import Turn

_MOST_CONVERSATIONS = 64


@dataclass(frozen=True)
class _Conversation:
    setup: object  # all that shapes the prompt besides the messages
    history: History  # as the client has seen it; it lacks a last reply that the client saw only in part
    transcript: TokenTranscript


class Conversations:
    def __init__(self) -> None:
        self._recent: list[_Conversation] = []  # the latest first

    def recall(self, setup: object, history: History) -> tuple[History, TokenTranscript]:
        """The longest start of this history that was seen before, with its hidden reasoning, and its tokens."""
        known = [(_shared(one.history, history), one) for one in self._recent if one.setup == setup]
        if not known:
            return [], TokenTranscript()
        count, best = max(known, key=lambda pair: pair[0])
        return best.history[:count], best.transcript

    def remember(self, setup: object, history: History, transcript: TokenTranscript) -> None:
        others = [one for one in self._recent if one.setup != setup or one.history != history[: len(one.history)]]
        self._recent = [_Conversation(setup, history, transcript), *others][:_MOST_CONVERSATIONS]


def _shared(ours: History, theirs: History) -> int:
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((at for at, pair in pairs if not _is_same(*pair)), min(len(ours), len(theirs)))


def _is_same(ours: object, theirs: object) -> bool:
    """A client may drop a turn's reasoning, trim its text, and spell its arguments anew. Any more is an edit."""
    if not (isinstance(ours, Turn) and isinstance(theirs, Turn)):
        return ours == theirs
    is_unedited = (ours.text.strip(), ours.calls) == (theirs.text.strip(), theirs.calls)
    return is_unedited and theirs.reasoning.strip() in ("", ours.reasoning.strip())
