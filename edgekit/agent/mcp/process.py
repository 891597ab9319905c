"""One run of a server: its process, under the sandbox's watch, and the link to it."""

import math
import os
from concurrent import futures
from threading import Event, Thread
from time import monotonic
from typing import Any, TypeVar

from edgekit.agent.mcp.launch import Launch
from edgekit.sandbox.base import POLL_SECONDS, CommandResult, Pipes, ignore_output
from edgekit.sandbox.capture import OutputBuffer
from edgekit.system.errors import EdgekitError

Answer = TypeVar("Answer")

_GRACE_SECONDS = 2
_LAST_WORDS = 600  # characters
_OVERUSE = {
    "memory": "took more memory than the sandbox allows",
    "processes": "started more processes than the sandbox allows",
    "disk": "was stopped, because more was written to disk than the sandbox allows",
}


class ServerLostError(ConnectionError):
    """The server is not running any more. The message goes on from its name."""


class ServerProcess:
    def __init__(self, launch: Launch) -> None:
        from edgekit.agent.mcp.client import McpClient  # the SDK takes a second to load

        (stdin, to_server), (from_server, stdout) = os.pipe(), os.pipe()
        self._kill, self._printed = Event(), OutputBuffer(ignore_output)
        self._end: CommandResult | str = "ended"
        self._pipes = os.fdopen(to_server, "wb", buffering=0), os.fdopen(from_server, "rb", buffering=0)
        self._client = McpClient(*self._pipes, self._printed.add)
        self._is_closed = False
        self._watcher = Thread(target=self._watch, args=(launch, Pipes(stdin, stdout)), daemon=True)
        self._watcher.start()

    @property
    def is_alive(self) -> bool:
        return not (self._is_closed or self._client.has_ended)

    def wait_until_open(self, seconds: float, stop: Event) -> None:
        self._answer(self._client.opened, seconds, stop, "start_timeout")

    def tools(self, seconds: float, stop: Event) -> list[dict[str, Any]]:
        return self._answer(self._client.tools(), seconds, stop, "start_timeout")

    def call(self, name: str, arguments: dict[str, Any], seconds: float, stop: Event) -> dict[str, Any]:
        return self._answer(self._client.call(name, arguments), seconds, stop, "timeout")

    def close(self, *, at_once: bool = False) -> None:
        """Nothing of the server is running afterwards."""
        if self._is_closed:
            return
        self._is_closed = True
        try:
            self._client.close()
            for pipe in self._pipes:
                pipe.close()
            self._watcher.join(0 if at_once else _GRACE_SECONDS)
        finally:
            self._kill.set()
            self._watcher.join()

    def _watch(self, launch: Launch, pipes: Pipes) -> None:
        try:
            self._end = launch.sandbox.run(launch.command, math.inf, self._kill, self._printed.add, pipes)
        except (EdgekitError, OSError) as error:
            self._end = f"could not be run ({error})"
        finally:
            os.close(pipes.stdin)
            os.close(pipes.stdout)

    def _answer(self, future: futures.Future[Answer], seconds: float, stop: Event, setting: str) -> Answer:
        """A call that is given up could still change files, so its server is ended."""
        deadline = monotonic() + seconds
        while not (future.done() or stop.is_set() or monotonic() > deadline):
            futures.wait([future], POLL_SECONDS)
        if not future.done():
            self.close(at_once=True)
            if stop.is_set():
                raise InterruptedError("The user stopped the call.")
            raise self._lost(f"did not answer within its {setting} of {seconds:g} s, and was stopped")
        error = future.exception()
        if error is None:
            return future.result()
        if self._client.has_ended:
            self.close(at_once=True)
            raise self._lost(self._client.fault or self._ending())
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise ValueError(str(error) or type(error).__name__)

    def _ending(self) -> str:
        if isinstance(self._end, str):
            return self._end
        return _OVERUSE.get(self._end.interruption or "", f"ended with exit status {self._end.exit_code}")

    def _lost(self, what: str) -> ServerLostError:
        words = self._printed.output().text.strip()[-_LAST_WORDS:]
        return ServerLostError(f"{what}. It last printed:\n{words}" if words else f"{what}.")
