"""Plan a load for calibration or scoring, which keeps every token's logits and maps the weights."""

from edgekit.model.shape import ModelShape
from edgekit.profiles.layout import LoadMode, Overrides
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import plan_shape
from edgekit.profiles.profile import Profile
from edgekit.system.display import MIB

_F16, _F32 = 2, 4
_LOGIT_COPIES_IN_RAM = 3  # the engine's, the message's and the caller's
_CUBLAS_CONVERTED_AT_ONCE = 512 * MIB


def plan_instrumented(shape: ModelShape, machine: Profile, context: int, ubatch: int) -> tuple[Plan, Profile]:
    """The plan with the most layers on the GPU that fit, and what it leaves of the machine for another model."""
    gpu, logits = machine.gpu, ubatch * shape.vocabulary * _F32
    temporaries = logits + (_cublas_bytes(shape, ubatch) if gpu and gpu.backend == "cuda" else 0)
    for layers in range(shape.offloadable_layers if gpu else 0, -1, -1):
        # Metal wires all of a mapping, from the first tensor that it needs to the last.
        is_mapped = not (gpu and gpu.backend == "metal" and 0 < layers < shape.offloadable_layers)
        mode: LoadMode = "mmap" if is_mapped else "read"
        overrides = Overrides(min(context, shape.trained_context), layers, "f16", ubatch, load_mode=mode)
        plan = plan_shape(shape, machine, overrides)
        on_gpu = plan.device.total + temporaries if layers else 0
        # Mapped weights that the CPU reads need not all be in RAM at once.
        in_ram = plan.host.total - (plan.host.weights if is_mapped else 0) + _LOGIT_COPIES_IN_RAM * logits
        if gpu and gpu.unified:
            in_ram += on_gpu
        if gpu and on_gpu <= gpu.memory_bytes and (in_ram <= machine.host_bytes or not gpu.unified):
            break
    return plan, machine.less(gpu_bytes=on_gpu, host_bytes=in_ram)


def _cublas_bytes(shape: ModelShape, ubatch: int) -> int:
    """cuBLAS multiplies unquantized weights, through copies of its input and its result.

    A GPU without fast half precision also converts the matrix to F32 (ggml_cuda_mul_mat_cublas).
    """
    converted = min(_CUBLAS_CONVERTED_AT_ONCE, shape.hidden * max(shape.vocabulary, shape.feed_forward) * _F32)
    return ubatch * (shape.vocabulary + shape.feed_forward) * _F16 + converted
