"""Measure a model's load time, speed and peak memory in a new engine process, with the agent's own requests."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median
from time import perf_counter

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Generate, Generation, Load, PeakMemory, ReadPeakMemory
from edgekit.model.catalog import Sampling
from edgekit.profiles.measurements import Speed
from edgekit.system.progress import OnProgress, Progress, unreported

_WARM_UP_TOKENS = 4


@dataclass(frozen=True)
class Workload:
    depths: tuple[int, ...]  # tokens already in the context, ascending
    prompt: int
    decode: int
    repeats: int

    def within(self, context: int) -> "Workload":
        """The part of the workload that fits a context."""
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
class Timings:
    load_seconds: float  # from starting the process
    speeds: tuple[Speed, ...]
    peaks: PeakMemory


def measure(load: Load, vocabulary: int, workload: Workload, on_progress: OnProgress = unreported) -> Timings:
    on_progress(Progress("Measuring", 0, workload.prompt_tokens))
    started = perf_counter()
    with EngineProcess() as process:
        process.call(load)
        load_seconds = perf_counter() - started
        speeds = tuple(_speeds(process, load, vocabulary, workload, on_progress))
        return Timings(load_seconds, speeds, process.call(ReadPeakMemory()))


def _speeds(
    process: EngineProcess, load: Load, vocabulary: int, workload: Workload, on_progress: OnProgress
) -> Iterator[Speed]:
    rng = random.Random(0)
    prefilled = 0

    def tokens(count: int) -> tuple[int, ...]:
        return tuple(rng.choices(range(vocabulary), k=count))

    def turn(prompt: tuple[int, ...], decode: int) -> Generation:
        nonlocal prefilled

        def report(progress: Progress) -> None:
            on_progress(Progress("Measuring", prefilled + progress.done, workload.prompt_tokens))

        # The first token comes from the prompt's scores, so it takes one more to decode that many.
        generation = process.call(Generate(prompt, decode + 1, Sampling(), seed=0, stop_at_eos=False), report)
        prefilled += generation.prompt_tokens_evaluated
        return generation

    # A GPU loads its kernels at their first use, and which it uses depends on the size of the batch.
    warm_up = tokens(workload.prompt if load.device else _WARM_UP_TOKENS)
    process.call(Generate(warm_up, _WARM_UP_TOKENS, Sampling(), stop_at_eos=False))
    history = tokens(workload.depths[-1])
    for depth in workload.depths:
        if depth:
            turn(history[:depth], 0)
        turns = [turn(history[:depth] + tokens(workload.prompt), workload.decode) for _ in range(workload.repeats)]
        decode = [result.tokens_decoded / result.decode_seconds for result in turns]
        yield Speed(
            depth,
            first_token_seconds=median(result.first_token_seconds for result in turns),
            prefill_tps=median(result.prompt_tokens_evaluated / result.prefill_seconds for result in turns),
            decode_tps=median(decode),
            decode_range=(min(decode), max(decode)),
        )
    on_progress(Progress("Measuring", workload.prompt_tokens, workload.prompt_tokens))
