"""Predict the time, memory and disk that a job takes on a CPU. docs/benchmarks.md compares it with a measured run."""

import time
import timeit
from dataclasses import dataclass
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from edgekit.model.shape import read_shape
from edgekit.quant import chunks, sensitivity, texts
from edgekit.quant.job import QuantizeJob
from edgekit.quant.rounding.workers import MAX_WORKERS
from edgekit.system.display import MIB

# Costs, in the multiplications that a core does in the same time in a large matrix product.
_IN_A_MODEL = 1.3  # for a weight and a token
_IN_SCORING = 1.7
_IN_STATISTICS = 1.3
_TO_ROUND = 16_000  # for a weight
_TO_ROUND_STOCK = 7_000  # for the IQ types; the K types take less
_DECODED_PER_SECOND = 8e9  # weights, on all cores
_CONVERTED_PER_SECOND = 100e6
_CHARACTERS_PER_TOKEN = 2.8  # low, so that the disk suffices
_PROCESS_BYTES = 150 * MIB
_INPUT_READERS = ("attn_q", "attn_qkv", "attn_qkv_gate", "ffn_up")  # one for each input that the stream gives
_STREAM_WRITERS = ("attn_output", "ssm_out", "ffn_down")


@dataclass(frozen=True)
class Forecast:
    seconds: int
    memory_bytes: int  # private; the mapped source wants as much free RAM as its size, but can do without
    disk_bytes: int  # at the peak, outputs and downloads included


def forecast(job: QuantizeJob, cores: int) -> Forecast:
    is_high = job.options.effort == "high"
    most = chunks.TOKENS[job.options.effort] if job.calibrates else 0
    given = min(len(job.text) / _CHARACTERS_PER_TOKEN, most)
    tokens = most if is_high else given
    seconds = _seconds(job, tokens, tokens - given, cores)
    return Forecast(round(seconds), round(_memory(job, tokens, cores)), round(_disk(job, tokens)))


def _seconds(job: QuantizeJob, tokens: float, generated: float, cores: int) -> float:
    base, recipes = job.edited.header, job.recipes.values()
    shape, own = read_shape(base), sum(not recipe.is_stock for recipe in recipes)
    stock = sum(recipe.is_stock and recipe.file_type != "Q8_0" for recipe in recipes)
    used = base.parameters * shape.loops

    passes = tokens * (1 + own)
    if own:
        # A probe starts at its pool's first layer.
        blocks = len(shape.layers) // shape.loops
        skipped = ((pool[0].block or 0) / blocks / shape.loops for pool in sensitivity.pools(job.allocator.matrices))
        passes += chunks.PROBE_LENGTH * (2 + 2 * own + sum(1 - share for share in skipped))
    scored = (1 + len(recipes)) * len(texts.held_out() + texts.outside()) / _CHARACTERS_PER_TOKEN
    multiplies = (passes * _IN_A_MODEL + scored * _IN_SCORING) * used
    if tokens:
        sums = sum(tokens * shape.loops * width**2 / 2 + width**3 / 6 for width in _widths(job, _INPUT_READERS))
        for width in _widths(job, _STREAM_WRITERS):
            sums += tokens * shape.loops * width * (width / 2 + shape.hidden) + width**2 * (width / 6 + shape.hidden)
        multiplies += own * sums * _IN_STATISTICS
    multiplies += base.parameters * (own * _TO_ROUND + stock * _TO_ROUND_STOCK)

    written = len(recipes) + bool(job.source.checkpoint) + bool(job.edited.edits)
    seconds = multiplies / _multiplies_per_second() / cores + generated * used / _DECODED_PER_SECOND
    return seconds + written * base.parameters / _CONVERTED_PER_SECOND


def _memory(job: QuantizeJob, tokens: float, cores: int) -> float:
    shape = read_shape(job.edited.header)
    logits = 4 * shape.vocabulary
    engine = 2 * max(chunks.LENGTHS) * sum(layer.cache_values for layer in shape.layers) + chunks.BATCH * logits
    steps: list[float] = [(1 + len(job.recipes)) * (_PROCESS_BYTES + 512 * logits)]  # scoring
    if tokens:
        steps.append(engine + 8 * max(chunks.LENGTHS) * _sublayers(job) * shape.hidden)
    if job.rounds:
        widest = max(_widths(job, _STREAM_WRITERS), default=shape.hidden)
        workers = min(cores, MAX_WORKERS) * (_PROCESS_BYTES + 2**14 * widest)
        streams = tokens * (2 * widest + 12 * shape.hidden)
        steps += [
            engine + 4 * chunks.PROBE_LENGTH * logits,
            engine + workers + streams + 16 * widest * (widest + shape.hidden),
        ]
    return 3 * _PROCESS_BYTES + max(steps)


def _disk(job: QuantizeJob, tokens: float) -> float:
    base, hidden = job.edited.header, read_shape(job.edited.header).hidden
    disk: float = 2 * sum(recipe.budget for recipe in job.recipes.values())
    disk += (2 + tokens / chunks.BATCH) * 5 * sum(tensor.shape[0] for tensor in job.allocator.matrices)  # importance
    if job.source.checkpoint:
        disk += job.source.header.file_bytes + job.source.checkpoint.download_bytes()
    if job.edited.edits:
        disk += base.file_bytes
    if job.rounds and tokens:
        widest = max(_widths(job, _STREAM_WRITERS), default=hidden)
        disk += tokens * hidden * (2 * _sublayers(job) + 8) + 8 * widest * (widest + hidden)
    return disk


def _widths(job: QuantizeJob, kinds: tuple[str, ...]) -> list[int]:
    return [tensor.shape[0] for tensor in job.allocator.matrices if tensor.name.split(".")[-2] in kinds]


def _sublayers(job: QuantizeJob) -> int:
    return 2 * len(read_shape(job.edited.header).layers)


@cache
def _multiplies_per_second() -> float:
    """Of one core, however busy the machine is. Processors differ several times over."""
    rows = np.ones((640, 640), np.float32)
    columns = rows.copy()  # with itself, numpy would take a short cut
    with threadpool_limits(1):
        return float(
            len(rows) ** 3 / min(timeit.repeat(lambda: rows @ columns, timer=time.thread_time, number=1, repeat=5))
        )
