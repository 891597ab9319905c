"""Find the largest file that leaves a device room for a context: the byte budget of `quantize --for`."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

from edgekit.model.header import Header
from edgekit.model.shape import ModelShape, read_shape
from edgekit.profiles.confirm import EngineProbe, confirm
from edgekit.profiles.layout import Overrides
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import GPU_UBATCH, MIN_AGENT_CONTEXT, for_most_context, plan_shape
from edgekit.profiles.profile import Profile

LOW_BITS = 3.0  # bits per weight; below this a 4B model is much worse at code
_COMPARED_CONTEXTS = (8192, 16_384, 32_768, 65_536, 131_072)
_SIZE_STEPS = 256


@dataclass(frozen=True)
class TradeOff:
    """The largest file that fits beside one context length."""

    context: int
    file_bytes: int
    bits: float
    decode_tps: tuple[float, float]


@dataclass(frozen=True)
class DeviceBudget:
    """Searches the byte budgets of one model for those whose files fit one device."""

    profile: Profile
    probe: EngineProbe
    base_shape: ModelShape  # from the probe, so that its KV cache is right for any architecture
    file_within: Callable[[int], Header]  # the file that a budget of bytes would give
    smallest: int
    largest: int

    def largest_budget(self, context: int) -> int | None:
        """The largest budget whose file fits."""
        step = (self.largest - self.smallest) / _SIZE_STEPS
        budgets = [self.smallest + round(index * step) for index in range(_SIZE_STEPS + 1)]
        count = bisect_left(budgets, True, key=lambda size: not self._fits(size, context))
        return budgets[count - 1] if count else None

    def longest_context(self, size: int) -> int | None:
        plan = self._plan(self.file_within(size), for_most_context(self.base_shape, self.profile, Overrides()))
        return plan.layout.context if plan.fits else None

    def default_context(self, size: int) -> int:
        """What a run without `--ctx` gets."""
        return self._plan(self.file_within(size), Overrides()).layout.context

    def trade_offs(self, wanted: int) -> list[TradeOff]:
        """The largest file for the wanted context, and for some common ones to compare it with."""
        rows = []
        for context in sorted({wanted, MIN_AGENT_CONTEXT, *_COMPARED_CONTEXTS}):
            budget = self.largest_budget(context) if context <= self.base_shape.trained_context else None
            if budget:
                file = self.file_within(budget)
                bits = 8 * file.file_bytes / file.parameters
                rows.append(TradeOff(context, file.file_bytes, bits, self._plan(file, Overrides(context)).decode_tps))

        def is_dominated(row: TradeOff) -> bool:
            return any(other.context > row.context and other.file_bytes >= row.file_bytes for other in rows)

        return [row for row in rows if row.context == wanted or not is_dominated(row)]

    def _fits(self, size: int, context: int) -> bool:
        return self._plan(self.file_within(size), Overrides(context)).fits

    def _plan(self, file: Header, overrides: Overrides) -> Plan:
        """Plan with every layer on the GPU. As in `edgekit plan`, the engine checks an unmodelled architecture."""
        shape = self._shape(file)
        if self.profile.gpu:
            overrides = replace(overrides, gpu_layers=shape.offloadable_layers, ubatch=GPU_UBATCH)
        plan = plan_shape(shape, self.profile, overrides)
        if plan.fits and not shape.is_modelled:
            # The file does not exist yet: its path is the base model's, which needs the same buffers.
            return confirm(self.probe, file.path, plan)
        return plan

    def _shape(self, file: Header) -> ModelShape:
        """The file's weights with the base model's cache, which quantizing does not change."""
        shape = read_shape(file)
        pairs = zip(self.base_shape.layers, shape.layers, strict=True)
        return replace(shape, layers=tuple(replace(base, weight_bytes=own.weight_bytes) for base, own in pairs))
