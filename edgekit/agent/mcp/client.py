"""The official SDK's client, for callers without an event loop. Only this module imports the SDK."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, closing
from typing import Any, BinaryIO

import anyio
from anyio.from_thread import start_blocking_portal
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import Client, types
from mcp.shared.message import SessionMessage

from edgekit.system.display import file_size

LARGEST_MESSAGE = 16_000_000
_MOST_STRAY_LINES = 10_000  # in a row
_MOST_PAGES = 100

Json = dict[str, Any]
_Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]

# Or Python would print the SDK's warnings, which quote the server, straight to the terminal.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class McpClient:
    """Speaks over pipes that it is given: the SDK's own transport would start the server outside the sandbox."""

    def __init__(self, to_server: BinaryIO, from_server: BinaryIO, on_stray: Callable[[bytes], None]) -> None:
        self._pipes, self._on_stray = (to_server, from_server), on_stray
        self.fault: str | None = None  # why the server is no longer listened to
        self.has_ended = False
        self._client: Future[Client] = Future()
        self._resources = ExitStack()
        self._portal = self._resources.enter_context(start_blocking_portal())
        self._holding = self._portal.start_task_soon(self._hold)

    @property
    def opened(self) -> Future[Any]:
        return self._client

    def tools(self) -> Future[list[Json]]:
        return self._portal.start_task_soon(self._tools)

    def call(self, name: str, arguments: Json) -> Future[Json]:
        json.dumps(arguments, ensure_ascii=False).encode()  # half a surrogate pair must fail here, not in the writer
        return self._portal.start_task_soon(self._call, name, arguments)

    def close(self) -> None:
        with self._resources:
            self._portal.call(self._portal.stop, True)

    async def _hold(self) -> None:
        """The SDK must be entered and left by one task."""
        try:
            async with Client(self._transport(), cache=None, validate_tool_results=False) as client:
                self._client.set_result(client)
                await anyio.sleep_forever()
        except Exception as error:  # noqa: BLE001 (given to whoever waits for the opening)
            if not self._client.done():
                self._client.set_exception(error)

    async def _tools(self) -> list[Json]:
        tools: list[Json] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await self._client.result().list_tools(cursor=cursor)
            tools += (tool.model_dump(by_alias=True) for tool in page.tools)
            if not (cursor := page.next_cursor):
                return tools
        raise ValueError("its list of tools does not end")

    async def _call(self, name: str, arguments: Json) -> Json:
        return (await self._client.result().call_tool(name, arguments)).model_dump(by_alias=True)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[_Streams]:
        loop, lines = asyncio.get_running_loop(), asyncio.StreamReader(LARGEST_MESSAGE)
        writing, _ = await loop.connect_write_pipe(asyncio.Protocol, self._pipes[0])
        reading, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), self._pipes[1])
        arriving, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()

        async def write() -> None:
            async for sent in leaving:
                if not writing.is_closing():
                    writing.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

        with closing(reading), arriving, incoming, outgoing, leaving:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, lines, arriving)
                tasks.start_soon(write)
                try:
                    yield incoming, outgoing
                finally:
                    self.has_ended |= self._client.done()  # before the SDK fails the calls that wait
                    tasks.cancel_scope.cancel()
                    if not writing.is_closing():
                        writing.abort()

    async def _read(self, lines: asyncio.StreamReader, arriving: MemoryObjectSendStream[Any]) -> None:
        with arriving:
            strays = 0
            try:
                while strays < _MOST_STRAY_LINES and (line := await lines.readline()):
                    if message := _message(line):
                        await arriving.send(message)
                    else:
                        self._on_stray(line)
                    strays = 0 if message else strays + 1
                self.fault = "kept printing what is not MCP" if strays == _MOST_STRAY_LINES else None
            except ValueError:
                self.fault = f"sent a message of over {file_size(LARGEST_MESSAGE)}"
            self.has_ended = True


def _message(line: bytes) -> SessionMessage | None:
    """Many a server prints a banner or a log among its messages."""
    try:
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False))
    except ValueError:
        return None
