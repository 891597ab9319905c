"""OpenAI's /v1/responses. A reply is a list of items: the reasoning, the message, and each call."""

import time
from collections.abc import Iterator
from itertools import count

import msgspec

from edgekit.chat.messages import Reasoning, Text, ToolCall
from edgekit.chat.serving.queries import Reply
from edgekit.server import fields
from edgekit.server.body import decode
from edgekit.server.errors import ApiError, Json
from edgekit.server.exchange import Exchange, event, new_id
from edgekit.server.responses_request import ResponsesRequest


class Responses(Exchange):
    def __init__(self, body: bytes, model: str) -> None:
        request = decode(body, ResponsesRequest)
        self.query, self.streams = request.query(), bool(request.stream)
        self._head = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "error": None,
            "incomplete_details": None,
            "tools": msgspec.to_builtins(request.tools or []),
            "tool_choice": msgspec.to_builtins(request.tool_choice or "auto"),
            "parallel_tool_calls": request.parallel_tool_calls is not False,
        }
        self._numbers = count()
        self._done: list[Json] = []
        self._open: Json | None = None  # the item whose text is streaming

    def whole(self, reply: Reply) -> Json:
        deltas: list[Reasoning | Text] = [Reasoning(reply.turn.reasoning), Text(reply.turn.text)]
        return self._response([*(_item(one) for one in deltas if one.text), *map(_call, reply.turn.calls)], reply)

    def start(self, prompt_tokens: int) -> Iterator[str]:
        yield self._event("created", response=self._response([]))
        yield self.keep_alive()

    def fragment(self, delta: Reasoning | Text) -> Iterator[str]:
        empty = _item(type(delta)(""))
        if not self._open or self._open["type"] != empty["type"]:
            yield from self._close()
            self._open = empty
            yield self._about_item("output_item.added", item=empty | {"status": "in_progress", "content": []})
            yield self._about_part("content_part.added", part=empty["content"][0])
        (part,) = self._open["content"]
        part["text"] += delta.text
        yield self._about_part(f"{part['type']}.delta", delta=delta.text, logprobs=[])

    def end(self, reply: Reply) -> Iterator[str]:
        yield from self._close()
        for item in map(_call, reply.turn.calls):
            text, ids = item["arguments"], {"item_id": item["id"]}
            yield self._about_item("output_item.added", item=item | {"status": "in_progress", "arguments": ""})
            yield self._about_item("function_call_arguments.delta", delta=text, **ids)
            yield self._about_item("function_call_arguments.done", arguments=text, name=item["name"], **ids)
            yield self._about_item("output_item.done", item=item)
            self._done.append(item)
        response = self._response(self._done, reply)
        yield self._event(response["status"], response=response)

    def failure(self, error: ApiError) -> str:
        failed = {"status": "failed", "error": {"code": error.code or "server_error", "message": str(error)}}
        return self._event("failed", response=self._response(self._done) | failed)

    def keep_alive(self) -> str:
        return self._event("in_progress", response=self._response([]))

    def _close(self) -> Iterator[str]:
        if self._open:
            (part,) = self._open["content"]
            yield self._about_part(f"{part['type']}.done", text=part["text"], logprobs=[])
            yield self._about_part("content_part.done", part=part)
            yield self._about_item("output_item.done", item=self._open)
            self._done.append(self._open)
            self._open = None

    def _response(self, output: list[Json], reply: Reply | None = None) -> Json:
        if reply is None:
            return self._head | {"status": "in_progress", "output": output}
        response = self._head | {"status": "completed", "output": output, "usage": _usage(reply)}
        cut_off = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return response | cut_off if reply.finish == "length" else response

    def _about_part(self, kind: str, **data: object) -> str:
        assert self._open
        return self._about_item(kind, item_id=self._open["id"], content_index=0, **data)

    def _about_item(self, kind: str, **data: object) -> str:
        return self._event(kind, output_index=len(self._done), **data)

    def _event(self, kind: str, **data: object) -> str:
        return event({"type": f"response.{kind}", "sequence_number": next(self._numbers), **data}, named=True)


def _item(delta: Reasoning | Text) -> Json:
    if isinstance(delta, Reasoning):
        content = [{"type": "reasoning_text", "text": delta.text}]
        return {"type": "reasoning", "id": new_id("rs_"), "summary": [], "content": content}
    part = {"type": "output_text", "text": delta.text, "annotations": []}
    return {"type": "message", "id": new_id("msg_"), "role": "assistant", "status": "completed", "content": [part]}


def _call(call: ToolCall) -> Json:
    ids = {"type": "function_call", "id": new_id("fc_"), "call_id": call.id}
    return ids | {"name": call.name, "arguments": fields.arguments_text(call), "status": "completed"}


def _usage(reply: Reply) -> Json:
    return {
        "input_tokens": reply.prompt_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": reply.usage.generated_tokens,
        "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        "total_tokens": reply.prompt_tokens + reply.usage.generated_tokens,
    }
