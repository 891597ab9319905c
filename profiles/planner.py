"""Choose how to load a model: full offload first, then context, then an f16 cache over q8_0."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from edgekit.model.shape import ModelShape
from edgekit.profiles.layout import QUANTIZED_BLOCK, Layout, Overrides, cache_types, can_quantize_cache
from edgekit.profiles.measurements import NO_RECORDS, Records
from edgekit.profiles.memory import estimate
from edgekit.profiles.plan import Plan
from edgekit.profiles.profile import Profile
from edgekit.system.errors import RefusedError

USEFUL_CONTEXT = 16_384  # layers leave the GPU to make room for this much
MIN_AGENT_CONTEXT = 4_096  # the tool descriptions, one file and a reply
GPU_UBATCH = 512
SMALL_UBATCH = 128  # on a CPU larger ones gain little, and make cancelling slower
CONTEXT_STEP = 1_024
_ENGINE_CONTEXT_PADDING = 256
_SHRINK = 0.2  # of what a plan took, after it failed to load


def plan_shape(shape: ModelShape, profile: Profile, overrides: Overrides, records: Records = NO_RECORDS) -> Plan:
    """The best plan that fits; failing that, the one that comes closest, with `fits` false."""
    _check_overrides(shape, profile, overrides)
    wanted = overrides.context or shape.longest_context
    wanted += -wanted % _ENGINE_CONTEXT_PADDING
    contexts = [wanted] if overrides.context else [*range(MIN_AGENT_CONTEXT, wanted, CONTEXT_STEP), wanted]
    useful = wanted if overrides.context else min(wanted, USEFUL_CONTEXT)

    def with_context(layout: Layout, context: int) -> Plan:
        tuning = records.tuning(profile, on_gpu=layout.gpu_layers > 0)
        threads = overrides.threads or (tuning.threads if tuning else profile.threads)
        sized = replace(layout, context=context)
        return Plan(shape, profile, sized, threads, *estimate(shape, sized, profile), overrides, records)

    def longest(layout: Layout) -> Plan:
        if not (shortest := with_context(layout, contexts[0])).fits:
            return shortest
        too_long = bisect_left(contexts, True, key=lambda context: not with_context(layout, context).fits)
        return with_context(layout, contexts[too_long - 1])

    def rank(plan: Plan) -> tuple[int, ...]:
        layout = plan.layout
        # A small micro-batch slows prefill for a tenth more context; a large one is used only where it is free.
        fast_enough = min(layout.ubatch, _default_ubatch(layout.gpu_layers))
        needs = -plan.shortfall_bytes, min(layout.context, useful), layout.gpu_layers, fast_enough
        # On a CPU, a quantized cache misses ggml's tiled attention, and prefill takes up to three times as long.
        is_f16 = layout.kv_type == "f16"
        return *needs, is_f16 and not layout.gpu_layers, layout.context, is_f16, layout.ubatch

    max_layers = shape.offloadable_layers if profile.gpu else 0
    offloads = range(max_layers, -1, -1) if overrides.gpu_layers is None else [min(overrides.gpu_layers, max_layers)]
    by_offload = [list(_layouts(shape, profile, overrides, gpu_layers, records)) for gpu_layers in offloads]
    # Once one offload has room for a useful context, those with fewer layers cannot be better.
    for layouts in by_offload:
        if any(with_context(layout, useful).fits for layout in layouts):
            return max(map(longest, layouts), key=rank)
    return max(map(longest, chain(*by_offload)), key=rank)


def replan(plan: Plan, *, gpu_bytes: int = 0, host_bytes: int = 0) -> Plan:
    """The best plan for the same device that takes at least this much less, and has no more context."""
    profile = plan.profile
    spare_gpu = max(0, profile.gpu.memory_bytes - plan.device.total) if profile.gpu and gpu_bytes else 0
    spare_host = max(0, profile.host_bytes - plan.ram_bytes) if host_bytes else 0
    tighter = profile.less(gpu_bytes=spare_gpu + gpu_bytes, host_bytes=spare_host + host_bytes)
    capped = replace(plan.shape, evaluated_context=plan.layout.context)
    return replace(plan_shape(capped, tighter, plan.overrides, plan.records), shape=plan.shape)


def for_most_context(shape: ModelShape, profile: Profile, overrides: Overrides) -> Overrides:
    """Overrides whose plan has the longest context that `--ctx` can get. Unasked, a CPU keeps a faster cache."""
    if not (profile.gpu or overrides.kv_type) and can_quantize_cache(shape.head_size, overrides):
        return replace(overrides, context=None, kv_type="q8_0")
    return replace(overrides, context=None)


def after_failure(plan: Plan, *, of_ram: bool) -> Plan:
    """What to try when a load has run out of RAM, or else of the GPU's memory. It may not fit."""
    gpu = plan.profile.gpu
    if plan.layout.gpu_layers and gpu and not (of_ram or gpu.unified):
        buffers = plan.device.total - plan.device.overhead  # a fifth of the driver's share may be all of a small model
        return replan(plan, gpu_bytes=max(1, round(_SHRINK * buffers)))
    # The last attempt is the smallest plan there is.
    spare = plan.ram_bytes - replan(plan, host_bytes=plan.ram_bytes).ram_bytes
    return replan(plan, host_bytes=max(1, min(spare, round(_SHRINK * plan.ram_bytes))))


def _default_ubatch(gpu_layers: int) -> int:
    return GPU_UBATCH if gpu_layers else SMALL_UBATCH


def _layouts(
    shape: ModelShape, profile: Profile, overrides: Overrides, gpu_layers: int, records: Records
) -> Iterator[Layout]:
    """Every allowed layout with this offload, its context still to be chosen."""
    tuning = records.tuning(profile, on_gpu=gpu_layers > 0)
    default = _default_ubatch(gpu_layers)
    best = tuning.ubatch if tuning else default
    ubatches = {min(size, best) for size in (best, default, SMALL_UBATCH)}
    # Only Metal computes from the mapped file itself. Elsewhere the mapping would stay in RAM beside a copy.
    in_place = profile.gpu and profile.gpu.backend == "metal" and gpu_layers == shape.offloadable_layers
    load_mode = overrides.load_mode or ("mmap" if in_place else "read")
    kv_types = ["f16", "q8_0"] if can_quantize_cache(shape.head_size, overrides) else ["f16"]
    for ubatch in [overrides.ubatch] if overrides.ubatch else ubatches:
        for kv_type in [overrides.kv_type] if overrides.kv_type else kv_types:
            yield Layout(0, gpu_layers, kv_type, ubatch, overrides.flash_attention, load_mode)


def _check_overrides(shape: ModelShape, profile: Profile, overrides: Overrides) -> None:
    if overrides.context and overrides.context > shape.trained_context:
        raise RefusedError(
            f"This model was trained on at most {shape.trained_context:,} tokens, so a context of "
            f"{overrides.context:,} would not work. Give a smaller --ctx."
        )
    if overrides.gpu_layers and profile.gpu is None:
        raise RefusedError(
            " ".join((f"There is no usable GPU on {profile.name}. Leave out --gpu-layers.", *profile.warnings))
        )
    keys, values = cache_types(overrides.kv_type or "f16")
    if values != "f16" and not overrides.flash_attention:
        raise RefusedError(
            f"llama.cpp cannot keep values as {values} without flash attention. "
            "Leave out --no-flash-attn, or use --kv-type f16."
        )
    if (keys, values) != ("f16", "f16") and shape.head_size % QUANTIZED_BLOCK:
        raise RefusedError(
            f"A {overrides.kv_type} cache needs a head size divisible by {QUANTIZED_BLOCK}, and this model's is "
            f"{shape.head_size}. Use --kv-type f16."
        )
