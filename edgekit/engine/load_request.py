"""Turn a plan into the request that loads the model."""

from dataclasses import replace
from pathlib import Path

from edgekit.engine.machine import this_machine
from edgekit.engine.protocol import Load
from edgekit.model.header import Header
from edgekit.model.shape import read_shape
from edgekit.profiles.layout import Overrides
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import plan_shape
from edgekit.profiles.profile import Gpu

_SHORT_WARMUP = 8


def load_request(path: Path, plan: Plan) -> Load:
    layout, gpu = plan.layout, plan.profile.gpu
    return Load(
        path.absolute(),
        context=layout.context,
        threads=plan.threads,
        ubatch=layout.ubatch,
        kv_type=layout.kv_type,
        device=gpu.device if gpu and layout.gpu_layers else None,
        gpu_layers=plan.engine_gpu_layers,
        mmap=layout.load_mode == "mmap",
        flash_attention=layout.flash_attention,
        warmup_tokens=_warmup_tokens(gpu, layout.ubatch) if gpu and layout.gpu_layers else 0,
    )


def _warmup_tokens(gpu: Gpu, ubatch: int) -> int:
    """A whole micro-batch, since scratch pools grow with it; but that takes too long on unified memory."""
    return _SHORT_WARMUP if gpu.unified else ubatch


def instrumented_load_request(header: Header, context: int, ubatch: int) -> Load:
    """A load for calibration or evaluation: instrumented, memory-mapped, with as many GPU layers as fit."""
    machine, shape = this_machine(), read_shape(header)
    # Mapped weights need not all be in RAM at once.
    available = machine.less(gpu_bytes=4 * ubatch * shape.vocabulary, host_bytes=-header.file_bytes)
    plan = plan_shape(shape, available, Overrides(min(context, shape.trained_context), kv_type="f16", ubatch=ubatch))
    return replace(load_request(header.path, plan), context=context, mmap=True, instrumented=True, warmup_tokens=0)
