"""The session, driven from one background thread so that the screen never waits."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from concurrent import futures
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from edgekit.agent.events import ApprovalRequest, Event, LiveOutput, OnEvent
from edgekit.session.options import SessionOptions
from edgekit.system.errors import EdgekitError, from_os_error
from edgekit.system.progress import OnProgress, Progress, unreported

if TYPE_CHECKING:
    from edgekit.ops.agent import Loader, Session
    from edgekit.ops.models import ModelSource

Result = TypeVar("Result")
Work = Callable[[threading.Event], Iterable[Event]]  # given the signal to stop

_POLL_SECONDS = 0.05
_CLOSING_SECONDS = 60  # saving a full cache to a slow disk
_LIVE_BYTES = 8192


class SessionThread:
    def __init__(self, options: SessionOptions, loader: "Loader | None" = None) -> None:
        self.options, self._loader = options, loader
        self.session: Session | None = None
        self.left: list[Session] = []  # closed for another, perhaps with unapplied changes
        self._stop = threading.Event()
        self._closing = False
        self.on_event: OnEvent = unreported
        self._jobs: SimpleQueue[tuple[Callable[[], Any], futures.Future[Any]]] = SimpleQueue()
        self._has_job = threading.Event()
        # A daemon, unlike an executor's threads: a stalled download must not keep edgekit from quitting.
        threading.Thread(target=self._serve, daemon=True).start()

    async def run(self, job: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._submit(job))

    def relay(self, show: OnProgress, stop: threading.Event | None = None) -> OnProgress:
        """A callback for a long job: it calls `show` on the screen's thread, and ends the job when the user quits."""
        post = _poster()

        def report(progress: Progress) -> None:
            if self._closing or (stop and stop.is_set()):
                raise EdgekitError("Stopped.")
            post(show, progress)

        return report

    async def open(self, model: "ModelSource", options: SessionOptions, show: OnEvent) -> "Session":
        """Replaces the session that is open, if one is. `show` gets all its events, on the screen's thread."""
        self.on_event = self._forwarding(show)

        def load() -> "Session":
            from edgekit.ops.agent import open_session  # here, so that the prompt is up first

            if earlier := self.session:
                self.session = None
                earlier.close()
                self.left.append(earlier)
            self.session = open_session(model, options, self.on_event, can_ask=True, loader=self._loader)
            self.left = [one for one in self.left if one.name != self.session.name]
            return self.session

        return await self.run(load)

    async def stream(self, work: Work) -> Event | None:
        """Shows the work's events, and returns the last."""
        stop = self._stop

        def forward_all() -> Event | None:
            event = None
            for event in work(stop):
                self.on_event(event)
            return event

        return await self.run(forward_all)

    def begin(self) -> None:
        """A stop that comes from now on counts, even before the work has started."""
        self._stop = threading.Event()

    def stop(self) -> None:
        self._stop.set()

    @property
    def was_stopped(self) -> bool:
        return self._stop.is_set()

    def close(self) -> None:
        self._closing = True
        self.stop()
        if self.session:
            self.session.interrupt()
        futures.wait([self._submit(lambda: self.session.close() if self.session else None)], _CLOSING_SECONDS)

    def _forwarding(self, show: OnEvent) -> OnEvent:
        post, on_progress, tail = _poster(), self.relay(show), _OutputTail(show)

        def forward(event: Event) -> None:
            if isinstance(event, LiveOutput):
                tail.add(event.data)
            elif isinstance(event, Progress):
                on_progress(event)
            else:
                tail.clear()
                post(show, event)
            if isinstance(event, ApprovalRequest):
                self._await_answer(event.answer)

        return forward

    def _await_answer(self, answer: futures.Future[bool]) -> None:
        """Quitting refuses the command."""
        while not (answer.done() or self._closing):
            futures.wait([answer], _POLL_SECONDS)
        with suppress(futures.InvalidStateError):  # the user has answered
            answer.set_result(False)

    def _submit(self, job: Callable[[], Result]) -> futures.Future[Result]:
        future: futures.Future[Result] = futures.Future()
        # Textual finds the app through context variables, also in callbacks that the job schedules.
        self._jobs.put((partial(copy_context().run, job), future))
        self._has_job.set()
        return future

    def _serve(self) -> None:
        while True:
            self._has_job.clear()
            if self.session and self._jobs.empty() and not self._closing:
                with suppress(Exception):  # the thread must live; the next job meets the same fault, and reports it
                    self.session.read_ahead(self._has_job)
            job, future = self._jobs.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:  # noqa: BLE001 (raised again in whoever awaits the job)
                    future.set_exception(from_os_error(error) if isinstance(error, OSError) else error)


class _OutputTail:
    """Shows the end of what a command has printed. However fast it prints, one call at most waits for the screen."""

    def __init__(self, show: OnEvent) -> None:
        self._show, self._post, self._loop = show, _poster(), asyncio.get_running_loop()
        self._tail, self._waiting = b"", False

    def add(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_LIVE_BYTES:])[-_LIVE_BYTES:]
        if not self._waiting:
            self._waiting = True
            self._post(self._loop.call_later, _POLL_SECONDS, self._flush)

    def clear(self) -> None:
        self._tail = b""

    def _flush(self) -> None:
        self._waiting = False
        if tail := self._tail:
            self._show(LiveOutput(tail))


def _poster() -> Callable[..., None]:
    """Made on the screen's thread, to call things there from any other."""
    loop, context = asyncio.get_running_loop(), copy_context()

    def post(function: Callable[..., object], *arguments: object) -> None:
        with suppress(RuntimeError):  # the screen is gone
            loop.call_soon_threadsafe(function, *arguments, context=context)

    return post
