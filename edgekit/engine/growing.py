"""An engine that starts on the fastest plan, and takes its cache along to a larger one when the tokens need it."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from time import perf_counter

from edgekit.engine.engine import Engine
from edgekit.engine.memory_probe import MemoryProbe
from edgekit.engine.protocol import Generate, Generation, SaveState, StateFile, Update
from edgekit.profiles import growth
from edgekit.profiles.confirm import confirm
from edgekit.profiles.plan import Plan
from edgekit.system import storage
from edgekit.system.errors import EdgekitError, OutOfMemoryError
from edgekit.system.progress import OnProgress, Progress, unreported

_MIN_REPLY_ROOM = 64  # tokens


def start_engine(path: Path, plan: Plan, folder: Path, max_bytes: int, on_progress: OnProgress) -> Engine:
    steps = growth.steps(plan)
    if len(steps) == 1:
        return Engine(path, plan, on_progress)
    return GrowingEngine(path, steps, folder, max_bytes, on_progress)


class GrowingEngine(Engine):
    """`plan` is the step in use, and `loaded.context` the largest step's."""

    def __init__(
        self, path: Path, steps: Sequence[Plan], folder: Path, max_bytes: int, on_progress: OnProgress = unreported
    ) -> None:
        """The cache passes through a file in `folder`."""
        # A saved cache loads only into one of its own type.
        self._steps = [replace(s, overrides=replace(s.overrides, kv_type=s.layout.kv_type)) for s in steps]
        self._files = ExitStack()
        self._file = StateFile(
            self._files.enter_context(storage.scratch_beside(folder / "moving", "partial")), max_bytes
        )
        self._at, self._lost_seconds = 0, 0.0  # lost by the latest requests, which a faster step had room for
        started = perf_counter()
        super().__init__(path, _confirmed(path, self._steps[0], context=None), on_progress)
        self.load_seconds = perf_counter() - started
        self.loaded = replace(self.loaded, context=steps[-1].layout.context)

    @property
    def steps(self) -> list[Plan]:
        return [self.plan if at == self._at else step for at, step in enumerate(self._steps)]  # it may have shrunk

    def generate(self, request: Generate, stop: Event) -> Generator[Update | Generation, None, None]:
        """A reply that fills the context goes on in the next step."""
        earlier: Generation | None = None
        while True:
            with closing(self._generate_in_one_step(request, stop)) as updates:
                for update in updates:
                    if isinstance(update, Generation):
                        part = update
                    else:
                        yield update
            earlier = _joined(earlier, part) if earlier else part
            if part.finish != "length" or len(part.tokens) >= request.max_tokens or self._at == len(self._steps) - 1:
                yield earlier
                return
            request = replace(
                request,
                prompt=[*request.prompt, *part.tokens],
                max_tokens=request.max_tokens - len(part.tokens),
                resumed=len(earlier.tokens),
            )

    def close(self) -> None:
        with self._files:
            super().close()

    def _generate_in_one_step(self, request: Generate, stop: Event) -> Generator[Update | Generation, None, None]:
        self._steps, length = self.steps, len(request.prompt)
        while not stop.is_set() and (to := self._step_for(request)) != self._at:
            yield Progress("Loading the model", 0, length)
            self._move(to, request.prompt)
        if (room := self.plan.layout.context - length) <= 0:
            yield Generation((), "cancelled" if stop.is_set() else "length", 0, 0, 0, 0)
            return
        faster = self._steps[min(self._at, self._first_with_room(2 * length))]
        share_lost = 1 - self.plan.predicted_decode[0] / faster.predicted_decode[0]
        states = (self._file.path, *request.saved_states)
        request = replace(request, max_tokens=min(request.max_tokens, room), saved_states=states)
        with closing(super().generate(request, stop)) as updates:
            for update in updates:
                if isinstance(update, Generation):
                    self._file.path.unlink(missing_ok=True)
                    self._lost_seconds = self._lost_seconds + share_lost * update.decode_seconds if share_lost else 0
                yield update

    def _step_for(self, request: Generate) -> int:
        needed = self._first_with_room(len(request.prompt) + min(request.max_tokens, _MIN_REPLY_ROOM))
        # Short requests may be a passing search, so go back only once staying has cost a trip there and back.
        if self._lost_seconds > 2 * self.load_seconds:
            return max(needed, min(self._at, self._first_with_room(2 * len(request.prompt))))
        return max(needed, self._at)

    def _first_with_room(self, tokens: int) -> int:
        return next((at for at, step in enumerate(self._steps) if step.layout.context >= tokens), len(self._steps) - 1)

    def _move(self, to: int, prompt: Sequence[int]) -> None:
        """If the step cannot be loaded, the next request loads the present one again."""
        earlier, self._lost_seconds = self.plan, 0
        if self._process.alive:
            self._process.call(SaveState(self._file, prompt))  # else the prompt is read again
        self._process.close()  # first, since both would not fit
        try:
            self.plan = _confirmed(self.path, self._steps[to], self._steps[to].layout.context)
            self._running()
        except EdgekitError as error:
            self.plan = earlier
            if self._killed or not isinstance(error, OutOfMemoryError):
                raise
            if to > self._at:
                self._give_up_from(to)
            return
        if to > self._at:
            self.notices += (
                f"The conversation needs more room, so it goes on with a slower plan: {self.plan.summary}. "
                f"To stay on the fastest, give --ctx {self._steps[0].layout.context}.",
            )
        self._at = to

    def _give_up_from(self, step: int) -> None:
        del self._steps[step:]
        self.loaded = replace(self.loaded, context=self._steps[-1].layout.context)
        self.notices += (f"Memory ran out for a larger plan, so the context ends at {self.loaded.context:,} tokens.",)


def _confirmed(path: Path, step: Plan, context: int | None) -> Plan:
    """The step as the engine sizes it. If it needs more than was estimated, it keeps a given `context`."""
    step = replace(step, overrides=replace(step.overrides, context=context))
    if step.engine_buffers:
        return step
    with MemoryProbe() as probe:
        return confirm(probe, path, step)


def _joined(first: Generation, second: Generation) -> Generation:
    last = min(1, second.prompt_tokens_evaluated)  # the first part's last token is evaluated with the second's prompt
    return Generation(
        first.tokens + second.tokens,
        second.finish,
        first.prompt_tokens_evaluated + second.prompt_tokens_evaluated - last,
        first.prefill_seconds + second.prefill_seconds,
        first.tokens_decoded + second.tokens_decoded + last,
        first.decode_seconds + second.decode_seconds,
        first.first_token_seconds,
        first.drafted + second.drafted,
        first.accepted + second.accepted,
    )
