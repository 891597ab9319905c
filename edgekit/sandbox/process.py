"""Run a command as a child process, under a watchdog."""

import os
import selectors
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic

import psutil

from edgekit.sandbox.base import POLL_SECONDS, CommandResult, OnOutput, Pipes
from edgekit.sandbox.capture import OutputBuffer
from edgekit.sandbox.limits import Watchdog, descendants

_DRAIN_SECONDS = 0.5  # a process that left the group could hold the pipes open for ever
_KILL_WAIT_SECONDS = 5


def run_process(
    argv: Sequence[str],
    env: Mapping[str, str],
    folder: Path,
    watchdog: Watchdog,
    on_output: OnOutput,
    descriptors: Sequence[int] = (),
    pipes: Pipes | None = None,
) -> CommandResult:
    stdout, stderr, interruption = OutputBuffer(on_output), OutputBuffer(on_output), None
    with (
        subprocess.Popen(
            argv,
            cwd=folder,
            env=env,
            stdin=pipes.stdin if pipes else subprocess.DEVNULL,
            stdout=pipes.stdout if pipes else subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            pass_fds=descriptors,
        ) as process,
        selectors.DefaultSelector() as selector,
    ):
        for pipe, buffer in ((process.stdout, stdout), (process.stderr, stderr)):
            if pipe:
                selector.register(pipe, selectors.EVENT_READ, buffer)
        try:
            while process.poll() is None and interruption is None:
                if selector.get_map():
                    _read_ready(selector)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(POLL_SECONDS)
                interruption = watchdog.poll(process.pid)
        finally:
            _kill(process)
        deadline = monotonic() + _DRAIN_SECONDS
        while selector.get_map() and monotonic() < deadline:
            _read_ready(selector)
    exit_code = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return CommandResult(exit_code, stdout.output(), stderr.output(), interruption)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kill descendants first, so that bubblewrap exits by itself once its namespace is empty."""
    if process.poll() is None and (processes := descendants(process.pid)):
        for member in processes:
            with suppress(psutil.Error):
                member.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_KILL_WAIT_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _read_ready(selector: selectors.BaseSelector) -> None:
    for key, _ in selector.select(POLL_SECONDS):
        if data := os.read(key.fd, 65_536):
            key.data.add(data)
        else:
            selector.unregister(key.fileobj)
