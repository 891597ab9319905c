"""Find the threads and the micro-batch that make an agent's turn shortest on this machine."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from edgekit.bench.cases import BenchJob, now
from edgekit.bench.measure import Workload
from edgekit.profiles.measurements import Measurement, Tuning
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import GPU_UBATCH, MIN_AGENT_CONTEXT, SMALL_UBATCH

_TURN_PROMPT, _TURN_REPLY = 1000, 250  # tokens in a typical turn: a tool's result, and the next call
_NOISE = 0.03  # a smaller gain is not worth more threads or memory
_GPU_UBATCHES = (128, 256, GPU_UBATCH, 1024, 2048)
_CPU_UBATCHES = (64, SMALL_UBATCH, 256)


@dataclass(frozen=True)
class Tuner:
    path: Path
    plan: Plan  # for this machine
    quick: bool

    @property
    def seconds(self) -> float:
        return sum(job.seconds for job in (*self._thread_jobs(), *self._ubatch_jobs(self.plan.threads)))

    def run(self, measure: Callable[[BenchJob], Measurement]) -> Tuning:
        """Tune the threads, then the micro-batch with the best thread count."""
        by_threads = {job.plan.threads: _turn_seconds(measure(job)) for job in self._thread_jobs()}
        threads = _smallest_near_best(by_threads) if by_threads else self.plan.threads
        jobs = list(self._ubatch_jobs(threads))
        by_ubatch = {job.plan.layout.ubatch: 1 / measure(job).speeds[0].prefill_tps for job in jobs}
        return Tuning(jobs[0].hardware, now(), threads, _smallest_near_best(by_ubatch))

    def _thread_jobs(self) -> Iterator[BenchJob]:
        if self.plan.fully_offloaded:  # the CPU only waits
            return
        cores = self.plan.profile.threads
        logical = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or cores
        counts = {cores // 2, cores - 1, cores, min(logical, cores * 3 // 2), min(logical, 2 * cores)}
        for threads in sorted(counts - {0}):
            yield self._job(threads, self.plan.layout.ubatch, prompt=64, decode=16)

    def _ubatch_jobs(self, threads: int) -> Iterator[BenchJob]:
        sizes = _GPU_UBATCHES if self.plan.layout.gpu_layers else _CPU_UBATCHES
        for ubatch in sizes:
            job = self._job(threads, ubatch, prompt=max(sizes), decode=1)
            if job.plan.fits or ubatch == sizes[0]:
                yield job

    def _job(self, threads: int, ubatch: int, prompt: int, decode: int) -> BenchJob:
        plan = self.plan
        layout = replace(plan.layout, context=min(plan.layout.context, 2 * MIN_AGENT_CONTEXT), ubatch=ubatch)
        workload = Workload((0,), prompt, decode, repeats=1 if self.quick else 3).within(layout.context)
        trial = replace(plan, layout=layout, threads=threads).reestimated()
        return BenchJob(
            f"Threads {threads}, micro-batch {ubatch}, {workload.prompt} tokens", self.path, trial, workload
        )


def _turn_seconds(run: Measurement) -> float:
    return _TURN_PROMPT / run.speeds[0].prefill_tps + _TURN_REPLY / run.speeds[0].decode_tps


def _smallest_near_best(seconds: Mapping[int, float]) -> int:
    return min(setting for setting, taken in seconds.items() if taken <= (1 + _NOISE) * min(seconds.values()))
