"""Fit a model to a device."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from edgekit.engine.memory_probe import MemoryProbe
from edgekit.model.catalog import Sampling
from edgekit.model.resolved import NotDownloaded, ResolvedModel
from edgekit.profiles import advice, emit, growth, measurements
from edgekit.profiles.confirm import confirm
from edgekit.profiles.layout import Overrides
from edgekit.profiles.model_file import ModelFile, choose_file
from edgekit.profiles.mtp import with_mtp
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import MIN_AGENT_CONTEXT as MIN_AGENT_CONTEXT
from edgekit.profiles.planner import plan_shape
from edgekit.profiles.profile import THIS_MACHINE, Profile
from edgekit.system.errors import EdgekitError, RefusedError


@dataclass(frozen=True)
class PlannedModel:
    file: ModelFile
    plan: Plan

    @cached_property
    def runners_up(self) -> list[Plan]:
        return advice.runners_up(self.plan)

    @cached_property
    def steps(self) -> list[dict[str, Any]]:
        """What a conversation moves through as it grows, fastest first."""
        return growth.as_json(growth.steps(self.plan)) if self.plan.fits else []

    @cached_property
    def would_fit(self) -> list[str]:
        """What to change, if the plan does not fit."""
        return [] if self.plan.fits else list(advice.what_would_fit(self.plan))

    @cached_property
    def recommended_type(self) -> str | None:
        entry = self.file.entry
        return advice.recommended_type(entry, self.plan.profile, self.plan.overrides) if entry else None

    def as_json(self) -> dict[str, Any]:
        return self.plan.as_json() | {
            "model": self.file.name,
            "file_type": self.file.file_type,
            "downloaded": self.file.path is not None,
            "recommended_type": self.recommended_type,
            "runners_up": [other.as_json() for other in self.runners_up],
            "steps": self.steps,
            "would_fit": self.would_fit,
        }

    def for_program(self, program: str) -> str:
        """The plan as a llama-server command or an Ollama Modelfile."""
        if not self.plan.fits:
            raise EdgekitError(" ".join((*self.plan.reasons, *self.would_fit)))
        if self.plan.shape.mtp_block:
            raise RefusedError("A plan with --mtp cannot be exported. Leave out --mtp.")
        entry, path = self.file.entry, self.file.path
        name = f"./{entry.file_name(self.file.file_type)}" if entry and not path else str(path and path.absolute())
        return emit.emit(program, self.plan, name, entry.habits.sampling if entry else Sampling())


def plan(
    model: ResolvedModel,
    device: Profile,
    overrides: Overrides,
    *,
    check: bool = False,
    mtp: bool = False,
) -> PlannedModel:
    """The engine confirms the sizes with `check`, for this machine's GPU, or if the planner lacks the architecture."""
    if check and isinstance(model, NotDownloaded):
        name = f"{model.entry.name}:{model.file_type}" if model.file_type else model.entry.name
        raise RefusedError(f"--check needs the file. While online, run `edgekit pull {name}`.")
    with MemoryProbe() as probe:
        file = choose_file(model, device, overrides, probe)
        chosen = plan_shape(with_mtp(file.shape) if mtp else file.shape, device, overrides, measurements.saved())
        on_own_gpu = device.name == THIS_MACHINE and chosen.layout.gpu_layers
        if file.path and (check or on_own_gpu or not file.shape.is_modelled):
            chosen = confirm(probe, file.path, chosen)
    return PlannedModel(file, chosen)


def steps(chosen: Plan) -> list[Plan]:
    """The plans that a conversation would move through."""
    return growth.steps(chosen)


def replan(earlier: Plan, overrides: Overrides) -> Plan:
    """The same model on the same device, with other overrides."""
    return plan_shape(earlier.shape, earlier.profile, overrides, earlier.records)
