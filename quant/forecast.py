"""The time, memory and disk that a job will take on a CPU. docs/benchmarks.md compares it with a measured run."""

from dataclasses import dataclass

from edgekit.display import MIB
from edgekit.model.shape import read_shape
from edgekit.quant import passages, texts
from edgekit.quant.job import Job
from edgekit.quant.rounding.workers import MOST_WORKERS

# For one core.
_MULTIPLIES_PER_SECOND = 18e9
_ROUNDED_PER_SECOND = 4.5e6
_CONVERTED_PER_SECOND = 100e6
_CHARACTERS_PER_TOKEN = 2.8  # low, so that the disk suffices
_PROCESS_BYTES = 150 * MIB
_INPUT_READERS = ("attn_q", "attn_qkv", "attn_qkv_gate", "attn_output", "ssm_out", "ffn_up", "ffn_down", "output")


@dataclass(frozen=True)
class Forecast:
    seconds: int
    memory_bytes: int  # private; the mapped source wants as much free RAM as its size, but can do without
    disk_bytes: int  # at the peak, outputs and downloads included


def forecast(job: Job, cores: int) -> Forecast:
    base, goals = job.origin.outline, list(job.goals.values())
    shape, weights = read_shape(base), base.parameters
    # One matrix for each distinct input.
    widths = [t.shape[0] for t in job.sizer.matrices if t.name.split(".")[-2] in _INPUT_READERS] + [shape.hidden]
    tokens = job.calibrates * min(len(job.text) / _CHARACTERS_PER_TOKEN, passages.MOST_PASSAGES * passages.LENGTH)
    studied = job.rounds * len(job.sizer.matrices) * passages.PROBE_LENGTH
    scored = (1 + len(goals)) * len(texts.held_out()) / _CHARACTERS_PER_TOKEN
    factored = widths if job.rounds and job.calibrates else []

    multiplies = (tokens + studied + scored) * weights * shape.loops
    multiplies += sum(tokens * shape.loops * width**2 / 2 + width**3 / 2 for width in factored)
    rounding = (job.rounds + sum(goal.file_type != "Q8_0" for goal in goals)) * weights / _ROUNDED_PER_SECOND
    seconds = (multiplies / _MULTIPLIES_PER_SECOND + rounding) / cores
    seconds += weights / _CONVERTED_PER_SECOND * (len(goals) + bool(job.origin.checkpoint))

    passage = 2 * passages.LENGTH * shape.loops * sum(widths)
    widest = max(factored, default=0)
    memory = 3 * _PROCESS_BYTES + max(
        4 * passage + 9 * passages.LENGTH * shape.vocabulary,
        (1 + len(goals)) * (_PROCESS_BYTES + 2**11 * shape.vocabulary),  # scoring
        28 * widest**2 + 4 * tokens * shape.loops * widest,
        job.rounds * min(cores, MOST_WORKERS) * (_PROCESS_BYTES + 2**15 * max(widths)),
    )

    inputs, feedback = 2 * tokens * shape.loops * sum(factored), 4 * sum(width**2 for width in factored)
    rounded = job.rounds * weights * 3.5 / 8 + 2 * sum(goal.budget for goal in goals)
    disk = bool(job.origin.checkpoint) * base.file_bytes + max(inputs + 4 * widest**2, feedback + rounded)
    disk += job.origin.checkpoint.download_bytes() if job.origin.checkpoint else 0
    return Forecast(round(seconds), round(memory), round(disk))
