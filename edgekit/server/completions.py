"""OpenAI's /v1/completions: continue a text, with no chat template."""

import time
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from edgekit.chat.messages import Reasoning, Text
from edgekit.chat.serving.queries import Reply, TextQuery
from edgekit.server import fields
from edgekit.server.body import decode
from edgekit.server.chat_completions import DONE, StreamOptions, usage
from edgekit.server.errors import ApiError, Json
from edgekit.server.exchange import Exchange, event, new_id
from edgekit.system.errors import RefusedError

_Token = Annotated[int, Meta(ge=0)]


class _Request(fields.Generating, kw_only=True):
    prompt: str | list[str | _Token | list[_Token]]
    echo: bool | None = None
    suffix: str | None = None
    parse_special: bool = False
    stream_options: StreamOptions | None = None


class Completions(Exchange):
    def __init__(self, body: bytes, model: str) -> None:
        request = decode(body, _Request)
        if request.echo or request.suffix:
            raise RefusedError("This server only continues a prompt. Leave out echo and suffix.")
        self.query = TextQuery(_one_prompt(request), request.decoding(), request.parse_special)
        self.streams = bool(request.stream)
        self._has_usage_chunk = bool(request.stream_options and request.stream_options.include_usage)
        self._head = {"id": new_id("cmpl-"), "object": "text_completion", "created": int(time.time()), "model": model}

    def whole(self, reply: Reply) -> Json:
        return self._completion(reply.turn.text, reply.finish) | {"usage": usage(reply)}

    def start(self, prompt_tokens: int) -> Iterator[str]:
        yield self.keep_alive()

    def fragment(self, delta: Reasoning | Text) -> Iterator[str]:
        yield event(self._completion(delta.text))

    def end(self, reply: Reply) -> Iterator[str]:
        last = self._completion("", reply.finish)
        if self._has_usage_chunk:
            yield event(last)
            last["choices"] = []
        yield event(last | {"usage": usage(reply)})
        yield DONE

    def failure(self, error: ApiError) -> str:
        return event(error.for_openai())

    def keep_alive(self) -> str:
        return event(self._completion(""))

    def _completion(self, text: str, finish: str | None = None) -> Json:
        return self._head | {"choices": [{"index": 0, "text": text, "logprobs": None, "finish_reason": finish}]}


def _one_prompt(request: _Request) -> str | list[int]:
    if isinstance(prompt := request.prompt, str):
        return prompt
    if len(tokens := [item for item in prompt if isinstance(item, int)]) == len(prompt):
        return tokens
    if len(prompt) > 1 or isinstance(prompt[0], int):
        raise RefusedError("This server takes one prompt at a time. Send each in a request of its own.")
    return prompt[0]
