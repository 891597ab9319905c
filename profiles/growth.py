"""The plans that a conversation moves through as it grows, each with more context and less of the GPU's speed."""

from dataclasses import replace
from itertools import pairwise, takewhile
from math import ceil, log
from typing import Any

from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import CONTEXT_STEP, SMALL_UBATCH, plan_shape
from edgekit.profiles.speed import Range, decode_range

_MAX_GROWTH = 1.5  # of the context in one step; each step costs a reload
_MIN_SHARE_OF_SPEED = 0.25  # below it, compacting the conversation serves better


def steps(plan: Plan) -> list[Plan]:
    """Fastest first. The plan itself is the last if the user has set its context, and else the first."""
    gpu, given = plan.profile.gpu, plan.overrides
    if not (plan.fits and gpu and plan.layout.gpu_layers) or gpu.unified or given.gpu_layers is not None:
        return [plan]
    limit = plan.layout.context if given.context else plan.shape.longest_context
    first = _within(plan, limit) if given.context else plan
    if not first.fits or first.layout.context >= limit:
        return [plan]
    later = [_within(plan, limit, gpu_layers=first.layout.gpu_layers, ubatch=given.ubatch or SMALL_UBATCH)]
    later += [_within(plan, limit, context=context) for context in _contexts(first.layout.context, limit)]
    slowest = 0 if given.context else _MIN_SHARE_OF_SPEED * first.predicted_decode[0]
    chosen = [first]
    for step in takewhile(lambda step: step.fits and step.predicted_decode[0] >= slowest, later):
        if step.layout.context > chosen[-1].layout.context:
            chosen.append(step)
    if given.context:
        chosen = [*(step for step in chosen if step.layout.context < limit), plan]
    faster = (step for step, following in pairwise(chosen) if _speed(step) > _speed(following) or step is plan)
    return [*faster, chosen[-1]]


def decode_ranges(plans: list[Plan]) -> list[Range]:
    """The speed of each step when the conversation reaches it, where every token also reads the cache."""
    later = (
        decode_range(step.shape, step.layout.gpu_layers, step.profile, step.threads, before.layout)
        for before, step in pairwise(plans)
    )
    return [plans[0].decode_tps, *((round(low, 1), round(high, 1)) for low, high in later)]


def summary(plans: list[Plan]) -> str:
    first, last = plans[0], plans[-1]
    return first.summary if first is last else f"{first.summary}; slower up to {last.layout.context:,} tokens"


def as_json(plans: list[Plan]) -> list[dict[str, Any]]:
    return [
        {"context": layout.context, "gpu_layers": layout.gpu_layers, "ubatch": layout.ubatch, "decode_tps": list(speed)}
        for layout, speed in zip((step.layout for step in plans), decode_ranges(plans), strict=True)
    ]


def plan_json(in_use: Plan, plans: list[Plan]) -> dict[str, Any]:
    """The step in use, with the context that a conversation can reach."""
    return in_use.as_json() | {"context": plans[-1].layout.context, "steps": as_json(plans)}


def _contexts(first: int, last: int) -> list[int]:
    count = ceil(log(last / first, _MAX_GROWTH))
    between = (first * (last / first) ** (number / count) for number in range(1, count))
    return [*(round(context / CONTEXT_STEP) * CONTEXT_STEP for context in between), last]


def _within(
    plan: Plan, limit: int, context: int | None = None, gpu_layers: int | None = None, ubatch: int | None = None
) -> Plan:
    """The best plan with these values. It keeps the cache's type, since a saved state loads into no other."""
    given = plan.overrides
    fixed = replace(
        given, context=context, gpu_layers=gpu_layers, ubatch=ubatch or given.ubatch, kv_type=plan.layout.kv_type
    )
    found = plan_shape(replace(plan.shape, evaluated_context=limit), plan.profile, fixed, plan.records)
    return replace(found, shape=plan.shape, overrides=given)


def _speed(plan: Plan) -> tuple[int, int]:
    return plan.layout.gpu_layers, plan.layout.ubatch
