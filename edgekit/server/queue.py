"""Run requests one at a time, in the order that they came, away from the event loop."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event
from typing import TypeVar

from edgekit.server.errors import ApiError

MAX_REQUESTS = 64

Item = TypeVar("Item")


class RequestQueue:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self.length = 0  # with the one that runs

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def check_room(self) -> None:
        if self.length >= MAX_REQUESTS:
            raise ApiError(429, f"{MAX_REQUESTS} requests are already waiting. Try again later.", "queue_full")

    @contextmanager
    def submit(self, work: Callable[[Event], Iterator[Item]]) -> Iterator["asyncio.Queue[Item | Exception]"]:
        """Gives what the work yields or raises. Leaving the block stops the work, or takes it out of the queue."""
        self.check_room()
        loop, stop = asyncio.get_running_loop(), Event()
        results: asyncio.Queue[Item | Exception] = asyncio.Queue()

        def hand_over(result: Item | Exception) -> None:
            with suppress(RuntimeError):  # the server has shut down
                loop.call_soon_threadsafe(results.put_nowait, result)

        def run() -> None:
            try:
                for item in work(stop):  # to its end, since abandoning it would kill the engine
                    hand_over(item)
            except Exception as error:  # noqa: BLE001 (it fails this request alone)
                hand_over(error)

        future = self._thread.submit(run)
        self.length += 1
        try:
            yield results
        finally:
            self.length -= 1
            stop.set()
            future.cancel()
