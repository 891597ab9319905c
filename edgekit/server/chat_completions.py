"""OpenAI's /v1/chat/completions."""

import time
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from edgekit.chat.messages import Reasoning, SystemMessage, Text, ToolCall, UserMessage
from edgekit.chat.serving.queries import ChatQuery, ClientMessage, Reply, ToolChoice, ToolResult, Turn
from edgekit.server import fields
from edgekit.server.body import decode
from edgekit.server.errors import ApiError, Json
from edgekit.server.exchange import Exchange, event, new_id

DONE = "data: [DONE]\n\n"
_FINISH = {"stop": "stop", "length": "length", "calls": "tool_calls"}


class StreamOptions(Struct):
    include_usage: bool | None = None


class _Function(Struct):
    name: str
    description: str | None = None
    parameters: Json | None = None
    arguments: str | Json | None = None


class _Named(Struct):
    """A tool, a call to it, or the choice of it."""

    function: _Function
    id: str | None = None


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: fields.Content = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_Named] | None = None
    tool_call_id: str | None = None


class _NamedSchema(Struct):
    schema: Json | None = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _NamedSchema | None = None
    schema: Json | None = None  # as llama.cpp's clients send it


class _Request(fields.Chatting, kw_only=True):
    messages: Annotated[list[_Message], Meta(min_length=1)]
    tools: list[_Named] | None = None
    tool_choice: Literal["auto", "none", "required"] | _Named | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: str | None = None
    response_format: _Format | None = None
    stream_options: StreamOptions | None = None


class ChatCompletions(Exchange):
    def __init__(self, body: bytes, model: str) -> None:
        request = decode(body, _Request)
        functions = [tool.function for tool in request.tools or ()]
        self.query = ChatQuery(
            list(map(_message, request.messages)),
            request.decoding(),
            fields.read_tools((one.name, one.description, one.parameters) for one in functions),
            _tool_choice(request),
            request.thinks(fields.effort_thinks(request.reasoning_effort)),
            template_variables=request.template_variables(),
            json_schema=_schema(request.response_format),
        )
        self.streams = bool(request.stream)
        self._has_usage_chunk = bool(request.stream_options and request.stream_options.include_usage)
        self._head = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": model}

    def whole(self, reply: Reply) -> Json:
        turn = reply.turn
        message: Json = {"role": "assistant", "content": turn.text or (None if turn.calls else "")}
        if turn.reasoning:
            message["reasoning_content"] = turn.reasoning
        if turn.calls:
            message["tool_calls"] = list(map(_call, turn.calls))
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _FINISH[reply.finish]}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": usage(reply)}

    def start(self, prompt_tokens: int) -> Iterator[str]:
        yield self._chunk({"role": "assistant", "content": ""})

    def fragment(self, delta: Reasoning | Text) -> Iterator[str]:
        yield self._chunk({"content" if isinstance(delta, Text) else "reasoning_content": delta.text})

    def end(self, reply: Reply) -> Iterator[str]:
        for index, call in enumerate(reply.turn.calls):
            yield self._chunk({"tool_calls": [{"index": index} | _call(call)]})
        if self._has_usage_chunk:
            yield self._chunk({}, _FINISH[reply.finish])
            yield self._chunk({}, choices=[], usage=usage(reply))
        else:  # a chunk without choices breaks clients that did not ask for one
            yield self._chunk({}, _FINISH[reply.finish], usage=usage(reply))
        yield DONE

    def failure(self, error: ApiError) -> str:
        return event(error.for_openai())

    def keep_alive(self) -> str:
        return self._chunk({})

    def _chunk(self, delta: Json, finish: str | None = None, **others: object) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return event(self._head | {"object": "chat.completion.chunk", "choices": [choice]} | others)


def usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.usage.generated_tokens,
        "total_tokens": reply.prompt_tokens + reply.usage.generated_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }


def _message(message: _Message) -> ClientMessage:
    text = fields.text_of(message.content)
    match message.role:
        case "user":
            return UserMessage(text)
        case "tool":
            return ToolResult(text, message.tool_call_id or "")
        case "assistant":
            calls = (fields.read_call(c.function.name, c.function.arguments, c.id) for c in message.tool_calls or ())
            return Turn(text, message.reasoning_content or message.reasoning or "", tuple(calls))
    return SystemMessage(text)


def _tool_choice(request: _Request) -> ToolChoice:
    if isinstance(request.tool_choice, _Named):
        return ToolChoice("required", request.tool_choice.function.name)
    return ToolChoice(request.tool_choice or "auto", is_parallel=request.parallel_tool_calls is not False)


def _schema(wanted: _Format | None) -> Json | None:
    if wanted is None or wanted.type == "text":
        return None
    return (wanted.json_schema.schema if wanted.json_schema else wanted.schema) or {"type": "object"}


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": fields.arguments_text(call)}
    return {"id": call.id, "type": "function", "function": function}
