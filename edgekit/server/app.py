"""The routes, and each request's way from the socket to the queue and back."""

import asyncio
import json
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from threading import Event

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from edgekit.chat.messages import Reasoning, Text
from edgekit.chat.serving.queries import Accepted, ChatQuery, Reply, ReplyEvent, TextQuery
from edgekit.ops.serve import Serving
from edgekit.server.access import Access
from edgekit.server.body import receive_body
from edgekit.server.chat_completions import ChatCompletions
from edgekit.server.completions import Completions
from edgekit.server.errors import ApiError, Json, as_api_error
from edgekit.server.exchange import Exchange
from edgekit.server.messages import Messages
from edgekit.server.queue import RequestQueue
from edgekit.server.responses import Responses
from edgekit.system import progress
from edgekit.system.display import one_line
from edgekit.system.progress import OnReport

KEEP_ALIVE_SECONDS = 10.0
QUEUED_SECONDS = 60.0
_MOST_CONNECTIONS = 256
EXCHANGES: dict[str, type[Exchange]] = {
    "/v1/chat/completions": ChatCompletions,
    "/v1/completions": Completions,
    "/v1/responses": Responses,
    "/v1/messages": Messages,
}

Handler = Callable[[Request, Send], Awaitable[None]]
Events = asyncio.Queue[ReplyEvent | Exception]


class Server:
    def __init__(self, serving: Serving, access: Access, on_report: OnReport) -> None:
        self._serving, self._access, self._on_report = serving, access, on_report
        self.queue = RequestQueue()
        self._started = int(time.time())
        routes: list[tuple[str, str, Handler]] = [
            ("GET", "/health", self._health),
            ("GET", "/v1/models", self._models),
            ("GET", "/v1/models/{name:path}", self._model),
            ("POST", "/v1/messages/count_tokens", self._count),
            *(("POST", path, self._generate) for path in EXCHANGES),
        ]
        self._known = ", ".join(f"{method} {path}" for method, path, _ in routes if "{" not in path)
        served = [Route(path, _Endpoint(self._guarded, handler), methods=[method]) for method, path, handler in routes]
        app = Starlette(routes=[*served, Route("/{path:path}", _Endpoint(self._guarded, self._unknown))])
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="critical",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=1,
        )
        self.http = uvicorn.Server(config)

    def run(self, listener: socket.socket) -> None:
        """Serve until a signal comes."""
        with closing(self.queue):
            try:
                self.http.run([listener])
            finally:
                self._serving.engine.kill_if_busy()

    async def _guarded(self, handler: Handler, request: Request, send: Send) -> None:
        try:
            self._access.check_sender(request.headers)
            if request.url.path != "/health":
                self._access.check_key(request.headers)
            await handler(request, send)
        except ClientDisconnect:
            self._log(request, "the client left")
        except Exception as cause:  # noqa: BLE001 (it fails this request alone)
            error = as_api_error(cause)
            self._log(request, f"{error.status} {error}")
            is_anthropic = "/messages" in request.scope["path"] or "anthropic-version" in request.headers
            await _send_json(request, send, error.for_anthropic() if is_anthropic else error.for_openai(), error.status)

    async def _unknown(self, request: Request, send: Send) -> None:
        raise ApiError(404, f"There is no such route. The routes are {self._known}.")

    async def _health(self, request: Request, send: Send) -> None:
        await _send_json(request, send, {"status": "ok", "requests": self.queue.length})

    async def _models(self, request: Request, send: Send) -> None:
        await _send_json(request, send, {"object": "list", "data": [self._card()], "has_more": False})

    async def _model(self, request: Request, send: Send) -> None:
        await _send_json(request, send, self._card())

    def _card(self) -> Json:
        """With the keys of both APIs, and vLLM's for the context."""
        name, created = self._serving.name, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._started))
        openai = {"id": name, "object": "model", "created": self._started, "owned_by": "edgekit"}
        anthropic = {"type": "model", "display_name": name, "created_at": created, "lifecycle": "active"}
        model = self._serving.model
        own = {"edgekit": {"tools": model.supports_tools, "reasoning": model.can_reason}}
        return openai | anthropic | own | dict.fromkeys(("max_model_len", "max_input_tokens"), model.context)

    async def _count(self, request: Request, send: Send) -> None:
        query = Messages(await receive_body(request), self._serving.name).query
        with self.queue.submit(lambda _stop: iter([self._serving.model.count(query)])) as results:
            if isinstance(count := await results.get(), Exception):
                raise count
        await _send_json(request, send, {"input_tokens": count})

    async def _generate(self, request: Request, send: Send) -> None:
        self.queue.check_room()
        exchange = EXCHANGES[request.scope["path"]](await receive_body(request), self._serving.name)
        with self.queue.submit(partial(self._answer, exchange.query)) as events:
            await _while_connected(request, self._reply(exchange, events, request, send))

    def _answer(self, query: ChatQuery | TextQuery, stop: Event) -> Iterator[ReplyEvent]:
        model = self._serving.model
        yield from model.chat(query, stop) if isinstance(query, ChatQuery) else model.complete(query, stop)
        for notice in self._serving.engine.take_notices():
            self._on_report(progress.Warning(notice))

    async def _reply(self, exchange: Exchange, events: Events, request: Request, send: Send) -> None:
        if not exchange.streams:
            while not isinstance(event := _raised(await events.get()), Reply):
                pass
            self._log(request, _summary(event))
            await _send_json(request, send, exchange.whole(event))
            return
        # A refusal should have its own status, but a client that waits too long for any would give up.
        start: ReplyEvent = Accepted(0)
        with suppress(TimeoutError):
            async with asyncio.timeout(QUEUED_SECONDS):
                start = _raised(await events.get())
        assert isinstance(start, Accepted)
        stream = self._stream(exchange, start, events, request)
        await StreamingResponse(stream, 200, {"cache-control": "no-cache"}, "text/event-stream").stream_response(send)

    async def _stream(
        self, exchange: Exchange, start: Accepted, events: Events, request: Request
    ) -> AsyncIterator[str]:
        yield "".join(exchange.start(start.prompt_tokens))
        while True:
            match await _next_to_send(events):
                case None:
                    yield exchange.keep_alive()
                case Reply() as reply:
                    self._log(request, _summary(reply))
                    yield "".join(exchange.end(reply))
                    return
                case Exception() as cause:
                    self._log(request, str(error := as_api_error(cause)))
                    yield exchange.failure(error)
                    return
                case delta:
                    yield "".join(exchange.fragment(delta))

    def _log(self, request: Request, outcome: str) -> None:
        self._on_report(progress.Info(one_line(f"{request.method} {request.scope['path']:.100}: {outcome:.400}")))


class _Endpoint:
    """Starlette would want a function to return a response, but a handler must go on while it is sent."""

    def __init__(self, guard: Callable[[Handler, Request, Send], Awaitable[None]], handler: Handler) -> None:
        self._guard, self._handler = guard, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._guard(self._handler, Request(scope, receive), send)


def _raised(event: ReplyEvent | Exception) -> ReplyEvent:
    if isinstance(event, Exception):
        raise event
    return event


async def _next_to_send(events: Events) -> Reasoning | Text | Reply | Exception | None:
    """None after a long silence, as while a prompt is read or a call is written."""
    with suppress(TimeoutError):
        async with asyncio.timeout(KEEP_ALIVE_SECONDS):
            while not isinstance(event := await events.get(), Reasoning | Text | Reply | Exception):
                pass
            return event
    return None


async def _while_connected(request: Request, work: Awaitable[None]) -> None:
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _send_json(request: Request, send: Send, value: Json, status: int = 200) -> None:
    headers = {"retry-after": "5"} if status == 429 else None
    await Response(json.dumps(value), status, headers, "application/json")(request.scope, request.receive, send)


def _summary(reply: Reply) -> str:
    _, generated, _, speed = reply.usage.figures()
    return (
        f"{reply.prompt_tokens:,} prompt tokens ({reply.cached_tokens:,} cached), {generated:,} generated at {speed}/s"
    )
