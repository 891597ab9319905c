"""Choose how to load a model: full offload first, then context, then an f16 cache over q8_0."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from edgekit.display import memory_size
from edgekit.errors import RefusedError
from edgekit.model import catalog
from edgekit.model.header import Header
from edgekit.model.shape import ModelShape, read_shape
from edgekit.profiles.memory import Layout, Memory, estimate
from edgekit.profiles.profile import Profile
from edgekit.profiles.speed import decode_range

USEFUL_CONTEXT = 16_384  # worth giving up offload for
SMALLEST_CONTEXT = 4_096  # the tool descriptions, one file and a reply
_CONTEXT_STEP = 1_024
_ENGINE_CONTEXT_PADDING = 256
_GPU_UBATCHES = (512, 128)
_CPU_UBATCHES = (128,)  # larger ones gain little on a CPU, and a cancel waits for the one in flight
_Q8_BLOCK = 32


@dataclass(frozen=True)
class Pins:
    """Values that the user fixed; the planner chooses the rest."""

    context: int | None = None
    gpu_layers: int | None = None
    kv_type: str | None = None
    ubatch: int | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Plan:
    shape: ModelShape
    profile: Profile
    layout: Layout
    threads: int
    device: Memory
    host: Memory
    reasons: tuple[str, ...] = ()

    @property
    def ram_bytes(self) -> int:
        unified = self.profile.gpu is not None and self.profile.gpu.unified
        return self.host.total + (self.device.total if unified else 0)

    @property
    def shortfall_bytes(self) -> int:
        on_device = self.device.total - self.profile.gpu.memory_bytes if self.profile.gpu else 0
        return max(0, on_device, self.ram_bytes - self.profile.host_bytes)

    @property
    def fits(self) -> bool:
        return self.shortfall_bytes == 0

    @property
    def fully_offloaded(self) -> bool:
        return self.layout.gpu_layers == self.shape.offloadable_layers

    @property
    def load_mode(self) -> str:
        """Mapped weights that the CPU repacks stay resident twice, so map them only when none are left to it."""
        return "mmap" if self.fully_offloaded else "read"

    @property
    def decode_tps(self) -> tuple[float, float]:
        return decode_range(self.shape, self.layout.gpu_layers, self.profile)

    @property
    def summary(self) -> str:
        layout = self.layout
        place = f"{layout.gpu_layers}/{self.shape.offloadable_layers} layers on the GPU" if layout.gpu_layers else "CPU"
        return f"{place}, {layout.context:,} tokens of context, {layout.kv_type} cache"

    def as_json(self) -> dict[str, Any]:
        return {
            "profile": self.profile.name,
            "fits": self.fits,
            **asdict(self.layout),
            "threads": self.threads,
            "load_mode": self.load_mode,
            "budget_bytes": self.profile.budget_bytes,
            "host_budget_bytes": self.profile.host_bytes,
            "device": asdict(self.device) | {"total": self.device.total},
            "host": asdict(self.host) | {"total": self.host.total},
            "decode_tps": list(self.decode_tps),
            "reasons": list(self.reasons),
            "warnings": list(self.profile.warnings),
        }


def plan_model(header: Header, profile: Profile, pins: Pins) -> Plan:
    return plan_shape(read_shape(header), profile, pins, catalog.context_limit(header))


def plan_shape(shape: ModelShape, profile: Profile, pins: Pins, evaluated_context: int | None = None) -> Plan:
    """The best plan that fits; failing that, the one that comes closest, with `fits` false."""
    _check_pins(shape, profile, pins)
    wanted = pins.context or min(shape.trained_context, evaluated_context or shape.trained_context)
    wanted += -wanted % _ENGINE_CONTEXT_PADDING
    contexts = [wanted] if pins.context else [*range(SMALLEST_CONTEXT, wanted, _CONTEXT_STEP), wanted]

    def priced(layout: Layout) -> Plan:
        return Plan(shape, profile, layout, pins.threads or profile.threads, *estimate(shape, layout, profile.gpu))

    def longest(layout: Layout) -> Plan:
        fitting = bisect_left(contexts, True, key=lambda context: not priced(replace(layout, context=context)).fits)
        return priced(replace(layout, context=contexts[max(fitting - 1, 0)]))

    def merit(plan: Plan) -> tuple[int, ...]:
        layout = plan.layout
        useful = min(layout.context, USEFUL_CONTEXT)
        return -plan.shortfall_bytes, useful, layout.gpu_layers, layout.ubatch, layout.context, layout.kv_type == "f16"

    best = max(map(longest, _layouts(shape, profile, pins)), key=merit)
    return replace(best, reasons=tuple(_reasons(best, pins, wanted)))


def _layouts(shape: ModelShape, profile: Profile, pins: Pins) -> Iterator[Layout]:
    """Every allowed layout, with its context still to be chosen."""
    most = shape.offloadable_layers if profile.gpu else 0
    kv_types = ["f16"] if shape.head_size % _Q8_BLOCK else ["f16", "q8_0"]
    for gpu_layers in range(most + 1) if pins.gpu_layers is None else [min(pins.gpu_layers, most)]:
        for ubatch in [pins.ubatch] if pins.ubatch else _GPU_UBATCHES if gpu_layers else _CPU_UBATCHES:
            for kv_type in [pins.kv_type] if pins.kv_type else kv_types:
                yield Layout(0, gpu_layers, kv_type, ubatch)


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
    if pins.kv_type == "q8_0" and shape.head_size % _Q8_BLOCK:
        raise RefusedError(
            f"A q8_0 cache needs a head size divisible by {_Q8_BLOCK}, and this model's is {shape.head_size}. "
            "Use --kv-type f16."
        )


def _reasons(plan: Plan, pins: Pins, wanted_context: int) -> Iterator[str]:
    layout = plan.layout
    if not plan.fits:
        remedy = "Use a smaller file" if pins == Pins() else "Lower or leave out the values you set, use a smaller file"
        yield (
            f"The model does not fit: with {layout.context:,} tokens of context it needs "
            f"{memory_size(plan.shortfall_bytes)} more than is free. {remedy}, or close other programs."
        )
        return
    if plan.fully_offloaded:
        yield "Every layer fits on the GPU."
    elif plan.profile.gpu and pins.gpu_layers is None:
        yield "Some layers stay on the CPU to leave room for the context; a smaller file would decode faster."
    if not pins.context:
        limited = layout.context < wanted_context
        yield f"The context is the longest {'that fits' if limited else 'that this model is known to handle'}."
    if layout.kv_type != "f16" and not pins.kv_type:
        yield "An f16 cache of this length would not fit; q8_0 takes about half the memory."
