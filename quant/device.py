"""The largest file that leaves a device room for a context."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

from edgekit.model.header import Header
from edgekit.model.shape import read_shape
from edgekit.profiles.layout import Pins
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import SMALLEST_CONTEXT, plan_shape
from edgekit.profiles.profile import Profile

LOW_BITS = 3.0  # a weight; below this a 4B model is much worse at code
_COMPARED_CONTEXTS = (8192, 16_384, 32_768, 65_536, 131_072)
_SIZE_STEPS = 256


@dataclass(frozen=True)
class TradeOff:
    context: int
    file_bytes: int
    bits: float
    decode_tps: tuple[float, float]


@dataclass(frozen=True)
class Fitter:
    profile: Profile
    file_within: Callable[[int], Header]  # the file that a budget of bytes would give
    smallest: int
    largest: int

    def best(self, context: int) -> int | None:
        """The largest budget whose file fits."""
        step = (self.largest - self.smallest) / _SIZE_STEPS
        budgets = [self.smallest + round(index * step) for index in range(_SIZE_STEPS + 1)]
        count = bisect_left(budgets, True, key=lambda size: not self._plan(self.file_within(size), context).fits)
        return budgets[count - 1] if count else None

    def longest_context(self, size: int) -> int | None:
        file = self.file_within(size)
        plan = self._plan(file, None)
        return plan.layout.context if plan.fits else None

    def trade_offs(self, wanted: int) -> list[TradeOff]:
        trained = read_shape(self.file_within(self.smallest)).trained_context
        rows = []
        for context in sorted({wanted, SMALLEST_CONTEXT, *_COMPARED_CONTEXTS}):
            if context <= trained and (budget := self.best(context)):
                file = self.file_within(budget)
                bits = 8 * file.file_bytes / file.parameters
                rows.append(TradeOff(context, file.file_bytes, bits, self._plan(file, context).decode_tps))
        # Of the contexts that allow the same file, only the longest is of interest.
        return [
            a
            for a in rows
            if a.context == wanted or all(b.file_bytes < a.file_bytes for b in rows if b.context > a.context)
        ]

    def _plan(self, file: Header, context: int | None) -> Plan:
        """At full speed: every layer on the GPU, and its usual micro-batch."""
        shape, pins = read_shape(file), Pins(context)
        if self.profile.gpu:
            pins = replace(pins, gpu_layers=shape.offloadable_layers, ubatch=512)
        return plan_shape(shape, self.profile, pins)
