"""Count a task's model turns and tokens."""

from dataclasses import dataclass

from edgekit.agent import events
from edgekit.chat.backend import Completion, Usage


@dataclass
class UsageMeter:
    steps: int = 0
    usage: Usage = Usage()  # noqa: RUF009 (frozen)

    def add(self, completion: Completion) -> events.Step:
        self.steps += 1
        self.usage += completion.usage
        return events.Step(self.steps, completion.context_tokens, *completion.usage.figures())
