"""A reply, and all that came back to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from edgekit.agent import records
from edgekit.chat.call_attempts import attempts_call
from edgekit.chat.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage


@dataclass
class Turn:
    reply: records.Reply | None  # None before the first
    inputs: list[records.Input] = field(default_factory=list)  # results first, in the order of the calls

    @property
    def is_answer(self) -> bool:
        reply = self.reply
        if not reply or reply.calls or any(isinstance(said, records.Result) for said in self.inputs):
            return False
        return bool(reply.text) and not attempts_call(reply.text)

    @property
    def starts_task(self) -> bool:
        has_task = any(isinstance(said, records.Task) and not said.is_remark for said in self.inputs)
        return has_task and (not self.reply or self.is_answer)

    def tasks(self) -> list[str]:
        return [said.text for said in self.inputs if isinstance(said, records.Task)]

    def messages(self) -> list[Message]:
        reply = self.reply
        messages: list[Message] = [AssistantMessage(reply.text, reply.reasoning, reply.calls)] if reply else []
        calls = iter(reply.calls if reply else ())
        for said in self.inputs:
            if isinstance(said, records.Result):
                messages.append(ToolMessage(said.output, next(calls, None)))
            else:
                messages.append(UserMessage(said.text))
        return messages

    def successes(self) -> list[tuple[ToolCall, str]]:
        pairs = zip(self.reply.calls if self.reply else (), self.inputs, strict=False)
        return [(call, said.output) for call, said in pairs if isinstance(said, records.Result) and not said.is_error]


def current_steps(steps: Sequence[Turn]) -> Sequence[Turn]:
    """From the last task that was given afresh. A "go on" or a correction belongs to the task that it interrupts."""
    return steps[max(at for at, step in enumerate(steps) if step.starts_task) :]
