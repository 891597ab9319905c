"""Chart the results: for each file, memory against context, and decode speed on each profile."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from edgekit.bench.cases import Case
from edgekit.bench.rows import Row
from edgekit.profiles.plan import Plan
from edgekit.system.display import GIB, one_line, printable

Result = tuple[Case, Sequence[Row]]

_TITLE_LENGTH = 50
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a name is not a formula
    "svg.fonttype": "none",
    "font.size": 9,
}
_BARS: dict[str, dict[str, Any]] = {
    "predicted range": {"facecolor": "white", "edgecolor": "tab:gray", "hatch": "////"},
    "measured": {"facecolor": "tab:blue"},
    "measured on other hardware": {"facecolor": "tab:orange"},
}


def draw(results: Sequence[Result], file_format: str) -> bytes:
    by_file: dict[object, list[Result]] = defaultdict(list)
    for case, rows in results:
        by_file[case.file.path, case.file.name, case.file.file_type].append((case, rows))
    heights = [max(3.6, 1.6 + 0.24 * sum(min(len(rows), 2) for _, rows in group)) for group in by_file.values()]
    profiles = list(dict.fromkeys(case.plan.profile.name for case, _ in results))
    image = io.BytesIO()
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
        figure = Figure(figsize=(13, sum(heights)), layout="constrained")
        panels = figure.subplots(len(heights), 2, squeeze=False, height_ratios=heights, width_ratios=(3, 2))
        for (memory, speed), group in zip(panels, by_file.values(), strict=True):
            file = group[0][0].file
            names = [f"{file.name} {file.file_type}", *([file.path.name] if file.path else [])]
            title = "\n".join(one_line(name)[-_TITLE_LENGTH:] for name in names)
            _draw_memory(memory, title, group, profiles)
            _draw_speed(speed, title, [row for _, rows in group for row in _shallowest(rows)])
        _use_one_scale([*panels[:, 0]], [*panels[:, 1]])
        figure.savefig(image, format=file_format, dpi=110)
    return image.getvalue()


def _use_one_scale(memory: Sequence[Axes], speed: Sequence[Axes]) -> None:
    """So that files can be compared by eye."""
    context, size = (max(limits(axes)[1] for axes in memory) for limits in (Axes.get_xlim, Axes.get_ylim))
    fastest = max(axes.get_xlim()[1] for axes in speed)
    for left, right in zip(memory, speed, strict=True):
        left.set(xlim=(0, context), ylim=(0, size))
        right.set_xlim(0, 1.5 * fastest)  # with room for the figures


def _shallowest(rows: Sequence[Row]) -> Iterator[Row]:
    """The prediction and the measurement nearest to an empty context."""
    return (next(alike) for _, alike in groupby(rows, lambda row: row.source))


def _draw_memory(axes: Axes, name: str, group: Sequence[Result], profiles: Sequence[str]) -> None:
    """Draw a line for each plan. Profiles with the same limit and the same plan share one."""
    alike: dict[object, list[Result]] = defaultdict(list)
    for case, rows in group:
        alike[_limit(case.plan), case.plan.layout].append((case, rows))
    for same in alike.values():
        case, rows = same[0]
        plan, row = case.plan, rows[-1]
        index = profiles.index(plan.profile.name)
        colour = matplotlib.colormaps["tab20"](2 * index % 20 + index // 10 % 2)  # the dark shades, then the light
        more = f" and {len(same) - 1} more" if len(same) > 1 else ""
        fit = f"{plan.layout.kv_type} cache" if plan.fits else "does not fit"
        label = f"{printable(plan.profile.name)}{more}: {fit}"
        planned = [_planned(plan, context) / GIB for context in (0, plan.layout.context)]
        axes.plot([0, plan.layout.context / 1024], planned, "-|", markevery=[1], ms=12, color=colour, label=label)
        axes.axhline(_limit(plan) / GIB, color=colour, linestyle=":", linewidth=1)
        peak = row.gpu_bytes if plan.layout.gpu_layers else row.ram_bytes
        if peak and peak.source == "measured":
            axes.plot(plan.layout.context / 1024, peak.value / GIB, "o", color=colour)
    axes.plot([], [], ":", color="gray", label="limit")
    axes.plot([], [], "|", color="gray", markersize=12, label="the plan's context")
    axes.plot([], [], "o", color="gray", label="measured peak")
    axes.set(title=name, xlabel="Context, K tokens", ylabel="Predicted GiB of the GPU (else of RAM)")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _draw_speed(axes: Axes, name: str, rows: Sequence[Row]) -> None:
    labels: list[str] = []
    for row in rows:
        if (speed := row.decode_tps) is None:
            continue
        place = len(labels)
        labels.append(printable(row.profile))
        if speed.source == "predicted":
            axes.barh(place, speed.high - speed.low, left=speed.low, **_BARS["predicted range"])
            remark, end = f"{speed.low:.3g}-{speed.high:.3g} predicted", speed.high
        else:
            axes.barh(place, speed.value, **_BARS["measured" if row.own_speed else "measured on other hardware"])
            remark, end = f"{speed.value:.3g} on {printable(str(row.speed_of))}", speed.value
        axes.annotate(remark, (end, place), xytext=(3, 0), textcoords="offset points", va="center", size=8)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(title=name, xlabel="Decode speed, tokens a second", ylim=(len(labels) + 1.8, -0.7))
    handles = [Patch(label=label, **style) for label, style in _BARS.items()]
    axes.legend(handles=handles, loc="lower right", frameon=False)


def _limit(plan: Plan) -> int:
    return plan.profile.budget_bytes if plan.layout.gpu_layers else plan.profile.host_bytes


def _planned(plan: Plan, context: int) -> int:
    sized = replace(plan, layout=replace(plan.layout, context=context)).reestimated()
    return sized.device.total if plan.layout.gpu_layers else sized.host.total
