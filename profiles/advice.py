"""Advice on a plan: its alternatives, what would make it fit, and which file to download."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from edgekit.model.catalog import Entry
from edgekit.model.estimated_shape import published_shape
from edgekit.profiles import growth
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import generic_profiles
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import SMALL_UBATCH, USEFUL_CONTEXT, for_most_context, plan_shape
from edgekit.profiles.profile import THIS_MACHINE, Profile
from edgekit.system.display import MIB, file_size, memory_size

WORKING_CONTEXT = 32_768  # what a file is chosen or made to leave room for
_MAX_RECOMMENDED_TYPE = "Q4_K_M"  # larger ones decode slower for little gain


def runners_up(plan: Plan) -> list[Plan]:
    """Other plans within the user's overrides, each better than the chosen one in some way."""
    if not plan.fits:
        return []
    overrides, layout, longest = plan.overrides, plan.layout, plan.shape.longest_context
    changes = []
    if not overrides.kv_type and layout.kv_type != "f16":
        changes.append(replace(overrides, kv_type="f16", gpu_layers=layout.gpu_layers))
    if not overrides.context and layout.context < longest:
        if not overrides.ubatch and layout.ubatch > SMALL_UBATCH:
            changes.append(replace(overrides, ubatch=SMALL_UBATCH, gpu_layers=layout.gpu_layers))
        if growth.steps(plan) == [plan]:
            changes.append(replace(overrides, context=min(longest, 2 * layout.context)))
    if overrides.gpu_layers is None and plan.profile.gpu and not plan.fully_offloaded:
        changes.append(replace(overrides, gpu_layers=plan.shape.offloadable_layers))

    def is_worth_listing(other: Plan) -> bool:
        theirs = other.layout
        gains = theirs.context > layout.context or theirs.gpu_layers > layout.gpu_layers
        return other.fits and (gains or (theirs.kv_type == "f16" and layout.kv_type != "f16"))

    others = (plan_shape(plan.shape, plan.profile, change, plan.records) for change in changes)
    return list({other.layout: other for other in others if is_worth_listing(other)}.values())


def what_would_fit(plan: Plan) -> Iterator[str]:
    """Suggestions for a plan that does not fit."""
    shape, profile, overrides = plan.shape, plan.profile, plan.overrides
    if overrides.context and (shorter := plan_shape(shape, profile, for_most_context(shape, profile, overrides))).fits:
        yield f"It fits with --ctx {shorter.layout.context}."
    elif (free := plan_shape(shape, profile, Overrides())).fits:
        yield f"Without the values that you set, it fits: {free.summary}."
    if (size := shape.weight_bytes - plan.shortfall_bytes) > shape.parameters * 2 / 8:  # no type has fewer bits
        yield f"A file of about {file_size(size)} would fit: `edgekit quantize --size` makes one."
    yield f"Freeing {memory_size(plan.shortfall_bytes)} would make it fit."
    if profile.name == THIS_MACHINE:
        key, size = ("GPU", plan.device.total) if plan.gpu_shortfall else ("RAM", plan.ram_bytes)
        yield f"If more is usable than edgekit found, say so: EDGEKIT_MEMORY_{key}={ceil(size / MIB)}MiB."
    if larger := [name for name, other in generic_profiles().items() if name != profile.name and _fits_on(plan, other)]:
        yield f"It fits on {', '.join(larger)}."


def recommended_type(entry: Entry, profile: Profile, overrides: Overrides = Overrides()) -> str:  # noqa: B008 (frozen)
    """The best file that runs at full speed with room to work in; failing that, the smallest."""
    limit = entry.files.get(_MAX_RECOMMENDED_TYPE, float("inf"))
    shapes = {name: published_shape(entry, name) for name, size in reversed(list(entry.files.items())) if size <= limit}
    for context in [overrides.context] if overrides.context else [WORKING_CONTEXT, USEFUL_CONTEXT]:
        for name, shape in shapes.items():
            wanted = replace(overrides, context=overrides.context or min(context, shape.longest_context))
            if profile.gpu and overrides.gpu_layers is None:
                wanted = replace(wanted, gpu_layers=shape.offloadable_layers)
            if plan_shape(shape, profile, wanted).fits:
                return name
    return next(iter(entry.files))


def _fits_on(plan: Plan, other: Profile) -> bool:
    return bool(other.gpu or not plan.overrides.gpu_layers) and plan_shape(plan.shape, other, plan.overrides).fits
