"""The messages of a conversation, free of any model's markup."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ToolCall:
    """A whole and valid call. Its result repeats the `id`."""

    name: str
    arguments: Mapping[str, Any]
    id: str = field(default="", compare=False)


@dataclass(frozen=True)
class SystemMessage:
    content: str


@dataclass(frozen=True)
class UserMessage:
    content: str


@dataclass(frozen=True)
class AssistantMessage:
    content: str  # all that follows the reasoning, with the calls as the model wrote them
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True)
class ToolMessage:
    content: str
    call: ToolCall | None = None  # None if it answers a call that could not be parsed


Message = SystemMessage | UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True)
class Reasoning:
    """The next fragment of the model's reasoning."""

    text: str


@dataclass(frozen=True)
class Text:
    """The next fragment of the model's answer."""

    text: str


@dataclass(frozen=True)
class CallDraft:
    """The next fragment of a tool call's raw text. The call itself follows once it is whole and valid."""

    text: str


@dataclass(frozen=True)
class Prefill:
    """How many of the new prompt tokens the model has read."""

    done: int
    total: int


Delta = Prefill | Reasoning | Text | CallDraft  # what is streamed during a reply
