"""Turn a plan into the request that loads the model."""

from pathlib import Path

from edgekit.engine.protocol import Load
from edgekit.profiles.memory import offloads_operations
from edgekit.profiles.plan import Plan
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
        op_offload=offloads_operations(plan.shape),
        warmup_tokens=_warmup_tokens(gpu, layout.ubatch) if gpu and layout.gpu_layers else 0,
        mtp=bool(plan.shape.mtp_block),
        sequences=plan.sequences,
    )


def _warmup_tokens(gpu: Gpu, ubatch: int) -> int:
    """A whole micro-batch, since scratch pools grow with it; but that takes too long on unified memory."""
    return _SHORT_WARMUP if gpu.unified else ubatch
