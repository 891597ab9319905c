"""Predict the time, memory and disk that a job takes on a CPU. docs/benchmarks.md compares it with a measured run."""

from dataclasses import dataclass

from edgekit.model.shape import read_shape
from edgekit.quant import chunks, texts
from edgekit.quant.job import QuantizeJob
from edgekit.quant.rounding.workers import MAX_WORKERS
from edgekit.system.display import MIB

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


def forecast(job: QuantizeJob, cores: int) -> Forecast:
    base, recipes = job.edited.header, list(job.recipes.values())
    shape, weights = read_shape(base), base.parameters
    # One matrix for each distinct input.
    readers = (*_INPUT_READERS, "ssm_alpha") if base.is_rotated else _INPUT_READERS  # its input is not rotated
    widths = [t.shape[0] for t in job.allocator.matrices if t.name.split(".")[-2] in readers] + [shape.hidden]
    tokens = 0.0
    if job.calibrates:
        tokens = min(len(job.text) / _CHARACTERS_PER_TOKEN, chunks.MAX_CHUNKS * chunks.LENGTH)
    hessian_widths = widths if job.rounds and job.calibrates else []
    scored_tokens = (1 + len(recipes)) * len(texts.held_out() + texts.outside()) / _CHARACTERS_PER_TOKEN

    probed_tokens = 0
    roundings = sum(recipe.file_type != "Q8_0" for recipe in recipes)
    rounded_bytes: float = 2 * sum(recipe.budget for recipe in recipes)
    worker_bytes = 0
    if job.rounds:  # every matrix is also rounded once to measure its sensitivity
        probed_tokens = len(job.allocator.matrices) * chunks.PROBE_LENGTH
        roundings += 1
        rounded_bytes += weights * 3.5 / 8
        worker_bytes = min(cores, MAX_WORKERS) * (_PROCESS_BYTES + 2**15 * max(widths))

    files_written, source_bytes = len(recipes), 0
    if job.source.checkpoint:
        files_written += 1
        source_bytes = job.source.header.file_bytes + job.source.checkpoint.download_bytes()
    if job.edited.edits:
        files_written += 1
        source_bytes += base.file_bytes

    multiplies = (tokens + probed_tokens + scored_tokens) * weights * shape.loops
    multiplies += sum(tokens * shape.loops * width**2 / 2 + width**3 / 2 for width in hessian_widths)
    seconds = (multiplies / _MULTIPLIES_PER_SECOND + roundings * weights / _ROUNDED_PER_SECOND) / cores
    seconds += weights / _CONVERTED_PER_SECOND * files_written

    chunk_bytes = 2 * chunks.LENGTH * shape.loops * sum(widths)
    widest = max(hessian_widths, default=0)
    memory = 3 * _PROCESS_BYTES + max(
        4 * chunk_bytes + 9 * chunks.LENGTH * shape.vocabulary,  # calibrating
        28 * widest**2 + 4 * tokens * shape.loops * widest,  # factoring a Hessian
        worker_bytes,  # rounding
        (1 + len(recipes)) * (_PROCESS_BYTES + 2**11 * shape.vocabulary),  # scoring
    )

    input_bytes = 2 * tokens * shape.loops * sum(hessian_widths)
    hessian_bytes = 4 * sum(width**2 for width in hessian_widths)
    disk = source_bytes + max(input_bytes + 4 * widest**2, hessian_bytes + rounded_bytes)
    return Forecast(round(seconds), round(memory), round(disk))
