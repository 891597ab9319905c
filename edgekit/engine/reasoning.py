"""Track whether a streamed reply is still inside its reasoning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReasoningTags:
    opener: str
    closer: str
    forced_close: str  # inserted when the model does not close its reasoning itself


THINK_TAGS = ReasoningTags("<think>", "</think>", "\n</think>\n\n")


class ReasoningTracker:
    """Reasoning is opened by the prompt or by the reply's first word, and only once."""

    def __init__(self, is_open: bool, tags: ReasoningTags = THINK_TAGS) -> None:
        self.is_open = is_open
        self._tags = tags
        self._may_open = not is_open
        self._recent = ""

    def feed(self, text: str) -> None:
        opener, closer = self._tags.opener, self._tags.closer
        self._recent += text
        if self._may_open:
            start = self._recent.lstrip()
            self.is_open = start.startswith(opener)
            self._may_open = not self.is_open and opener.startswith(start)
        if not self._may_open:
            self.is_open = self.is_open and closer not in self._recent
            self._recent = self._recent[-len(closer) :]
