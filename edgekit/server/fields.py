"""The parts of a request that the APIs share."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct

from edgekit.chat.messages import ToolCall
from edgekit.chat.serving.queries import Decoding
from edgekit.model import textonly
from edgekit.ops.serve import ToolSchema, from_client
from edgekit.server.body import check_depth
from edgekit.server.errors import Json
from edgekit.system.errors import RefusedError

Count = Annotated[int, Meta(ge=-1)]  # llama.cpp's clients send -1 for no limit
_Share = Annotated[float, Meta(ge=0, le=1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_Factor = Annotated[float, Meta(ge=0.01, le=10)]
_Stop = Annotated[str, Meta(max_length=256)]
_Stops = Annotated[list[_Stop], Meta(max_length=64)]

_SAMPLING = ("temperature", "top_p", "min_p", "repeat_penalty", "frequency_penalty", "presence_penalty")
_TEXT_PARTS = ("text", "input_text", "output_text", "reasoning_text", "summary_text")
_TOOL_NAME = re.compile(r"[\w.:/-]{1,128}")


class Generating(Struct, kw_only=True):
    stream: bool | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: _Share | None = None
    top_k: Annotated[int, Meta(ge=-1, le=2**30)] | None = None
    min_p: _Share | None = None
    repeat_penalty: _Factor | None = None
    repetition_penalty: _Factor | None = None
    frequency_penalty: _Penalty | None = None
    presence_penalty: _Penalty | None = None
    seed: int | None = None
    stop: _Stop | _Stops | None = None
    stop_sequences: _Stops | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    max_output_tokens: Count | None = None
    n: int | None = None
    logprobs: bool | int | None = None

    def decoding(self) -> Decoding:
        if self.n not in (None, 1) or self.logprobs:
            raise RefusedError("This server gives one reply to a request, and no logprobs. Leave out n and logprobs.")
        sampling = {name: value for name in _SAMPLING if (value := getattr(self, name)) is not None}
        if self.repetition_penalty is not None:
            sampling["repeat_penalty"] = self.repetition_penalty
        if self.top_k is not None:
            sampling["top_k"] = max(self.top_k, 0)
        limits = self.max_completion_tokens, self.max_output_tokens, self.max_tokens
        stop = [self.stop] if isinstance(self.stop, str) else self.stop or self.stop_sequences or []
        seed = None if self.seed == -1 else self.seed
        return Decoding(sampling, seed, next((limit for limit in limits if limit and limit > 0), None), tuple(stop))


class Chatting(Generating, kw_only=True):
    chat_template_kwargs: Json | None = None

    def template_variables(self) -> Json:
        return {key: value for key, value in (self.chat_template_kwargs or {}).items() if key != "enable_thinking"}

    def thinks(self, otherwise: bool | None) -> bool | None:
        """`otherwise` is what the API's own field says."""
        given = (self.chat_template_kwargs or {}).get("enable_thinking")
        if not isinstance(given, bool | None):
            raise RefusedError("chat_template_kwargs.enable_thinking must be true or false, without quotes.")
        return otherwise if given is None else given


class Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None


Content = str | list[Part] | None


def text_of(content: Content) -> str:
    if not isinstance(content, list):
        return content or ""
    for part in content:
        if "image" in part.type or "video" in part.type:
            raise textonly.refusal("The request holds an image or a video", "Describe it in words instead.")
        if part.type not in (*_TEXT_PARTS, "refusal"):
            raise RefusedError(f"Content of type {part.type!r:.80} cannot be read. Send only text.")
    return "\n\n".join(filter(None, (part.text or part.refusal for part in content)))


def effort_thinks(effort: str | None) -> bool | None:
    return None if effort is None else effort not in ("none", "minimal")


def read_tools(listed: Iterable[tuple[str, str | None, Mapping[str, Any] | None]]) -> dict[str, ToolSchema]:
    """From each tool's name, description and JSON schema."""
    tools = {}
    for name, description, schema in listed:
        if name in tools or not _TOOL_NAME.fullmatch(name):
            raise RefusedError(f"Tool {name!r:.80} comes twice, or a call could not spell its name. Rename it.")
        try:
            tools[name] = from_client(name, description or "", schema or {})
        except ValueError as error:
            raise RefusedError(f"Tool {name} cannot be offered: {error}. Simplify it.") from None
    return tools


def read_call(name: str, arguments: str | Json | None, call_id: str | None) -> ToolCall:
    """A client sends back even what another server could not parse, so that must not end the conversation."""
    value: object = arguments or {}
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            check_depth(value := json.loads(value))
    return ToolCall(name, value if isinstance(value, dict) else {"arguments": arguments}, call_id or "")


def arguments_text(call: ToolCall) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)
