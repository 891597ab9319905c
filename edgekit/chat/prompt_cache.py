"""Cache a conversation's token ids. Sampled ones are never tokenized again, so the engine's cache stays valid."""

import hashlib
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from edgekit.chat.messages import AssistantMessage, Message, SystemMessage, UserMessage
from edgekit.chat.style import ToolStyle
from edgekit.chat.template import ChatTemplate

Tokenizer = Callable[[tuple[str, ...]], list[int]]


@dataclass(frozen=True)
class _Boundary:
    """Where a prompt or a reply ends."""

    messages: int = 0
    tokens: int = 0
    in_reasoning: bool = False


@dataclass
class TokenTranscript:
    """Messages and their tokens, append-only."""

    messages: list[Message] = field(default_factory=list)
    tokens: "array[int]" = field(default_factory=lambda: array("i"))
    _boundaries: list[_Boundary] = field(default_factory=lambda: [_Boundary()])

    @property
    def in_reasoning(self) -> bool:
        return self._boundaries[-1].in_reasoning

    @property
    def before_last(self) -> int:
        """How many tokens come before the last prompt or reply."""
        return self._boundaries[-2:][0].tokens

    def append(self, messages: Sequence[Message], tokens: Sequence[int], *, in_reasoning: bool) -> None:
        self.messages += messages
        self.tokens.extend(tokens)
        self._boundaries.append(_Boundary(len(self.messages), len(self.tokens), in_reasoning))

    def common_prefix(self, messages: Sequence[Message]) -> "TokenTranscript":
        """A copy of the longest part of this transcript that `messages` start with."""
        pairs = enumerate(zip(self.messages, messages, strict=False))
        shared = next((at for at, (ours, theirs) in pairs if ours != theirs), len(messages))
        kept = [boundary for boundary in self._boundaries if boundary.messages <= shared]
        # A prompt ends by opening a reply, so it cannot be kept if `messages` add more to that prompt.
        while shared < len(self.messages) and _splits_a_prompt(messages, kept[-1].messages):
            kept.pop()
        return TokenTranscript(self.messages[: kept[-1].messages], self.tokens[: kept[-1].tokens], kept)


class PromptCache:
    """Encodes the conversations that share one system message and one set of tools."""

    def __init__(
        self,
        template: ChatTemplate,
        style: ToolStyle,
        system: SystemMessage,
        tokenize: Tokenizer,
        vocabulary_id: Sequence[str],
    ) -> None:
        self.template, self.style = template, style
        self.transcript = TokenTranscript()  # of the latest completion
        self._tokenize = tokenize
        # Two different tasks show where the system prompt's tokens end.
        first, second = (self.encode([system, UserMessage(task)]).tokens.tolist() for task in "a7")
        differences = (at for at, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
        # The last token that they share could merge with another task's first character.
        self.system_tokens = next(differences, 1) - 1
        self.encoding = digest(first[: self.system_tokens], vocabulary_id)

    def encode(self, messages: Sequence[Message]) -> TokenTranscript:
        """The tokens up to the next generation prompt. Only messages that the cache lacks go through the template."""
        transcript = self.transcript.common_prefix(messages)
        new = messages[len(transcript.messages) :]
        for is_reply, group in groupby(new, lambda message: isinstance(message, AssistantMessage)):
            if is_reply:
                for reply in group:
                    assert isinstance(reply, AssistantMessage)
                    self._append_reply(transcript, reply)
            else:
                self._append_prompt(transcript, list(group))
        return transcript

    def _append_prompt(self, transcript: TokenTranscript, messages: Sequence[Message]) -> None:
        render = self.template.render_continuation if transcript.tokens else self.template.render_start
        previous = transcript.messages[-1] if transcript.messages else None
        pieces = render(self.style.for_template(messages, previous), self.style.schemas)
        tags = self.template.layout.reasoning
        tokens = self._tokenize(("", tags.forced_close, *pieces) if transcript.in_reasoning else pieces)
        transcript.append(messages, tokens, in_reasoning=pieces[-1].rstrip().endswith(tags.opener))

    def _append_reply(self, transcript: TokenTranscript, reply: AssistantMessage) -> None:
        """Tokenize a reply from its text, as if the model had just generated it."""
        pieces = self.template.render_reply(reply.content, reply.reasoning if transcript.in_reasoning else None)
        transcript.append([reply], self._tokenize(("", *pieces)), in_reasoning=False)


def _splits_a_prompt(messages: Sequence[Message], at: int) -> bool:
    return 0 < at < len(messages) and not any(isinstance(one, AssistantMessage) for one in messages[at - 1 : at + 1])


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]
