"""Start the engine's child process, send it requests, and turn its crashes into errors."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator
from contextlib import AbstractContextManager, closing
from multiprocessing import Pipe
from threading import Event
from typing import cast

from edgekit.engine.crash import EngineError, EngineMemoryError, exit_error, memory_error
from edgekit.engine.protocol import Cancel, EngineRequest, Failed, Finished, Result, Update
from edgekit.profiles.detect import EngineBuild, EngineDevice
from edgekit.system.progress import OnProgress, Progress, unreported

_POLL_SECONDS = 0.05
_STDERR_TAIL_BYTES = 8000
_CHILD_VARIABLES = {
    "GGML_NO_BACKTRACE": "1",  # or an assert waits for a debugger
    "OPENBLAS_NUM_THREADS": "1",  # numpy's idle threads would spin against ggml's
}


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
            env=_variables(),
        )
        child_end.close()
        self._read_up_to = 0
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
            raise exit_error(self._child.wait(), self._new_output()) from None
        except BaseException:
            self.kill()  # or the next request would get this one's answer
            raise
        self.busy = False
        if isinstance(reply, Failed):
            output = self._new_output()
            if reply.exhausted:
                raise EngineMemoryError(reply.message, of_ram=reply.exhausted == "ram")
            # Vulkan reports on stderr, past llama.cpp's log.
            raise memory_error(output) or EngineError(reply.message)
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

    def _new_output(self) -> str:
        """The end of what the child has written since the last failure. Seeking would move its place in the file."""
        size = os.fstat(self._stderr.fileno()).st_size
        start, self._read_up_to = max(self._read_up_to, size - _STDERR_TAIL_BYTES), size
        return os.pread(self._stderr.fileno(), size - start, start).decode(errors="replace")


def read_engine() -> tuple[tuple[EngineDevice, ...], EngineBuild]:
    """The GPUs that this build of the engine can use, and what it was built for."""
    done = subprocess.run(_command("devices"), capture_output=True, env=_variables())
    if done.returncode:
        raise exit_error(done.returncode, done.stderr.decode(errors="replace"))
    build, devices = map(json.loads, done.stdout.splitlines()[-2:])
    return tuple(EngineDevice(**fields) for fields in devices), EngineBuild(**build)


def _command(module: str) -> list[str]:
    # -P: the working directory is the user's repository, and must not supply modules.
    return [sys.executable, "-P", "-m", f"edgekit.engine.native.{module}"]


def _variables() -> dict[str, str]:
    variables = os.environ | _CHILD_VARIABLES
    # An empty or a relative entry is in the working directory. `export X=/cuda/lib64:$X` often leaves one.
    for name in variables.keys() & {"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"}:
        variables[name] = os.pathsep.join(filter(os.path.isabs, variables[name].split(os.pathsep)))
    return variables
