"""The agent loop: the model speaks, its calls run, and their results go back, until it answers."""

import threading
from collections.abc import Generator
from dataclasses import dataclass, field

from edgekit.agent import events
from edgekit.agent.events import Event, Reason
from edgekit.agent.prompt import ToolStyle
from edgekit.agent.reply import Reply, Turn
from edgekit.agent.toolbox import Toolbox
from edgekit.engine.conversation import ContextFullError, Conversation
from edgekit.engine.protocol import Generation
from edgekit.engine.template import Message

_MOST_FAULTS_IN_A_ROW = 3
_REPEATS_BEFORE_WARNING = 3
_REPEAT_WARNING = "You have made this same call three times with the same result. Do something else, or answer."


@dataclass
class Usage:
    """One task's model turns."""

    generations: list[Generation] = field(default_factory=list)

    def figures(self) -> tuple[int, int, float, float]:
        """Prompt tokens evaluated, tokens generated, and prefill and decode tokens a second."""
        turns = self.generations
        evaluated = sum(turn.prompt_tokens_evaluated for turn in turns)
        return (
            evaluated,
            sum(len(turn.tokens) for turn in turns),
            _rate(evaluated, sum(turn.prefill_seconds for turn in turns)),
            _rate(sum(turn.tokens_decoded for turn in turns), sum(turn.decode_seconds for turn in turns)),
        )


class Agent:
    def __init__(self, conversation: Conversation, style: ToolStyle, toolbox: Toolbox, max_steps: int) -> None:
        self.conversation = conversation
        self._style = style
        self._toolbox = toolbox
        self._max_steps = max_steps
        self._unsent = [style.system_message()]  # what the model has yet to be told

    def accept(self, task: str) -> None:
        """Add the user's message, or refuse it and change nothing."""
        self._send(Message("user", task))

    def work(self, usage: Usage, stop: threading.Event) -> Generator[Event, None, Reason]:
        faults, repeats, previous = 0, 0, None
        for step in range(1, self._max_steps + 1):
            if step > 1:
                try:
                    self._send()
                except ContextFullError:
                    return "context_full"
            turn = yield from self._speak(step, usage, stop)
            if turn is None:
                return "cancelled"
            if not turn.calls and not turn.error:
                return "finished"

            outputs = yield from self._act(turn, stop)
            faults = 0 if turn.calls else faults + 1
            repeats = repeats + 1 if (turn.calls, outputs) == previous else 1
            previous = turn.calls, list(outputs)
            if turn.calls and repeats == _REPEATS_BEFORE_WARNING:
                outputs[-1] += f"\n\n{_REPEAT_WARNING}"
                yield events.Notice(_REPEAT_WARNING)
            called = turn.calls or (turn.error and turn.error.fault != "empty")
            self._unsent = self._style.results(outputs) if called else [Message("user", outputs[0])]
            if stop.is_set():
                return "cancelled"
            if faults >= _MOST_FAULTS_IN_A_ROW or repeats > _REPEATS_BEFORE_WARNING:
                return "stuck"
        return "max_steps"

    def _send(self, *messages: Message) -> None:
        self.conversation.add([*self._unsent, *messages])
        self._unsent = []

    def _speak(self, step: int, usage: Usage, stop: threading.Event) -> Generator[Event, None, Turn | None]:
        """One model turn; None if it was cancelled."""
        conversation = self.conversation
        reply = Reply(starts_in_reasoning=conversation.reply_starts_in_reasoning)
        grammar = self._style.grammar(must_call=not conversation.has_replied)
        for update in conversation.reply(stop, grammar):
            if isinstance(update, str):
                yield from reply.feed(update)
            elif isinstance(update, Generation):
                generation = update
            else:
                yield events.Prefill(int(update.done), int(update.total))
        yield from reply.flush()
        usage.generations.append(generation)
        yield events.Step(step, len(conversation.tokens), *Usage([generation]).figures())
        return None if generation.finish == "cancelled" else reply.turn(cut_off=generation.finish == "length")

    def _act(self, turn: Turn, stop: threading.Event) -> Generator[Event, None, list[str]]:
        outputs = []
        for call in turn.calls:
            yield call
            result = self._toolbox.run(call, stop)
            outputs.append(result.output)
            yield result
        if turn.error:
            outputs.append(f"ValueError: {turn.error}")
            yield events.Notice(str(turn.error))
        return outputs


def _rate(tokens: int, seconds: float) -> float:
    return round(tokens / seconds, 1) if seconds else 0.0
