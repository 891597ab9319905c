"""Time one load of a model, in an engine process of its own, through the path that the agent uses."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median
from time import perf_counter

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Generate, Generation, Load, Peaks, ReadPeaks
from edgekit.model.catalog import Sampling
from edgekit.profiles.measurements import Speed
from edgekit.progress import OnProgress, Progress, unreported

_WARM_UP_TOKENS = 4


@dataclass(frozen=True)
class Workload:
    depths: tuple[int, ...]  # tokens already in the context, ascending
    prompt: int
    decode: int
    repeats: int

    def within(self, context: int) -> "Workload":
        prompt, decode = min(self.prompt, context // 2), min(self.decode, context // 4)
        depths = tuple(depth for depth in self.depths if depth + prompt + decode < context)
        return replace(self, depths=depths or (0,), prompt=prompt, decode=decode)

    @property
    def prompt_tokens(self) -> int:
        return self.depths[-1] + len(self.depths) * self.repeats * self.prompt

    @property
    def decoded_tokens(self) -> int:
        return len(self.depths) * self.repeats * self.decode


@dataclass(frozen=True)
class Run:
    load_seconds: float  # from starting the process
    speeds: tuple[Speed, ...]
    peaks: Peaks


def measure(load: Load, vocabulary: int, workload: Workload, on_progress: OnProgress = unreported) -> Run:
    on_progress(Progress("Measuring", 0, workload.prompt_tokens))
    started = perf_counter()
    with EngineProcess() as process:
        process.call(load)
        load_seconds = perf_counter() - started
        speeds = tuple(_speeds(process, load, vocabulary, workload, on_progress))
        return Run(load_seconds, speeds, process.call(ReadPeaks()))


def _speeds(
    process: EngineProcess, load: Load, vocabulary: int, workload: Workload, on_progress: OnProgress
) -> Iterator[Speed]:
    numbers = random.Random(0)
    read = 0

    def tokens(count: int) -> tuple[int, ...]:
        return tuple(numbers.choices(range(vocabulary), k=count))

    def turn(prompt: tuple[int, ...], decode: int) -> Generation:
        nonlocal read

        def report(progress: Progress) -> None:
            on_progress(Progress("Measuring", read + progress.done, workload.prompt_tokens))

        # The first token comes from the prompt's scores, so it takes one more to decode that many.
        generation = process.call(Generate(prompt, decode + 1, Sampling(), seed=0, may_end=False), report)
        read += generation.prompt_tokens_evaluated
        return generation

    # A GPU loads its kernels at their first use, and which it uses depends on the size of the batch.
    warm_up = tokens(workload.prompt if load.device else _WARM_UP_TOKENS)
    process.call(Generate(warm_up, _WARM_UP_TOKENS, Sampling(), may_end=False))
    history = tokens(workload.depths[-1])
    for depth in workload.depths:
        if depth:
            turn(history[:depth], 0)
        turns = [turn(history[:depth] + tokens(workload.prompt), workload.decode) for _ in range(workload.repeats)]
        decode = [one.tokens_decoded / one.decode_seconds for one in turns]
        yield Speed(
            depth,
            first_token_seconds=median(one.first_token_seconds for one in turns),
            prefill_tps=median(one.prompt_tokens_evaluated / one.prefill_seconds for one in turns),
            decode_tps=median(decode),
            decode_range=(min(decode), max(decode)),
        )
    on_progress(Progress("Measuring", workload.prompt_tokens, workload.prompt_tokens))
