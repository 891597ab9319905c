"""Start the engine's child process, send it requests, and turn its crashes into errors."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator
from contextlib import AbstractContextManager, closing
from multiprocessing import Pipe
from threading import Event
from typing import cast

from edgekit.engine.protocol import Cancel, EngineRequest, Failed, Finished, Result, Update
from edgekit.profiles.detect import EngineDevice
from edgekit.system.errors import EdgekitError, OutOfMemoryError
from edgekit.system.progress import OnProgress, Progress, unreported

_POLL_SECONDS = 0.05
_STDERR_TAIL_BYTES = 2000
_CHILD_VARIABLES = {
    "GGML_NO_BACKTRACE": "1",  # or an assert waits for a debugger
    "OPENBLAS_NUM_THREADS": "1",  # numpy's idle threads would spin against ggml's
}


class EngineError(EdgekitError):
    """llama.cpp failed or crashed."""


class EngineMemoryError(EngineError, OutOfMemoryError):
    """An allocation failed, or the system killed the engine."""


class EngineProcess(AbstractContextManager["EngineProcess", None]):
    def __init__(self) -> None:
        self._connection, child_end = Pipe()
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self._child = subprocess.Popen(
            [*_command("worker"), str(child_end.fileno())],
            stdin=subprocess.PIPE,  # the child exits when this closes, so it cannot outlive us
            stdout=self._stderr,
            stderr=self._stderr,
            pass_fds=[child_end.fileno()],
            start_new_session=True,  # so that Ctrl+C reaches only the parent
            env=os.environ | _CHILD_VARIABLES,
        )
        child_end.close()
        self.busy = False  # a request is in flight

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def call(self, request: EngineRequest[Result], on_progress: OnProgress = unreported) -> Result:
        with closing(self.stream(request, Event())) as updates:
            for update in updates:
                if isinstance(update, Progress):
                    on_progress(update)
        return cast(Result, update)

    def stream(self, request: EngineRequest[Result], stop: Event) -> Generator[Update | Result, None, None]:
        """Yield the request's updates, and then its result."""
        cancelled, self.busy = False, True
        try:
            self._connection.send(request)
            while True:
                if stop.is_set() and not cancelled:
                    self._connection.send(Cancel())
                    cancelled = True
                if not self._connection.poll(_POLL_SECONDS):
                    continue
                reply = self._connection.recv()
                if isinstance(reply, Finished | Failed):
                    break
                yield reply
        except (EOFError, OSError):
            raise self._crash_error() from None
        except BaseException:
            self.kill()  # or the next request would get this one's answer
            raise
        self.busy = False
        if isinstance(reply, Failed):
            if reply.exhausted:
                raise EngineMemoryError(reply.message, of_ram=reply.exhausted == "ram")
            raise EngineError(reply.message)
        yield reply.result

    def kill(self) -> None:
        """Kill the child, from any thread. A request in flight fails with `EngineError`."""
        self._child.kill()
        self._child.wait()

    def close(self) -> None:
        self.kill()
        for resource in (self._child.stdin, self._connection, self._stderr):
            if resource:
                resource.close()

    def _crash_error(self) -> EngineError:
        status = self._child.wait()
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - _STDERR_TAIL_BYTES))
        return _exit_error(status, self._stderr.read())


def list_devices() -> tuple[EngineDevice, ...]:
    """The GPUs that this build of the engine can use."""
    done = subprocess.run(_command("devices"), capture_output=True, env=os.environ | _CHILD_VARIABLES)
    if done.returncode:
        raise _exit_error(done.returncode, done.stderr)
    return tuple(EngineDevice(**fields) for fields in json.loads(done.stdout.splitlines()[-1]))


def _command(module: str) -> list[str]:
    # -P: the working directory is the user's repository, and must not supply modules.
    return [sys.executable, "-P", "-m", f"edgekit.engine.native.{module}"]


def _exit_error(status: int, stderr: bytes) -> EngineError:
    if status == -signal.SIGKILL:
        return EngineMemoryError(
            "The engine was killed, most likely because memory ran out. "
            "Close other programs, or use a smaller --ctx or a smaller file.",
            of_ram=True,
        )
    output = stderr.decode(errors="replace").strip()
    if " error: out of memory" in output:  # CUDA and ROCm abort when a scratch pool cannot grow
        return EngineMemoryError(
            "The GPU ran out of memory. Close other programs, or use a smaller --ctx.", of_ram=False
        )
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    if status > 0 or status == -signal.SIGILL:
        next_step = "llama-cpp-python may be missing or built for another machine: see docs/guides/troubleshooting.md."
    else:
        next_step = "The model file may be damaged: download or convert it again. If not, try a smaller --ctx."
    return EngineError(f"The engine crashed ({': '.join([str(how), *output.splitlines()[-1:]])}). {next_step}")
