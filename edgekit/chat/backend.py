"""What the agent needs of a model: messages and tools go in; reasoning, text, calls and usage come out."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from datetime import date
from threading import Event
from typing import Any, Literal, Protocol

from edgekit.chat.messages import AssistantMessage, Delta, Message, Prefill
from edgekit.chat.tools import CallError, Tools
from edgekit.model.catalog import Sampling
from edgekit.system.errors import RefusedError

FinishReason = Literal["stop", "length", "cancelled"]


class ContextFullError(RefusedError):
    def __init__(self, needed: int, context: int) -> None:
        super().__init__(
            f"This needs {needed:,} tokens and room for a reply, but the context holds {context:,}. "
            "Give a shorter task, or a larger --ctx."
        )
        self.needed, self.context = needed, context


@dataclass(frozen=True)
class GenerationSettings:
    thinking: bool = True
    thinking_budget: int | None = None  # by default, half of the reply's token limit
    temperature: float | None = None  # by default, the model's own
    seed: int | None = None
    today: date | None = None  # fixed, because some templates print it and a change would invalidate the cache
    sampling: Sampling | None = None  # by default, the model's own
    template_variables: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]  # the whole conversation, starting with its system message
    tools: Tools = field(default_factory=dict)
    settings: GenerationSettings = field(default_factory=GenerationSettings)
    tool_choice: str = "auto"  # or "required", or a tool's name, or "free" for no grammar whatever the model
    grammar: str | None = None  # GBNF for what follows the reasoning; it overrides `tool_choice`
    json_schema: str | None = None  # compiled; beside a grammar, the reply follows either
    max_tokens: int | None = None
    stop_when: Callable[[str], bool] | None = None  # called with the answer so far
    cache_key: str = ""  # names the conversation that the request continues; the main one's is empty
    may_be_edited: bool = False  # whether the next request may change the last message
    ends_with_code: bool = False  # whether `stop_when` looks for the end of a code block
    prediction: str = ""  # text that the reply is likely to copy, with changes
    later_seeds: tuple[int | None, ...] = ()  # of later tries that may make the same request
    chance_of_later: float = 0  # that they do


@dataclass(frozen=True)
class Usage:
    prompt_tokens_evaluated: int = 0  # those that no cache held
    generated_tokens: int = 0
    prefill_seconds: float = 0
    decoded_tokens: int = 0  # the ones that `decode_seconds` covers
    decode_seconds: float = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def figures(self) -> tuple[int, int, float, float]:
        """Prompt tokens evaluated, tokens generated, and prefill and decode tokens a second."""
        return (
            self.prompt_tokens_evaluated,
            self.generated_tokens,
            _rate(self.prompt_tokens_evaluated, self.prefill_seconds),
            _rate(self.decoded_tokens, self.decode_seconds),
        )


@dataclass(frozen=True)
class Tokens:
    """Token ids for part of a conversation. The agent only stores them, and hands them back on a resume."""

    ids: tuple[int, ...] = ()
    in_reasoning: bool = False  # whether they end inside the reasoning
    encoding: str = ""  # a digest of the vocabulary, the template, the tools and the system message
    whole: bool = False  # whether they start the conversation, rather than follow the last completion


@dataclass(frozen=True)
class Completion:
    message: AssistantMessage
    finish: FinishReason
    error: CallError | None  # what is wrong with the text after the message's valid calls
    usage: Usage
    context_tokens: int  # the prompt and the reply
    prompt: Tokens = Tokens()
    reply: Tokens = Tokens()


class Backend(Protocol):
    max_reply_tokens: int

    @property
    def context(self) -> int:
        """The most tokens that a conversation can have. It falls if memory runs out for a larger plan."""

    @property
    def supports_tools(self) -> bool:
        """Whether the model was trained to call tools. Others are told how in the prompt."""

    @property
    def can_reason(self) -> bool:
        """Whether the model reasons before it answers, when it is allowed to."""

    def count(self, text: str) -> int:
        """How many tokens a text takes."""

    def measure(self, request: Request) -> int:
        """How many tokens the request's prompt takes."""

    def complete(self, request: Request, stop: Event) -> Generator[Delta, None, Completion]:
        """Stream one reply. Raises `ContextFullError` if the prompt leaves no room for one."""

    def prefill(self, request: Request, stop: Event) -> Iterator[Prefill]:
        """Read the request's system message and tools ahead of its first task. The next usage includes this."""

    def decode_ahead(self, *, is_on: bool) -> None:
        """While this is on, the replies for the last request's `later_seeds` may be decoded in the background."""

    def restore(self, request: Request, tokens: Tokens) -> None:
        """Use tokens from earlier completions as the request's messages, unless their encoding differs."""

    def save_state(self) -> bool:
        """Save the main conversation's cache. Returns whether it can now be resumed without a prefill."""

    def interrupt(self) -> None:
        """Abort a running reply, after which the backend is unusable. Any thread may call this."""


def turn_seed(seed: int | None, prompt_tokens: int) -> int | None:
    """One seed for every turn would replay the same random numbers each time."""
    return None if seed is None else (seed + prompt_tokens) % 2**31


def _rate(tokens: int, seconds: float) -> float:
    return round(tokens / seconds, 1) if seconds else 0.0
