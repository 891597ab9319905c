"""Messages that the user sends while a task is running."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from edgekit.agent import events

# Gives the next waiting message, if it passes the test. Any other stays, and becomes the next task.
Inbox = Callable[[Callable[[str], bool]], str | None]


@dataclass
class Remarks:
    inbox: Inbox | None
    fits: Callable[[str], bool]
    texts: list[str] = field(default_factory=list)  # all so far, since each try must be told again

    def collect(self) -> Iterator[events.Remark]:
        while self.inbox and (text := self.inbox(self.fits)):
            self.texts.append(text)
            yield events.Remark(text)
