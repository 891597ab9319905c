"""A model loaded from a plan."""

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event

from edgekit.engine.crash import EngineError, EngineMemoryError
from edgekit.engine.load_request import load_request
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import (
    DecodeAhead,
    Generate,
    Generation,
    Load,
    Loaded,
    Logits,
    SaveState,
    StateFile,
    Tokenize,
    Update,
)
from edgekit.profiles.advice import what_would_fit
from edgekit.profiles.host import read_host
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import after_failure
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import OnProgress, unreported


def smoke_test(path: Path, threads: int | None = None) -> None:
    """Raise `EngineError` unless llama.cpp loads the file and computes finite logits with it."""
    with EngineProcess() as process:
        process.call(Load(path, context=256, threads=threads or read_host().cores, ubatch=8))
        process.call(Logits(tuple(process.call(Tokenize(("def main():",))))))


class Engine(AbstractContextManager["Engine", None]):
    """A model in a child process. After a crash, the next request starts a new process and loads the model again."""

    def __init__(self, path: Path, plan: Plan, on_progress: OnProgress = unreported) -> None:
        """Load the model. If memory runs out, smaller plans are tried: `plan` is the one in use, `notices` say why."""
        if not plan.fits:
            raise EdgekitError(" ".join((*plan.reasons, *what_would_fit(plan), *plan.warnings)))
        self.path = path
        self._killed = self._has_loaded = False
        self.plan = plan
        self.notices: tuple[str, ...] = ()
        self.loaded = self._start_or_shrink(on_progress, plan)

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def steps(self) -> list[Plan]:
        """The plans that it moves through as a conversation grows."""
        return [self.plan]

    def take_notices(self) -> tuple[str, ...]:
        """Those that the user has not been told yet."""
        notices, self.notices = self.notices, ()
        return notices

    def tokenize(self, pieces: tuple[str, ...]) -> list[int]:
        return self._running().call(Tokenize(pieces))

    def count(self, text: str) -> int:
        return len(self.tokenize((text.encode(errors="replace").decode(),)))

    def save_state(self, file: StateFile, for_prompt: Sequence[int] = ()) -> bool:
        """Save the context's state. False if there is no room, or the process has crashed or is in mid-request."""
        return self._process.alive and not self._process.busy and self._process.call(SaveState(file, for_prompt))

    def generate(self, request: Generate, stop: Event) -> Generator[Update | Generation, None, None]:
        """If the GPU runs out of memory before any text, the request is repeated with less on it."""
        while True:
            has_text = False
            try:
                with closing(self._running().stream(request, stop)) as updates:
                    for update in updates:
                        has_text |= isinstance(update, str)
                        yield update
                return
            except EngineMemoryError as error:
                self._process.close()  # Metal stays broken after a failure; the next request loads the model again
                if error.of_ram or has_text:
                    raise
                self._start_or_shrink(unreported, self._smaller(self._with_fixed_context(), error))

    def decode_ahead(self, *, is_on: bool) -> None:
        """Whether to use the time between requests for later tries."""
        if self.plan.sequences > 1 and self._process.alive and not self._process.busy:
            with suppress(EngineError):  # the next request loads the model again
                self._process.call(DecodeAhead(is_on))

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
            self._start_or_shrink(unreported, self._with_fixed_context())
        return self._process

    def _with_fixed_context(self) -> Plan:
        """The plan, to be made smaller only in ways that a conversation under way survives."""
        return replace(self.plan, overrides=replace(self.plan.overrides, context=self.plan.layout.context))

    def _smaller(self, plan: Plan, error: EngineMemoryError) -> Plan:
        """The plan to try after this one has failed. Raises the error if there is none."""
        if plan.sequences > 1 and not self._killed:
            return replace(plan, sequences=1).reestimated()
        gpu, smaller = plan.profile.gpu, after_failure(plan, of_ram=error.of_ram)
        # In one pool, only a shorter context frees much. Moving the model to the CPU unasked would be a poor trade.
        is_futile = self._has_loaded and gpu and gpu.unified and smaller.layout.gpu_layers < plan.layout.gpu_layers
        if self._killed or is_futile or not smaller.fits:
            raise error
        return smaller

    def _start_or_shrink(self, on_progress: OnProgress, plan: Plan) -> Loaded:
        first = self.plan
        while True:
            try:
                loaded = self._start(on_progress, plan)
                break
            except EngineMemoryError as error:
                plan = self._smaller(plan, error)
        self._has_loaded = True
        if plan.sequences != first.sequences:
            self.plan = replace(first, sequences=plan.sequences).reestimated()
        if plan.layout != first.layout:
            self.plan = plan
            self.notices += (
                f"Memory ran out with the first plan ({first.summary}), so a smaller one is in use: {plan.summary}.",
            )
        return loaded

    def _start(self, on_progress: OnProgress, plan: Plan) -> Loaded:
        self._process = EngineProcess()
        try:
            return self._process.call(load_request(self.path, plan), on_progress)
        except BaseException:
            self._process.close()
            raise
