"""Choose how to load a model: full offload first, then context, then an f16 cache over q8_0."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from edgekit.errors import RefusedError
from edgekit.model.shape import ModelShape
from edgekit.profiles.layout import Layout, Pins, cache_types
from edgekit.profiles.measurements import NO_RECORDS, Records
from edgekit.profiles.memory import estimate
from edgekit.profiles.plan import Plan
from edgekit.profiles.profile import Profile

USEFUL_CONTEXT = 16_384  # worth giving up offload for
SMALLEST_CONTEXT = 4_096  # the tool descriptions, one file and a reply
GPU_UBATCH = 512
SMALL_UBATCH = 128  # on a CPU larger ones gain little, and a cancel waits for the one in flight
_CONTEXT_STEP = 1_024
_ENGINE_CONTEXT_PADDING = 256
_QUANTIZED_BLOCK = 32
_SHRINK = 0.2  # of what a plan took, after it failed to load


def plan_shape(shape: ModelShape, profile: Profile, pins: Pins, records: Records = NO_RECORDS) -> Plan:
    """The best plan that fits; failing that, the one that comes closest, with `fits` false."""
    _check_pins(shape, profile, pins)
    wanted = pins.context or shape.longest_context
    wanted += -wanted % _ENGINE_CONTEXT_PADDING
    contexts = [wanted] if pins.context else [*range(SMALLEST_CONTEXT, wanted, _CONTEXT_STEP), wanted]
    useful = wanted if pins.context else min(wanted, USEFUL_CONTEXT)

    def priced(layout: Layout, context: int) -> Plan:
        tuning = records.tuning(profile, on_gpu=layout.gpu_layers > 0)
        threads = pins.threads or (tuning.threads if tuning else profile.threads)
        sized = replace(layout, context=context)
        return Plan(shape, profile, sized, threads, *estimate(shape, sized, profile), pins, records)

    def longest(layout: Layout) -> Plan:
        if not (shortest := priced(layout, contexts[0])).fits:
            return shortest
        too_long = bisect_left(contexts, True, key=lambda context: not priced(layout, context).fits)
        return priced(layout, contexts[too_long - 1])

    def merit(plan: Plan) -> tuple[int, ...]:
        layout = plan.layout
        # A small micro-batch slows prefill for a tenth more context; a large one is used only where it is free.
        fast_enough = min(layout.ubatch, _usual_ubatch(layout.gpu_layers))
        needs = -plan.shortfall_bytes, min(layout.context, useful), layout.gpu_layers, fast_enough
        return *needs, layout.context, layout.kv_type == "f16", layout.ubatch

    most = shape.offloadable_layers if profile.gpu else 0
    offloads = range(most, -1, -1) if pins.gpu_layers is None else [min(pins.gpu_layers, most)]
    by_offload = [list(_layouts(shape, profile, pins, gpu_layers, records)) for gpu_layers in offloads]
    # Once one offload has room for a useful context, those with fewer layers cannot be better.
    roomy = next((layouts for layouts in by_offload if any(priced(one, useful).fits for one in layouts)), None)
    return max(map(longest, roomy or chain(*by_offload)), key=merit)


def replan(plan: Plan, *, gpu_bytes: int = 0, host_bytes: int = 0) -> Plan:
    """The best plan for the same device that takes at least this much less, and has no more context."""
    profile = plan.profile
    spare_gpu = max(0, profile.gpu.memory_bytes - plan.device.total) if profile.gpu and gpu_bytes else 0
    spare_host = max(0, profile.host_bytes - plan.ram_bytes) if host_bytes else 0
    tighter = profile.less(gpu_bytes=spare_gpu + gpu_bytes, host_bytes=spare_host + host_bytes)
    no_longer = replace(plan.shape, evaluated_context=plan.layout.context)
    return replace(plan_shape(no_longer, tighter, plan.pins, plan.records), shape=plan.shape)


def after_failure(plan: Plan, *, of_ram: bool) -> Plan:
    """What to try when a load has run out of RAM, or else of the GPU's memory. It may not fit."""
    gpu = plan.profile.gpu
    if plan.layout.gpu_layers and gpu and not (of_ram or gpu.unified):
        return replan(plan, gpu_bytes=round(_SHRINK * plan.device.total))
    # The last attempt is the smallest plan there is.
    spare = plan.ram_bytes - replan(plan, host_bytes=plan.ram_bytes).ram_bytes
    return replan(plan, host_bytes=max(1, min(spare, round(_SHRINK * plan.ram_bytes))))


def _usual_ubatch(gpu_layers: int) -> int:
    return GPU_UBATCH if gpu_layers else SMALL_UBATCH


def _layouts(shape: ModelShape, profile: Profile, pins: Pins, gpu_layers: int, records: Records) -> Iterator[Layout]:
    """Every allowed layout with this offload, its context still to be chosen."""
    tuning = records.tuning(profile, on_gpu=gpu_layers > 0)
    usual = _usual_ubatch(gpu_layers)
    best = tuning.ubatch if tuning else usual
    ubatches = {min(size, best) for size in (best, usual, SMALL_UBATCH)}
    can_quantize = pins.flash_attention and shape.head_size % _QUANTIZED_BLOCK == 0
    # Only Metal computes from the mapped file itself. Elsewhere the mapping would stay in RAM beside a copy.
    in_place = profile.gpu and profile.gpu.backend == "metal" and gpu_layers == shape.offloadable_layers
    load_mode = pins.load_mode or ("mmap" if in_place else "read")
    for ubatch in [pins.ubatch] if pins.ubatch else ubatches:
        for kv_type in [pins.kv_type] if pins.kv_type else ["f16", "q8_0"] if can_quantize else ["f16"]:
            yield Layout(0, gpu_layers, kv_type, ubatch, pins.flash_attention, load_mode)


def _check_pins(shape: ModelShape, profile: Profile, pins: Pins) -> None:
    if pins.context and pins.context > shape.trained_context:
        raise RefusedError(
            f"This model was trained on at most {shape.trained_context:,} tokens, so a context of "
            f"{pins.context:,} would not work. Give a smaller --ctx."
        )
    if pins.gpu_layers and profile.gpu is None:
        raise RefusedError(
            " ".join((f"There is no usable GPU on {profile.name}. Leave out --gpu-layers.", *profile.warnings))
        )
    keys, values = cache_types(pins.kv_type or "f16")
    if values != "f16" and not pins.flash_attention:
        raise RefusedError(
            f"llama.cpp cannot keep values as {values} without flash attention. "
            "Leave out --no-flash-attn, or use --kv-type f16."
        )
    if (keys, values) != ("f16", "f16") and shape.head_size % _QUANTIZED_BLOCK:
        raise RefusedError(
            f"A {pins.kv_type} cache needs a head size divisible by {_QUANTIZED_BLOCK}, and this model's is "
            f"{shape.head_size}. Use --kv-type f16."
        )
