"""Read a server's stream of chat completion chunks, in a way that can be stopped at any moment."""

import operator
import queue
from collections.abc import Generator, Mapping
from contextlib import suppress
from typing import Any

import httpx2
import msgspec
from anyio.from_thread import start_blocking_portal
from msgspec import Struct

from edgekit.chat.backend import ContextFullError
from edgekit.model.remote import RemoteModel
from edgekit.system.errors import EdgekitError

_POLL_SECONDS = 0.05
_TIMEOUT = httpx2.Timeout(None, connect=20)  # on a CPU, a long prompt is read in silence for minutes
_OVERFLOW_FIELDS = ("prompt_tokens", "context"), ("n_prompt_tokens", "n_ctx")  # edgekit's, and llama-server's


class Function(Struct):
    name: str | None = None
    arguments: str | None = None


class CallPart(Struct):
    index: int = 0
    function: Function = msgspec.field(default_factory=Function)


class Change(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[CallPart] | None = None


class Choice(Struct):
    delta: Change = msgspec.field(default_factory=Change)
    finish_reason: str | None = None


class PromptDetails(Struct):
    cached_tokens: int | None = None


class Counts(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_tokens_details: PromptDetails | None = None


class Chunk(Struct):
    choices: list[Choice] | None = None
    usage: Counts | None = None
    error: Any = None


def stream_chunks(model: RemoteModel, body: Mapping[str, Any]) -> Generator[Chunk | None, None, None]:
    """None at each short silence. Closing the iterator closes the connection, which stops the server's work."""
    chunks: queue.SimpleQueue[Chunk] = queue.SimpleQueue()
    with start_blocking_portal() as portal:
        reading = portal.start_task_soon(_read, model, body, chunks)
        try:
            while not (reading.done() and chunks.empty()):
                chunk = None
                with suppress(queue.Empty):
                    chunk = chunks.get(timeout=_POLL_SECONDS)
                yield chunk
            reading.result()
        finally:
            reading.cancel()


async def _read(model: RemoteModel, body: Mapping[str, Any], chunks: "queue.SimpleQueue[Chunk]") -> None:
    try:
        async with (
            httpx2.AsyncClient(timeout=_TIMEOUT, **model.client_options()) as client,
            client.stream("POST", f"{model.url}/chat/completions", json=body) as answer,
        ):
            if answer.status_code != 200:
                await answer.aread()
                _check_overflow(answer.text)
                raise model.refusal(answer.status_code, _message(answer.text))
            async for event in httpx2.EventSource(answer):
                if event.data == "[DONE]":
                    return
                chunk = msgspec.json.decode(event.data, type=Chunk)
                if chunk.error:
                    raise model.refusal(None, _message(event.data))
                chunks.put(chunk)
    except (msgspec.DecodeError, httpx2.SSEError):
        raise EdgekitError(f"{model.url} does not stream as OpenAI's API does. Check --base-url.") from None
    except httpx2.HTTPError as error:
        raise model.unreachable(error) from None


def _check_overflow(body: str) -> None:
    for fields in _OVERFLOW_FIELDS:
        with suppress(msgspec.DecodeError, LookupError, TypeError):
            error = msgspec.json.decode(body)["error"]
            needed, context = (operator.index(error[field]) for field in fields)
            if needed >= context > 0:
                raise ContextFullError(needed, context)


def _message(body: str) -> str:
    with suppress(msgspec.DecodeError, LookupError, TypeError):
        return str(msgspec.json.decode(body)["error"]["message"])
    return body
