"""A model loaded from a plan."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Event

from edgekit.engine.load_request import load_request
from edgekit.engine.process import EngineError, EngineMemoryError, EngineProcess
from edgekit.engine.protocol import Generate, Generation, Load, Loaded, Logits, SaveState, StateFile, Tokenize, Update
from edgekit.profiles.advice import what_would_fit
from edgekit.profiles.host import read_host
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import after_failure
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import OnProgress, unreported


def smoke_test(path: Path) -> None:
    """Raise `EngineError` unless llama.cpp loads the file and computes finite logits with it."""
    with EngineProcess() as process:
        process.call(Load(path, context=256, threads=read_host().cores, ubatch=8))
        process.call(Logits(tuple(process.call(Tokenize(("def main():",))))))


class Engine(AbstractContextManager["Engine", None]):
    """A model in a child process. After a crash, the next request starts a new process and loads the model again."""

    def __init__(self, path: Path, plan: Plan, on_progress: OnProgress = unreported) -> None:
        """Load the model. If memory runs out, smaller plans are tried: `plan` is the one in use, `notices` say why."""
        if not plan.fits:
            raise EdgekitError(" ".join((*plan.reasons, *what_would_fit(plan), *plan.warnings)))
        self.path = path
        self._killed = False
        self.plan = plan
        self.loaded = self._start_or_shrink(on_progress)
        shrunk = (
            f"Memory ran out with the first plan ({plan.summary}), so a smaller one is in use: {self.plan.summary}."
        )
        self.notices = () if self.plan is plan else (shrunk,)

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    def tokenize(self, pieces: tuple[str, ...]) -> list[int]:
        return self._running().call(Tokenize(pieces))

    def count(self, text: str) -> int:
        return len(self.tokenize((text.encode(errors="replace").decode(),)))

    def save_state(self, file: StateFile) -> bool:
        """Save the context's state. False if there is no room, or the process has crashed or is in mid-request."""
        return self._process.alive and not self._process.busy and self._process.call(SaveState(file))

    def generate(self, request: Generate, stop: Event) -> Iterator[Update | Generation]:
        return self._running().stream(request, stop)

    def kill_if_busy(self) -> None:
        """Shut down permanently if a request is running, without waiting for it. Any thread may call this."""
        if self._process.busy:
            self._killed = True
            self._process.kill()

    def close(self) -> None:
        self._killed = True
        self._process.close()

    def _running(self) -> EngineProcess:
        if self._killed:
            raise EngineError("The engine has been shut down.")
        if not self._process.alive:
            self._process.close()
            self._start(unreported)
        return self._process

    def _start_or_shrink(self, on_progress: OnProgress) -> Loaded:
        while True:
            try:
                return self._start(on_progress)
            except EngineMemoryError as error:
                if not (smaller := after_failure(self.plan, of_ram=error.of_ram)).fits:
                    raise
                self.plan = smaller

    def _start(self, on_progress: OnProgress) -> Loaded:
        self._process = EngineProcess()
        try:
            return self._process.call(load_request(self.path, self.plan), on_progress)
        except BaseException:
            self._process.close()
            raise
