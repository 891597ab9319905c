"""A case is one model on one profile. A job measures a case on this machine, if it can stand in for the profile."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

from edgekit.bench.measure import Workload, measure
from edgekit.engine.load_request import load_request
from edgekit.profiles.measurements import Hardware, Measurement
from edgekit.profiles.model_file import ModelFile
from edgekit.profiles.plan import Plan
from edgekit.profiles.profile import THIS_MACHINE, Profile
from edgekit.system.progress import OnProgress

_ON_GPU = Workload(depths=(0, 4096, 16_384, 65_536), prompt=512, decode=128, repeats=3)
_ON_CPU = Workload(depths=(0, 512, 2048), prompt=128, decode=32, repeats=3)
_START_SECONDS = 2
_LOAD_BYTES_PER_SECOND = 4e8
_PREFILL_TO_DECODE = 10  # on a GPU, where nothing better is known


@dataclass(frozen=True)
class BenchOptions:
    quick: bool = False
    depths: tuple[int, ...] = ()
    repeats: int | None = None

    def workload(self, plan: Plan) -> Workload:
        default = _ON_GPU if plan.fully_offloaded else _ON_CPU
        if self.quick:
            default = replace(default, depths=(0,), decode=default.decode // 2, repeats=2)
        # Only a full micro-batch shows what memory the plan takes.
        prompt = max(default.prompt, plan.layout.ubatch)
        chosen = Workload(self.depths or default.depths, prompt, default.decode, self.repeats or default.repeats)
        return chosen.within(plan.layout.context)


@dataclass(frozen=True)
class Case:
    file: ModelFile
    plan: Plan


@dataclass(frozen=True)
class BenchJob:
    """A layout on this machine. Profiles whose plans are the same share one."""

    title: str
    path: Path
    plan: Plan
    workload: Workload

    @property
    def hardware(self) -> Hardware:
        return Hardware.of(self.plan.profile, on_gpu=self.plan.layout.gpu_layers > 0)

    @property
    def key(self) -> object:
        """The key of the measurement that this job gives."""
        return self.hardware, self.plan.shape.fingerprint, self.plan.layout, self.plan.threads

    @property
    def seconds(self) -> float:
        """How long the job is expected to take."""
        plan = self.plan
        decode = mean(plan.decode_tps)
        if run := plan.measurement:
            prefill = run.speeds[0].prefill_tps
        else:
            prefill = mean(plan.predicted_prefill or [_PREFILL_TO_DECODE * decode])
        loading = _START_SECONDS + (plan.host.total + plan.device.weights) / _LOAD_BYTES_PER_SECOND
        return loading + self.workload.prompt_tokens / prefill + self.workload.decoded_tokens / decode

    def run(self, on_progress: OnProgress) -> Measurement:
        plan = self.plan
        run = measure(load_request(self.path, plan), plan.shape.vocabulary, self.workload, on_progress)
        return Measurement(
            self.hardware,
            plan.shape.fingerprint,
            plan.layout,
            plan.threads,
            now(),
            self.workload.prompt,
            run.load_seconds,
            run.speeds,
            run.peaks.ram_bytes,
            run.peaks.gpu_bytes,
        )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def job_for(case: Case, machine: Profile, options: BenchOptions) -> BenchJob | None:
    """The job that measures a case; None if this machine has no device of the profile's kind with room."""
    plan, path = case.plan, case.file.path
    if path is None or not plan.fits:
        return None
    if plan.profile.name != THIS_MACHINE:
        theirs, ours = plan.profile.gpu, machine.gpu
        if theirs and not (ours and (ours.backend, ours.unified) == (theirs.backend, theirs.unified)):
            return None
        if theirs and not plan.layout.gpu_layers:
            return None  # a CPU must not stand in for a GPU
        run = plan.layout_measurement
        if run and run.hardware != Hardware.of(machine, on_gpu=run.layout.gpu_layers > 0):
            return None  # the real device has been measured
        plan = replace(plan, profile=machine, threads=min(plan.threads, machine.threads)).reestimated()
    title = f"{case.file.name} {case.file.file_type}, {case.plan.profile.name}"
    return BenchJob(title, path, plan, options.workload(plan)) if plan.fits else None
