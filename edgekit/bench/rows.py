"""The benchmark's results, each figure marked as measured or predicted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import Literal, Self

from edgekit.bench.cases import Case
from edgekit.profiles.measurements import Hardware, Measurement, Records
from edgekit.profiles.plan import Plan
from edgekit.profiles.speed import Range

PREDICTED_PROMPT_TOKENS = 512
METRICS = ("gpu_bytes", "ram_bytes", "load_seconds", "first_token_seconds", "prefill_tps", "decode_tps")


@dataclass(frozen=True)
class Metric:
    source: Literal["measured", "predicted"]
    value: float
    low: float
    high: float

    @classmethod
    def measured(cls, value: float, spread: Range | None = None) -> Self:
        return cls("measured", value, *(spread or (value, value)))

    @classmethod
    def predicted(cls, low: float, high: float) -> Self:
        return cls("predicted", low if low == high else geometric_mean((low, high)), low, high)


@dataclass(frozen=True)
class Row:
    model: str
    file_type: str
    profile: str
    fits: bool
    context: int
    gpu_layers: int
    layers: int
    kv_type: str
    ubatch: int
    threads: int
    gpu_limit_bytes: int
    ram_limit_bytes: int
    planned_gpu_bytes: int
    planned_ram_bytes: int
    depth: int = 0
    prompt_tokens: int = PREDICTED_PROMPT_TOKENS
    source: Literal["measured", "predicted"] = "predicted"  # of the speeds
    speed_of: str | None = None  # the hardware that was measured
    own_speed: bool = True  # False if another device ran this profile's plan
    date: str | None = None
    error: str | None = None
    gpu_bytes: Metric | None = None
    ram_bytes: Metric | None = None
    load_seconds: Metric | None = None
    first_token_seconds: Metric | None = None
    prefill_tps: Metric | None = None
    decode_tps: Metric | None = None


def rows_for(case: Case, records: Records, error: str | None = None) -> Iterator[Row]:
    """A row for each measured depth. Unless the profile's own hardware ran them, a predicted row comes first."""
    plan = replace(case.plan, records=records)
    predicted = replace(_predicted(case), error=error)
    run, own = (None, False) if error or not plan.fits else _best_run(plan)
    if not own:
        yield predicted
    if run is None:
        return
    row = predicted
    if run.layout == plan.layout:  # another context would take other memory
        gpu = plan.profile.gpu
        on_gpu = Metric.measured(run.gpu_bytes + gpu.driver_bytes) if gpu and plan.layout.gpu_layers else None
        row = replace(row, gpu_bytes=on_gpu, ram_bytes=Metric.measured(run.ram_bytes))
    for speed in run.speeds:
        yield replace(
            row,
            threads=run.threads,
            depth=speed.depth,
            prompt_tokens=run.prompt_tokens,
            source="measured",
            speed_of=_hardware_name(run, plan),
            own_speed=own,
            date=run.date,
            load_seconds=Metric.measured(run.load_seconds),
            first_token_seconds=Metric.measured(speed.first_token_seconds),
            prefill_tps=Metric.measured(speed.prefill_tps),
            decode_tps=Metric.measured(speed.decode_tps, speed.decode_range),
        )


def _hardware_name(run: Measurement, plan: Plan) -> str:
    hardware = run.hardware
    if not hardware.gpu:
        return f"{hardware.cpu} (CPU)"
    return hardware.gpu if plan.fully_offloaded else f"{hardware.gpu} and {hardware.cpu}"


def _best_run(plan: Plan) -> tuple[Measurement | None, bool]:
    """(A run on the profile's own hardware, True), or (a run of this plan on the same back end, False)."""
    records, layout, model = plan.records, plan.layout, plan.shape.fingerprint
    if plan.layout_measurement:
        return plan.layout_measurement, True
    backend = Hardware.of(plan.profile, on_gpu=True).backend
    same = [r for r in records.measurements if (r.model, r.layout, r.hardware.backend) == (model, layout, backend)]
    return max(same, key=lambda run: run.date, default=None), False


def _predicted(case: Case) -> Row:
    plan, layout, gpu = case.plan, case.plan.layout, case.plan.profile.gpu
    # Metal's buffers belong to the process, so its peak in RAM includes them.
    ram = plan.ram_bytes if gpu and gpu.backend == "metal" else plan.host.total
    row = Row(
        case.file.name,
        case.file.file_type,
        plan.profile.name,
        plan.fits,
        layout.context,
        layout.gpu_layers,
        plan.shape.offloadable_layers,
        layout.kv_type,
        layout.ubatch,
        plan.threads,
        gpu.memory_bytes if gpu else 0,
        plan.profile.host_bytes,
        plan.device.total,
        ram,
        gpu_bytes=Metric.predicted(plan.device.total, plan.device.total) if layout.gpu_layers else None,
        ram_bytes=Metric.predicted(ram, ram),
    )
    if not plan.fits:
        return row
    row = replace(row, decode_tps=Metric.predicted(*plan.predicted_decode))
    if prefill := plan.predicted_prefill:
        waits = (PREDICTED_PROMPT_TOKENS / speed for speed in reversed(prefill))
        row = replace(row, prefill_tps=Metric.predicted(*prefill), first_token_seconds=Metric.predicted(*waits))
    return row
