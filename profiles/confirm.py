"""Check a plan against what the engine would allocate, and shrink it if need be."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

from edgekit.model.header import Header
from edgekit.model.shape import ModelShape
from edgekit.profiles import measurements
from edgekit.profiles.layout import Overrides
from edgekit.profiles.mtp import with_mtp
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import USEFUL_CONTEXT, after_failure, plan_shape, replan
from edgekit.profiles.profile import Profile
from edgekit.system.errors import OutOfMemoryError

_MAX_CORRECTIONS = 8


class EngineProbe(Protocol):
    """What the planner asks the engine. `engine.memory_probe` answers."""

    @property
    def machine(self) -> Profile: ...

    def shape(self, header: Header) -> ModelShape:
        """The model's shape. The engine sizes the cache of an architecture that the planner does not model."""

    def measure(self, path: Path, plan: Plan) -> Plan:
        """The same plan, with the engine's buffer sizes in place of the estimates."""


def confirm(probe: EngineProbe, path: Path, plan: Plan) -> Plan:
    """The plan with the engine's own figures; a smaller one if they show that it would not fit."""
    first = plan
    for _ in range(_MAX_CORRECTIONS):
        plan, measured = _measure_or_shrink(probe, path, plan)
        if measured.fits or not plan.fits:
            break
        over_ram = max(0, measured.ram_bytes - plan.profile.host_bytes)
        smaller = replan(plan, gpu_bytes=measured.gpu_shortfall, host_bytes=over_ram)
        plan = replace(smaller, profile=first.profile) if smaller.fits else measured
    if measured.layout == first.layout:
        return measured
    note = f"The engine needs more than was estimated for the first plan ({first.summary}), so this one is smaller."
    return replace(measured, notes=(*first.notes, note))


def _measure_or_shrink(probe: EngineProbe, path: Path, plan: Plan) -> tuple[Plan, Plan]:
    """A plan that the engine can size, and the same as measured. Some GPUs limit the size of a single tensor."""
    while True:
        try:
            return plan, probe.measure(path, plan)
        except OutOfMemoryError as error:
            if not (smaller := after_failure(plan, of_ram=error.of_ram)).fits:
                raise
            plan = replace(smaller, profile=plan.profile)


def plan_here(probe: EngineProbe, header: Header, overrides: Overrides, reserve: int = 0, *, mtp: bool = False) -> Plan:
    """A confirmed plan for this machine as it is now."""
    shape = with_mtp(probe.shape(header)) if mtp else probe.shape(header)
    plan = plan_shape(shape, probe.machine.with_reserve(reserve), overrides, measurements.saved())
    return confirm(probe, header.path, plan)


def plan_pair(
    probe: EngineProbe,
    header: Header,
    overrides: Overrides,
    reserve: int,
    second: Header,
    second_context: int,
    *,
    mtp: bool = False,
) -> tuple[Plan, Plan]:
    """Plans for two models loaded at once. The first gives up context for the second, down to USEFUL_CONTEXT."""
    machine, records = probe.machine.with_reserve(reserve), measurements.saved()
    shape = with_mtp(probe.shape(header)) if mtp else probe.shape(header)

    def left_by(other: Plan) -> Profile:
        return machine.less(gpu_bytes=other.device.total, host_bytes=other.ram_bytes)

    shortened = replace(shape, evaluated_context=min(shape.longest_context, USEFUL_CONTEXT))
    rest = left_by(plan_shape(shortened, machine, overrides, records))
    second_shape = probe.shape(second)
    second_overrides = Overrides(min(second_context, second_shape.trained_context), threads=overrides.threads)
    second_plan = confirm(probe, second.path, plan_shape(second_shape, rest, second_overrides, records))
    plan = plan_shape(shape, left_by(second_plan) if second_plan.fits else machine, overrides, records)
    return confirm(probe, header.path, plan), second_plan
