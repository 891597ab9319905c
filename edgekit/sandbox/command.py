"""Run one command with bounded time and memory, and leave nothing of it running."""

import os
import selectors
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Literal, Protocol

_KEPT_BYTES = 32_768  # of each end of each stream
_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 0.5  # a process that left the group could hold the pipes open for ever

QUIET_TOOLS = {"TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "NO_COLOR": "1", "PYTHONUNBUFFERED": "1"}
# Python would run stale bytecode after an edit that keeps a file's size, made within the same second.
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}


@dataclass(frozen=True)
class Output:
    text: str
    omitted_bytes: int  # from the middle of the text


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: Output
    stderr: Output
    interruption: Literal["timeout", "cancelled"] | None


class Sandbox(Protocol):
    name: str
    root: Path  # where commands see the workspace

    def run(self, command: str, timeout: float, stop: Event) -> CommandResult: ...


class _Ends:
    """The start and the end of a stream."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._omitted = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        excess = max(0, len(self._kept) - 2 * _KEPT_BYTES)
        del self._kept[_KEPT_BYTES : _KEPT_BYTES + excess]
        self._omitted += excess

    def output(self) -> Output:
        return Output(self._kept.decode(errors="replace"), self._omitted)


def run_bounded(
    argv: Sequence[str], environment: Mapping[str, str], folder: Path, timeout: float, stop: Event
) -> CommandResult:
    stdout, stderr = _Ends(), _Ends()
    interruption: Literal["timeout", "cancelled"] | None = None
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with (
        subprocess.Popen(
            argv, cwd=folder, env=environment, stdin=nothing, stdout=pipe, stderr=pipe, start_new_session=True
        ) as process,
        selectors.DefaultSelector() as pipes,
    ):
        assert process.stdout
        assert process.stderr
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        deadline = monotonic() + timeout
        try:
            while process.poll() is None and interruption is None:
                if pipes.get_map():
                    _read_ready(pipes)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_SECONDS)
                interruption = "cancelled" if stop.is_set() else "timeout" if monotonic() > deadline else None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        deadline = monotonic() + _DRAIN_SECONDS
        while pipes.get_map() and monotonic() < deadline:
            _read_ready(pipes)
    exit_code = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return CommandResult(exit_code, stdout.output(), stderr.output(), interruption)


def _read_ready(pipes: selectors.BaseSelector) -> None:
    for key, _ in pipes.select(_POLL_SECONDS):
        if data := os.read(key.fd, 65_536):
            key.data.add(data)
        else:
            pipes.unregister(key.fileobj)
