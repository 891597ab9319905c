"""What a client asks and is answered, whichever API it speaks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from edgekit.chat.backend import Usage
from edgekit.chat.messages import Prefill, Reasoning, SystemMessage, Text, ToolCall, UserMessage
from edgekit.chat.tools import Tools


@dataclass(frozen=True)
class Turn:
    """An assistant's message as clients hold it: its calls are data, with no markup."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True)
class ToolResult:
    content: str
    call_id: str


ClientMessage = SystemMessage | UserMessage | Turn | ToolResult


@dataclass(frozen=True)
class Decoding:
    sampling: Mapping[str, Any] = field(default_factory=dict)  # fields of `Sampling`, in place of the model's own
    seed: int | None = None
    max_tokens: int | None = None  # None: all the room that is left
    stop: tuple[str, ...] = ()


@dataclass(frozen=True)
class ToolChoice:
    mode: Literal["auto", "none", "required"] = "auto"
    name: str | None = None  # the one tool that is required
    is_parallel: bool = True


@dataclass(frozen=True)
class ChatQuery:
    messages: Sequence[ClientMessage]
    decoding: Decoding = field(default_factory=Decoding)
    tools: Tools = field(default_factory=dict)
    tool_choice: ToolChoice = ToolChoice()
    thinking: bool | None = None  # None: as the server was started
    thinking_budget: int | None = None
    template_variables: Mapping[str, Any] = field(default_factory=dict)
    json_schema: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class TextQuery:
    """A prompt to continue, with no chat template."""

    prompt: str | Sequence[int]
    decoding: Decoding
    parses_special: bool = False


@dataclass(frozen=True)
class Accepted:
    """The prompt fits, and nothing else in the query can be refused any more."""

    prompt_tokens: int


@dataclass(frozen=True)
class Reply:
    turn: Turn
    finish: Literal["stop", "length", "calls"]
    prompt_tokens: int
    usage: Usage
    stop_string: str | None = None  # the one that ended it
    reasoning_tokens: int = 0

    @property
    def cached_tokens(self) -> int:
        return max(0, self.prompt_tokens - self.usage.prompt_tokens_evaluated)  # a move may read them twice


ReplyEvent = Accepted | Prefill | Reasoning | Text | Reply  # the first comes first, and the last ends the stream
