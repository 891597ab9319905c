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
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import OnProgress, unreported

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
        self._steps, self._at = list(steps), 0
        self._folder, self._max_bytes = folder, max_bytes
        self._lost_seconds = 0.0  # by the latest requests, which a faster step had room for
        started = perf_counter()
        super().__init__(path, _confirmed(path, steps[0]), on_progress)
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
            if part.finish != "length" or len(part.tokens) >= request.max_tokens:
                yield earlier
                return
            request = replace(
                request,
                prompt=[*request.prompt, *part.tokens],
                max_tokens=request.max_tokens - len(part.tokens),
                resumed=len(earlier.tokens),
            )

    def _generate_in_one_step(self, request: Generate, stop: Event) -> Generator[Update | Generation, None, None]:
        self._steps = self.steps
        length = len(request.prompt)
        needed = self._first_with_room(length + min(request.max_tokens, _MIN_REPLY_ROOM))
        roomy = max(needed, self._first_with_room(2 * length))
        # Short requests may be a passing search, so go back only once staying has cost a trip there and back.
        is_worth_returning = roomy < self._at and self._lost_seconds > 2 * self.load_seconds
        with ExitStack() as files:
            if needed > self._at or is_worth_returning:
                path = files.enter_context(storage.scratch_beside(self._folder / "moving", "partial"))
                self._move(roomy if is_worth_returning else needed, request.prompt, path)
                request = replace(request, saved_states=(path, *request.saved_states))
            if self._at + 1 < len(self._steps):
                request = replace(request, max_tokens=min(request.max_tokens, self.plan.layout.context - length))
            for update in files.enter_context(closing(super().generate(request, stop))):
                if isinstance(update, Generation):
                    share = 1 - self.plan.predicted_decode[0] / self._steps[roomy].predicted_decode[0]
                    self._lost_seconds = self._lost_seconds + share * update.decode_seconds if roomy < self._at else 0
                yield update

    def _first_with_room(self, tokens: int) -> int:
        return next((at for at, step in enumerate(self._steps) if step.layout.context >= tokens), len(self._steps) - 1)

    def _move(self, to: int, prompt: Sequence[int], path: Path) -> None:
        earlier = self.plan
        if self._process.alive:
            self._process.call(SaveState(StateFile(path, self._max_bytes), prompt))  # else the prompt is read again
        self._process.close()  # first, since both would not fit
        try:
            self.plan = _confirmed(self.path, self._steps[to])
            self._running()
        except EdgekitError:
            self.plan = earlier  # the next request loads it again
            raise
        if to > self._at:
            self.notices += (
                f"The conversation needs more room, so it goes on with a slower plan: {self.plan.summary}. "
                f"To stay on the fastest, give --ctx {self._steps[0].layout.context}.",
            )
        self._at, self._lost_seconds = to, 0


def _confirmed(path: Path, step: Plan) -> Plan:
    """The step as the engine sizes it, with fewer layers on the GPU if it needs more than was estimated."""
    if step.engine_buffers:
        return step
    fixed = replace(step.overrides, context=step.layout.context, kv_type=step.layout.kv_type)
    with MemoryProbe() as probe:
        return replace(confirm(probe, path, replace(step, overrides=fixed)), overrides=step.overrides)


def _joined(first: Generation, second: Generation) -> Generation:
    return Generation(
        first.tokens + second.tokens,
        second.finish,
        first.prompt_tokens_evaluated + second.prompt_tokens_evaluated,
        first.prefill_seconds + second.prefill_seconds,
        first.tokens_decoded + second.tokens_decoded,
        first.decode_seconds + second.decode_seconds,
        first.first_token_seconds,
        first.drafted + second.drafted,
        first.accepted + second.accepted,
    )
