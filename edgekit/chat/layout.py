"""How a model marks its reasoning and its answer within a turn."""

import re
from dataclasses import dataclass, replace

from edgekit.engine.reasoning import THINK_TAGS, ReasoningTags


@dataclass(frozen=True)
class TurnLayout:
    reasoning: ReasoningTags = THINK_TAGS
    answer: tuple[str, str] = ("", "")  # around a final answer
    preamble: tuple[str, str] = ("", "\n\n")  # around text that precedes tool calls
    framing: tuple[str, ...] = ()  # markup that is left out of the answer
    prefilled: str = ""  # the start of the turn's markup, if the generation prompt already ends with it
    end_tokens: tuple[str, ...] = ()
    signature: str = ""  # text that identifies the template; by default, the reasoning's opener

    @property
    def markers(self) -> tuple[str, ...]:
        return self.reasoning.opener, self.reasoning.closer, *self.framing

    @property
    def sampled_reasoning(self) -> ReasoningTags:
        """The reasoning tags as the model generates them, without the part that is in the prompt."""
        return replace(self.reasoning, opener=self.reasoning.opener.removeprefix(self.prefilled))

    def split(self, turn: str) -> tuple[str, str]:
        """Split a turn into its reasoning and all that follows."""
        opener, closer, start = self.reasoning.opener, self.reasoning.closer, turn.lstrip()
        if start.startswith(opener):
            reasoning, _, rest = start.removeprefix(opener).partition(closer)
            return reasoning, rest
        if start.startswith(closer):  # how some models decline to reason
            return "", start.removeprefix(closer)
        return "", turn

    def strip_framing(self, answer: str) -> str:
        if self.framing:
            answer = re.sub("|".join(map(re.escape, self.framing)), "", answer)
        return answer.removeprefix(self.prefilled)


THINK_LAYOUT = TurnLayout()


def _tags(opener: str, closer: str, suffix: str = "") -> ReasoningTags:
    return ReasoningTags(opener, closer, closer + suffix)


def _multi_message(start: str, end: str, reasoning: str, answer: str, preamble: str) -> TurnLayout:
    """A turn of several messages, each with a header that says what it is."""
    return TurnLayout(
        _tags(reasoning.strip(), end, start),
        answer=(answer, ""),
        preamble=(preamble, end + start),
        framing=(start, end, answer.strip(), preamble.strip()),
    )


def _cohere(kind: str) -> TurnLayout:
    tags = f"<|START_{kind}|>", f"<|END_{kind}|>"
    return TurnLayout(_tags("<|START_THINKING|>", "<|END_THINKING|>"), tags, tags, tags, signature=tags[0])


_KIMI_ANSWER, _KIMI_ANSWER_END = "<|open|>response<|sep|>", "<|close|>response<|sep|>"
_KIMI_END = "<|close|>message<|sep|>"
_INKLING_ANSWER = "<|message_model|><|content_text|>", "<|end_message|>"
_CHANNELS = (f"<|channel|>{channel}<|message|>" for channel in ("analysis", "final", "commentary"))
_RECIPIENTS = (f" to={recipient}<|message|>" for recipient in ("self", "user", "user"))

_LAYOUTS = (
    replace(
        _multi_message("<|start|>assistant", "<|end|>", *_CHANNELS),
        end_tokens=("<|return|>", "<|call|>"),
        signature="<|channel|>",
    ),
    _multi_message("<|start|>assistant", "<|eom|>", *_RECIPIENTS),
    replace(
        _multi_message("<|begin|>assistant", "<|end|>", "<|think|>", "<|content|>", "<|content|>"),
        end_tokens=("<|flush|>", "<|calls|>"),
        signature="<|begin|>assistant",
    ),
    _cohere("RESPONSE"),
    _cohere("TEXT"),
    TurnLayout(
        _tags("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
        answer=(_KIMI_ANSWER, _KIMI_ANSWER_END + _KIMI_END),
        preamble=(_KIMI_ANSWER, _KIMI_ANSWER_END),
        framing=(_KIMI_ANSWER, _KIMI_ANSWER_END, _KIMI_END),
        signature=_KIMI_END,
    ),
    TurnLayout(
        _tags("<|message_model|><|content_thinking|>", "<|end_message|>"),
        answer=_INKLING_ANSWER,
        preamble=_INKLING_ANSWER,
        framing=_INKLING_ANSWER,
        prefilled="<|message_model|>",
        signature="<|content_thinking|>",
    ),
    TurnLayout(
        answer=(">>>all\n", ""), preamble=(">>>all\n", ""), framing=(">>>all\n",), prefilled=">>>", signature=">>>all"
    ),
    TurnLayout(
        ReasoningTags("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]", "\n[BEGIN FINAL RESPONSE]\n"),
        framing=("[END FINAL RESPONSE]",),
        signature="[BEGIN FINAL RESPONSE]",
    ),
    TurnLayout(_tags("<|channel>thought", "<channel|>")),
    TurnLayout(_tags("[THINK]", "[/THINK]")),
    *(
        TurnLayout(_tags(f"<{tag}>", f"</{tag}>"))
        for tag in ("seed:think", "mm:think", "ifm|think", "think:opensource")
    ),
)


def detect_layout(source: str, prompt: str) -> TurnLayout:
    """Find the layout in a template's source or in a prompt that it rendered, since some build their markers."""
    for layout in _LAYOUTS:
        if (layout.signature or layout.reasoning.opener) in source + prompt:
            return layout if prompt.endswith(layout.prefilled) else replace(layout, prefilled="")
    return THINK_LAYOUT
