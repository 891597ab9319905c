"""One conversation, and the part of it that fits the context. Every change is a record, so a log brings it back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self

from edgekit.agent import events, records
from edgekit.agent.compaction import compact, truncated
from edgekit.agent.turn import Turn, current_steps
from edgekit.chat.backend import Backend, Completion, ContextFullError, Request, Tokens
from edgekit.chat.messages import Message, UserMessage

_SHARE_KEPT = 1 / 4  # of the room after the system prompt
_MOST_KEPT = 8192


class History:
    def __init__(
        self,
        backend: Backend,
        opening: Request,
        describe_state: Callable[["History"], str],
        log: Callable[[records.Record], None] = lambda _record: None,
    ) -> None:
        """`opening` has the system message and the tools. `describe_state` gives what must outlast a compaction."""
        self.backend, self.opening, self.tools = backend, opening, opening.tools
        self.steps = [Turn(None)]
        self._describe_state = describe_state
        self._log = log
        self._messages: list[Message] = []  # those in the context, after the system message
        self._sent = 0  # how many of them the model has been given
        self._opening_tokens = self._measure([UserMessage("-")])
        self.context_tokens = 0
        self.compactions = 0
        self.wants_compaction = False  # before the next reply, whatever room is left

    def restore(self, earlier: Iterable[records.Record]) -> None:
        """Become what these records make. The backend gets their tokens back, so that its saved state still fits."""
        self.steps, self._messages, self._sent = [Turn(None)], [], 0
        ids: list[int] = []
        encodings: set[str] = set()
        in_reasoning = False
        for record in earlier:
            if isinstance(record, records.PromptTokens):
                if record.whole:
                    ids, encodings = [], set()
                encodings.add(record.encoding)
            elif isinstance(record, records.Input | records.Reply):
                answers_prompt = isinstance(record, records.Reply) and not self._has_unsent_messages
                self._append(record)
                if not answers_prompt:
                    continue
            else:
                continue
            assert isinstance(record, records.PromptTokens | records.Reply)
            ids += record.tokens
            in_reasoning, self._sent = record.in_reasoning, len(self._messages)
        tokens = Tokens(tuple(ids), in_reasoning, encodings.pop() if len(encodings) == 1 else "", whole=True)
        self.backend.restore(self._request(self._messages[: self._sent]), tokens)
        self.context_tokens = len(ids)

    def fork(self, earlier: Iterable[records.Record], log: Callable[[records.Record], None], seed: int | None) -> Self:
        """Another history of these records, which samples with its own seed and keeps its own log."""
        opening = replace(self.opening, settings=replace(self.opening.settings, seed=seed))
        fork = type(self)(self.backend, opening, self._describe_state, log)
        fork.restore(earlier)
        fork.wants_compaction = self.wants_compaction
        return fork

    def request(self) -> Request:
        return self._request(self._messages)

    def add_input(self, said: records.Input) -> None:
        """The model is told with the next request."""
        if not isinstance(said, records.Result):
            self.answer_open_calls()
        self._append(said)
        self._log(said)

    def add_task(self, task: str, *, only_answer: bool = False, is_remark: bool = False) -> None:
        """Add the user's message, or refuse it and change nothing."""
        backend, needed = self.backend, self._measure([UserMessage(task)])
        if needed + backend.max_reply_tokens // 2 > backend.context:
            raise ContextFullError(needed, backend.context)
        self.add_input(records.Task(task, only_answer, is_remark))

    def add_completion(self, completion: Completion) -> None:
        """The model has just answered `request`."""
        prompt, message, sampled = completion.prompt, completion.message, completion.reply
        self._log(records.PromptTokens(prompt.ids, prompt.in_reasoning, prompt.encoding, prompt.whole))
        if completion.usage.generated_tokens or completion.finish != "cancelled":
            reply = records.Reply(message.reasoning, message.content, message.calls, sampled.ids, sampled.in_reasoning)
            self._append(reply)
            self._log(reply)
        self._sent, self.context_tokens = len(self._messages), completion.context_tokens

    def add_reply(self, text: str) -> None:
        """An answer that was given outside this conversation."""
        self.answer_open_calls()
        if not self._has_unsent_messages or (self.steps[-1].reply and not self.steps[-1].inputs):
            self.add_input(records.Feedback("Go on."))  # a reply that follows a prompt is taken to have been sampled
        reply = records.Reply("", text, (), (), in_reasoning=False)
        self._append(reply)
        self._log(reply)

    def compact_if_needed(self) -> Iterator[events.Compacted]:
        """Compact the context if a reply would not fit. Raises `ContextFullError` if nothing can make room."""
        self.answer_open_calls()
        context, room = self.backend.context, self._reply_room()
        if not self.wants_compaction and self._measure(self._messages) + room <= context:
            return
        budget = min(_MOST_KEPT, int(self._room * _SHARE_KEPT))
        state, count = self._describe_state(self), self.backend.count
        messages = _messages_of(compact(self.steps, state, budget, count))
        if (needed := self._measure(messages)) + room > context:
            *steps, last = compact(self.steps, state, budget // 8, count)
            messages = _messages_of([*steps, truncated(last, budget)])
            if (needed := self._measure(messages)) + room // 4 > context:
                raise ContextFullError(needed, context)
        before, self.context_tokens = self.context_tokens, needed
        self._messages, self._sent = messages, 0
        self.compactions += 1
        self.wants_compaction = False
        yield events.Compacted(before, needed)

    @property
    def has_unsent(self) -> bool:
        return self._has_open_calls or self._has_unsent_messages

    def answer_open_calls(self, why: str = records.INTERRUPTED) -> None:
        """No call stays without a result."""
        while self._has_open_calls:
            self.add_input(records.interrupted(why))

    def tasks(self) -> list[str]:
        return [task for step in self.steps for task in step.tasks()]

    def current_task(self) -> str:
        """The last task that was given afresh, with what the user has added to it since."""
        return "\n\n".join(task for step in current_steps(self.steps) for task in step.tasks())

    def exchanges(self) -> list[tuple[str, str]]:
        """Each task with its answer, without the work between them."""
        pairs: list[tuple[str, str]] = []
        waiting: list[str] = []
        for step in self.steps:
            if waiting and step.is_answer:
                assert step.reply
                pairs.append(("\n\n".join(waiting), step.reply.text))
                waiting = []
            waiting += step.tasks()
        return pairs

    def successful_calls(self, *names: str) -> list[events.ToolCall]:
        return [call for step in self.steps for call, _ in step.successes() if call.name in names]

    @property
    def _room(self) -> int:
        return self.backend.context - self._opening_tokens

    @property
    def _has_open_calls(self) -> bool:
        step = self.steps[-1]
        return len(step.inputs) < len(step.reply.calls if step.reply else ())

    @property
    def _has_unsent_messages(self) -> bool:
        return self._sent < len(self._messages)

    def _append(self, record: records.Input | records.Reply) -> None:
        if isinstance(record, records.Reply):
            self.steps.append(Turn(record))
        else:
            self.steps[-1].inputs.append(record)
        self._messages.append(self.steps[-1].messages()[-1])

    def _reply_room(self) -> int:
        """Where a long task leaves little room, shorter replies are better than a compaction at every step."""
        left, longest = self._room - self.backend.count(self.current_task()), self.backend.max_reply_tokens
        return max(min(longest, left // 3), longest // 8)

    def _request(self, messages: Sequence[Message]) -> Request:
        return replace(self.opening, messages=[*self.opening.messages, *messages])

    def _measure(self, messages: Sequence[Message]) -> int:
        return self.backend.measure(self._request(messages))


def _messages_of(steps: Sequence[Turn]) -> list[Message]:
    return [message for step in steps for message in step.messages()]
