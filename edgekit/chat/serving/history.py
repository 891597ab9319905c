"""Bring a client's messages into the one order that every chat template takes."""

from collections.abc import Sequence
from itertools import groupby, takewhile

from edgekit.chat.messages import SystemMessage, ToolMessage, UserMessage
from edgekit.chat.serving.queries import ClientMessage, ToolResult, Turn

History = list[SystemMessage | UserMessage | Turn | ToolMessage]


def normalized(messages: Sequence[ClientMessage]) -> History:
    """One system message, perhaps empty, and then prompts and turns in alternation."""
    leading = list(takewhile(lambda message: isinstance(message, SystemMessage), messages))
    system = _joined([message.content for message in leading if isinstance(message, SystemMessage)])
    history: History = [SystemMessage(system)]
    last = Turn()
    for is_turn, group in groupby(messages[len(leading) :], lambda message: isinstance(message, Turn)):
        if is_turn:
            last = _merged([message for message in group if isinstance(message, Turn)])
            history += [last] if len(history) > 1 else [UserMessage(""), last]
        else:
            history += _prompt(list(group), last)
    if history[-1] == Turn():
        history.pop()
    return history if len(history) > 1 else [*history, UserMessage("")]


def _merged(turns: Sequence[Turn]) -> Turn:
    calls = tuple(call for turn in turns for call in turn.calls)
    return Turn(_joined([turn.text for turn in turns]), _joined([turn.reasoning for turn in turns]), calls)


def _prompt(messages: Sequence[ClientMessage], last: Turn) -> History:
    """Results go in the order of their calls, because many templates show no ids."""
    order = {call.id: index for index, call in enumerate(last.calls)}
    results = [message for message in messages if isinstance(message, ToolResult)]
    prompt: History = []
    for result in sorted(results, key=lambda result: order.get(result.call_id, len(order))):
        index = order.get(result.call_id)
        prompt.append(UserMessage(result.content) if index is None else ToolMessage(result.content, last.calls[index]))
    # Most templates refuse a system message that is not the first.
    return prompt + [UserMessage(one.content) for one in messages if isinstance(one, SystemMessage | UserMessage)]


def _joined(texts: Sequence[str]) -> str:
    return "\n\n".join(filter(None, texts))
