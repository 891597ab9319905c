"""Around the chosen plan: its runners-up, what would fit where it does not, and which file to download."""

from collections.abc import Iterator
from dataclasses import replace

from edgekit.display import file_size, memory_size
from edgekit.model.catalog import Entry
from edgekit.model.published import published_shape
from edgekit.profiles.layout import Pins
from edgekit.profiles.library import generic_profiles
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import SMALL_UBATCH, USEFUL_CONTEXT, plan_shape
from edgekit.profiles.profile import Profile

WORKING_CONTEXT = 32_768
_LARGEST_RECOMMENDED_TYPE = "Q4_K_M"  # larger ones decode slower for little gain


def runners_up(plan: Plan) -> list[Plan]:
    """Other plans within the user's pins, each better than the chosen one in some way."""
    pins, layout, longest = plan.pins, plan.layout, plan.shape.longest_context
    changes = []
    if not pins.kv_type and layout.kv_type != "f16":
        changes.append(replace(pins, kv_type="f16", gpu_layers=layout.gpu_layers))
    if not pins.context and layout.context < longest:
        if not pins.ubatch and layout.ubatch > SMALL_UBATCH:
            changes.append(replace(pins, ubatch=SMALL_UBATCH, gpu_layers=layout.gpu_layers))
        changes.append(replace(pins, context=min(longest, 2 * layout.context)))
    if pins.gpu_layers is None and plan.profile.gpu and not plan.fully_offloaded:
        changes.append(replace(pins, gpu_layers=plan.shape.offloadable_layers))

    def is_better_somehow(other: Plan) -> bool:
        theirs = other.layout
        gains = theirs.context > layout.context or theirs.gpu_layers > layout.gpu_layers
        return other.fits and (gains or (theirs.kv_type == "f16" and layout.kv_type != "f16"))

    others = (plan_shape(plan.shape, plan.profile, change, plan.records) for change in changes)
    return list({other.layout: other for other in others if is_better_somehow(other)}.values()) if plan.fits else []


def what_would_fit(plan: Plan) -> Iterator[str]:
    shape, profile, pins = plan.shape, plan.profile, plan.pins
    if pins.context and (shorter := plan_shape(shape, profile, replace(pins, context=None))).fits:
        yield f"It fits with --ctx {shorter.layout.context}."
    elif (free := plan_shape(shape, profile, Pins())).fits:
        yield f"Without the values that you set, it fits: {free.summary}."
    if (size := shape.weight_bytes - plan.shortfall_bytes) > shape.parameters * 2 / 8:  # no type has fewer bits
        yield f"A file of about {file_size(size)} would fit: `edgekit quantize --size` makes one."
    yield f"Freeing {memory_size(plan.shortfall_bytes)} would make it fit."
    if larger := [name for name, other in generic_profiles().items() if name != profile.name and _fits_on(plan, other)]:
        yield f"It fits on {', '.join(larger)}."


def recommended_type(entry: Entry, profile: Profile, pins: Pins = Pins()) -> str:  # noqa: B008 (frozen)
    """The best file that runs at full speed with room to work in; failing that, the smallest."""
    limit = entry.files.get(_LARGEST_RECOMMENDED_TYPE, float("inf"))
    shapes = {name: published_shape(entry, name) for name, size in reversed(list(entry.files.items())) if size <= limit}
    for context in [pins.context] if pins.context else [WORKING_CONTEXT, USEFUL_CONTEXT]:
        for name, shape in shapes.items():
            gpu_layers = shape.offloadable_layers if profile.gpu and pins.gpu_layers is None else pins.gpu_layers
            wanted = replace(pins, context=pins.context or min(context, shape.longest_context), gpu_layers=gpu_layers)
            if plan_shape(shape, profile, wanted).fits:
                return name
    return next(iter(entry.files))


def _fits_on(plan: Plan, other: Profile) -> bool:
    return bool(other.gpu or not plan.pins.gpu_layers) and plan_shape(plan.shape, other, plan.pins).fits
