"""Where the memory goes, and trading context against offload."""

from dataclasses import astuple, replace
from itertools import accumulate, pairwise
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from edgekit.ops.plan import MIN_AGENT_CONTEXT, replan, steps
from edgekit.profiles.layout import Layout, Overrides
from edgekit.profiles.memory import Memory
from edgekit.profiles.plan import Plan
from edgekit.system.display import memory_size
from edgekit.tui.status import speed
from edgekit.tui.widgets import KeyHints, PlainText

# In the order of Memory's fields. Each has its own glyph, for terminals and eyes that have no colour.
_PARTS = (
    ("weights", "█", "primary"),
    ("cache", "▓", "success"),
    ("state", "▒", "warning"),
    ("compute", "▞", "error"),
    ("overhead", "▚", "secondary"),
)
_CONTEXTS = [size * 1024 for size in (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)]


def speed_words(plan: Plan) -> str:
    low, high = map(speed, plan.decode_tps)
    return f"{low if low == high else f'{low}-{high}'} tokens/s ({plan.decode_source})"


class MemoryBars(Widget):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan = plan

    def render(self) -> Content:
        plan, gpu = self.plan, self.plan.profile.gpu
        pools = [("GPU", plan.device, gpu.memory_bytes)] if gpu else []
        both = Memory(*map(sum, zip(astuple(plan.host), astuple(plan.device), strict=True)))
        pools.append(("RAM", both if gpu and gpu.unified else plan.host, plan.profile.host_bytes))
        legend = (Content.assemble((glyph, f"$text-{colour}"), f" {name}") for name, glyph, colour in _PARTS)
        return Content("\n").join([*(self._bar(*pool) for pool in pools), Content("  ").join(legend)])

    def _bar(self, place: str, memory: Memory, free: int) -> Content:
        cells, scale = self.size.width, max(free, memory.total, 1)
        edges = [0, *(round(cells * size / scale) for size in accumulate(astuple(memory)))]
        widths = (end - start for start, end in pairwise(edges))
        drawn = [(glyph * width, f"$text-{colour}") for (_, glyph, colour), width in zip(_PARTS, widths, strict=True)]
        figures = f" {memory_size(memory.total)} of {memory_size(free)} free"
        split = f"; weights {memory_size(memory.weights)}, cache {memory_size(memory.kv)}"
        return Content.assemble(
            (place, "bold"),
            (figures, "$text-error" if memory.total > free else ""),
            (f"{split}\n", "$foreground-muted"),
            *drawn,
            ("·" * (cells - edges[-1]), "$foreground-muted"),
        )


class HardwareScreen(Screen[Overrides | None]):
    """Moving one value lets the planner make the most of the other. The result is what to reload with."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,down,tab", "switch", priority=True),
        Binding("right", "move(1)", priority=True),
        Binding("left", "move(-1)", priority=True),
        Binding("a,A", "automatic"),
        Binding("enter", "reload"),
        Binding("escape", "dismiss"),
    ]

    def __init__(self, model: str, plan: Plan, context_tokens: int) -> None:
        super().__init__()
        self._model, self._loaded, self._plan, self._context_tokens = model, plan, plan, context_tokens
        self._free = replace(plan.overrides, context=None, gpu_layers=None)
        self._moves_offload = False
        self._bars = MemoryBars(plan)
        self._values = Static(classes="paragraph")
        self._remarks = PlainText()

    def compose(self) -> ComposeResult:
        yield PlainText(f"Hardware: {self._model}", id="title")
        with VerticalScroll():
            yield PlainText(self._plan.profile.description, classes="paragraph")
            yield from (self._bars, self._values, self._remarks)
        choose = {"↑↓": "choose"} if self._plan.profile.gpu else {}
        yield KeyHints(choose | {"←→": "change", "A": "automatic", "Enter": "reload", "Esc": "back"})

    def on_mount(self) -> None:
        self._show(self._plan)

    def action_switch(self) -> None:
        self._moves_offload = bool(self._plan.profile.gpu) and not self._moves_offload
        self._show(self._plan)

    def action_move(self, step: int) -> None:
        layout, shape = self._plan.layout, self._plan.shape
        if self._moves_offload:
            self._replan(gpu_layers=min(max(layout.gpu_layers + step, 0), shape.offloadable_layers))
            return
        sizes = {*_CONTEXTS, MIN_AGENT_CONTEXT, shape.longest_context, self._loaded.layout.context}
        allowed = (size for size in sizes if size <= max(shape.longest_context, self._loaded.layout.context))
        if ahead := [size for size in allowed if (size - layout.context) * step > 0]:
            self._replan(context=min(ahead) if step > 0 else max(ahead))

    def action_automatic(self) -> None:
        self._replan()

    def action_reload(self) -> None:
        if self._plan.fits:
            self.dismiss(None if _layouts(self._plan) == _layouts(self._loaded) else self._plan.overrides)

    def _replan(self, context: int | None = None, gpu_layers: int | None = None) -> None:
        self._show(replan(self._loaded, replace(self._free, context=context, gpu_layers=gpu_layers)))

    def _show(self, plan: Plan) -> None:
        self._plan = self._bars.plan = plan
        self._bars.refresh()
        layout, was = plan.layout, self._loaded.layout
        offload = f"{layout.gpu_layers} of {plan.shape.offloadable_layers} layers on the GPU"
        speed_changes = plan.decode_tps != self._loaded.decode_tps
        rows = [
            _row("Context", f"{layout.context:,} tokens", f"{was.context:,}" if was.context != layout.context else ""),
            _row("Offload", offload, str(was.gpu_layers) if was.gpu_layers != layout.gpu_layers else "")
            if plan.profile.gpu
            else _row("Offload", "none: there is no usable GPU"),
            _row("Cache", layout.kv_type),
            _row("Speed", speed_words(plan), speed_words(self._loaded) if speed_changes else ""),
        ]
        if len(layouts := _layouts(plan)) > 1:
            first, last = layouts[0], layouts[-1]
            start, end = (f"{each.gpu_layers} layers up to {each.context:,}" for each in (first, last))
            rows.append(_row("Steps", f"from {start}, to {end}"))
        chosen = 1 if self._moves_offload else 0
        rows[chosen] = Content("▶").append(rows[chosen][1:]).stylize("bold $text-accent")
        self._values.update(Content("\n").join(rows))
        self._remarks.show("\n".join([self._verdict(), *plan.warnings]))
        self._remarks.set_classes("note" if plan.fits else "error")

    def _verdict(self) -> str:
        plan = self._plan
        if not plan.fits:
            return plan.reasons[0]
        if _layouts(plan) == _layouts(self._loaded):
            return " ".join(["This is what is loaded.", *plan.reasons])
        reload = "Enter reloads the model, and keeps the conversation."
        if self._context_tokens > _layouts(plan)[-1].context:
            return f"{reload} It is too long for this context, and will be compacted."
        return reload


def _layouts(plan: Plan) -> list[Layout]:
    return [step.layout for step in steps(plan)]


def _row(name: str, value: str, loaded: str = "") -> Content:
    return Content.assemble(f"  {name:9}{value}", (f"  now {loaded}" if loaded else "", "$foreground-muted"))
