"""Anthropic's /v1/messages. A message is a list of blocks: the reasoning, the text, and each call."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from edgekit.chat.messages import Reasoning, SystemMessage, Text, ToolCall, UserMessage
from edgekit.chat.serving.queries import ChatQuery, ClientMessage, Reply, ToolChoice, ToolResult, Turn
from edgekit.server import fields
from edgekit.server.body import decode
from edgekit.server.errors import ApiError, Json
from edgekit.server.exchange import Exchange, event, new_id

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "calls": "tool_use"}
_MODES: dict[str, Literal["auto", "none"]] = {"auto": "auto", "none": "none"}
# Claude Code starts its system prompt with such a line, which changes with each request.
_BILLING_HEADER = "x-anthropic-billing-header:"


class _Block(fields.Part):
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Json | None = None
    tool_use_id: str = ""
    content: fields.Content = None


class _Message(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[_Block]


class _Tool(Struct):
    name: str
    description: str | None = None
    input_schema: Json | None = None  # None for those that Anthropic's own servers run


class _Choice(Struct):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str | None = None
    disable_parallel_tool_use: bool = False


class _Thinking(Struct):
    type: str = "disabled"
    budget_tokens: Annotated[int, Meta(ge=0)] | None = None


class _Format(Struct):
    schema: Json


class _OutputConfig(Struct):
    format: _Format | None = None


class _Request(fields.Chatting, kw_only=True):
    messages: Annotated[list[_Message], Meta(min_length=1)]
    system: fields.Content = None
    tools: list[_Tool] | None = None
    tool_choice: _Choice | None = None
    thinking: _Thinking | None = None
    output_config: _OutputConfig | None = None
    output_format: _Format | None = None


class Messages(Exchange):
    query: ChatQuery

    def __init__(self, body: bytes, model: str) -> None:
        request = decode(body, _Request)
        choice, thinking = request.tool_choice or _Choice(), request.thinking or _Thinking()
        wanted = (request.output_config or _OutputConfig()).format or request.output_format
        tools = [tool for tool in request.tools or () if tool.input_schema is not None]
        self.query = ChatQuery(
            [_system(request.system), *(part for message in request.messages for part in _parts(message))],
            request.decoding(),
            fields.read_tools((one.name, one.description, one.input_schema) for one in tools),
            ToolChoice(_MODES.get(choice.type, "required"), choice.name, not choice.disable_parallel_tool_use),
            request.thinks(thinking.type != "disabled"),
            thinking.budget_tokens,
            request.template_variables(),
            wanted.schema if wanted else None,
        )
        self.streams = bool(request.stream)
        self._head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model}
        self._index = -1
        self._open: str | None = None  # the type of the block that is streaming

    def whole(self, reply: Reply) -> Json:
        deltas: list[Reasoning | Text] = [Reasoning(reply.turn.reasoning), Text(reply.turn.text)]
        content = [*(_block(one) for one in deltas if one.text), *map(_call, reply.turn.calls)]
        return self._head | {"content": content, "usage": _usage(reply)} | _ending(reply)

    def start(self, prompt_tokens: int) -> Iterator[str]:
        usage = {"input_tokens": prompt_tokens, "output_tokens": 0}
        message: Json = self._head | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
        yield _event("message_start", message=message)

    def fragment(self, delta: Reasoning | Text) -> Iterator[str]:
        empty = _block(type(delta)(""))
        if self._open != empty["type"]:
            yield from self._next_block(empty)
        yield self._delta({"type": f"{empty['type']}_delta", empty["type"]: delta.text})

    def end(self, reply: Reply) -> Iterator[str]:
        for call in reply.turn.calls:
            yield from self._next_block(_call(call) | {"input": {}})
            yield self._delta({"type": "input_json_delta", "partial_json": fields.arguments_text(call)})
        yield from self._close()
        yield _event("message_delta", delta=_ending(reply), usage=_usage(reply))
        yield _event("message_stop")

    def failure(self, error: ApiError) -> str:
        return event(error.for_anthropic(), named=True)

    def keep_alive(self) -> str:
        return _event("ping")

    def _next_block(self, block: Json) -> Iterator[str]:
        yield from self._close()
        self._index, self._open = self._index + 1, block["type"]
        yield _event("content_block_start", index=self._index, content_block=block)

    def _close(self) -> Iterator[str]:
        if self._open:
            yield _event("content_block_stop", index=self._index)

    def _delta(self, delta: Json) -> str:
        return _event("content_block_delta", index=self._index, delta=delta)


def _system(content: fields.Content) -> SystemMessage:
    text = fields.text_of(content)
    return SystemMessage(text.partition("\n")[2].lstrip("\n") if text.startswith(_BILLING_HEADER) else text)


def _parts(message: _Message) -> Iterator[ClientMessage]:
    blocks = [_Block("text", message.content)] if isinstance(message.content, str) else message.content
    for block in blocks:
        match block.type:
            case "tool_result":
                yield ToolResult(fields.text_of(block.content), block.tool_use_id)
            case "tool_use":
                yield Turn(calls=(fields.read_call(block.name, block.input, block.id),))
            case "thinking" | "redacted_thinking":
                yield Turn(reasoning=block.thinking)
            case _:
                yield (Turn if message.role == "assistant" else UserMessage)(fields.text_of([block]))


def _block(delta: Reasoning | Text) -> Json:
    if isinstance(delta, Reasoning):
        return {"type": "thinking", "thinking": delta.text, "signature": ""}
    return {"type": "text", "text": delta.text}


def _call(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _ending(reply: Reply) -> Json:
    reason = "stop_sequence" if reply.stop_string else _STOP_REASONS[reply.finish]
    return {"stop_reason": reason, "stop_sequence": reply.stop_string}


def _usage(reply: Reply) -> Json:
    return {
        "input_tokens": reply.usage.prompt_tokens_evaluated,  # here, without the cached ones
        "cache_read_input_tokens": reply.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": reply.usage.generated_tokens,
    }


def _event(kind: str, **data: object) -> str:
    return event({"type": kind, **data}, named=True)
