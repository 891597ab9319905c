"""The two lines around the prompt: what is happening now, and what it runs on."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size
from textual.content import Content
from textual.timer import Timer
from textual.widget import Widget

from edgekit.agent import events
from edgekit.system.display import GIB, duration, file_name, one_line, token_count
from edgekit.tui.widgets import bar

if TYPE_CHECKING:
    from edgekit.profiles.plan import Plan

_SEPARATOR = " · "
_SHORTEST_NAME = 8
_NEARLY_FULL = 0.75
_BAR_CELLS = 12


@dataclass(frozen=True)
class Status:
    name: str
    file_type: str
    plan: "Plan | None"  # None on a server
    sandbox: str
    context: int
    context_tokens: int
    decode_tps: float = 0
    servers_are_confined: bool = True
    mode: str = "tools"  # a strategy, or chat
    server: str = ""  # the host that the code is sent to

    @property
    def confinement(self) -> tuple[str, str]:
        """In words, with their style."""
        if self.sandbox == "none":
            return "NO SANDBOX", "bold $text-error"
        if not self.servers_are_confined:
            return "UNCONFINED SERVER", "$text-warning"
        return self.sandbox if self.server else f"{self.sandbox}, offline", ""


class StatusLine(Widget):
    facts: Status | None = None

    def show(self, facts: Status | None) -> None:
        self.facts = facts
        self.refresh()

    def render(self) -> Content:
        """The model's name gives way first, then the separators, and then the memory, which /hardware has too."""
        if not (facts := self.facts):
            return Content()
        for separator, with_memory in ((_SEPARATOR, True), ("  ", True), ("  ", False)):
            rest = Content(separator).join(_status_parts(facts, with_memory=with_memory))
            if rest.cell_length + _SHORTEST_NAME <= self.size.width:
                break
        name, room = one_line(facts.name), max(_SHORTEST_NAME, self.size.width - rest.cell_length)
        return Content(name if cell_len(name) <= room else f"{set_cell_size(name, room - 1)}…") + rest


def _status_parts(facts: Status, *, with_memory: bool) -> Iterator[Content]:
    yield Content(f" {facts.file_type}")
    yield Content.styled(facts.mode, "bold $text-accent")
    if plan := facts.plan:
        place, memory = "CPU", plan.ram_bytes
        if plan.layout.gpu_layers:
            place, memory = f"GPU {plan.layout.gpu_layers}/{plan.shape.offloadable_layers}", plan.device.total
        yield Content(f"{place} {memory / GIB:.1f} GiB" if with_memory else place)
    else:
        yield Content.styled(f"CODE SENT TO {facts.server}" if with_memory else "CODE SENT OUT", "bold $text-warning")
    style = "$text-warning" if facts.context_tokens > _NEARLY_FULL * facts.context else ""
    yield Content.styled(f"ctx {token_count(facts.context_tokens)}/{token_count(facts.context)}", style)
    if facts.decode_tps:
        yield Content(f"{speed(facts.decode_tps)} tok/s")
    yield Content.styled(*facts.confinement)


class Activity(Widget):
    """It ticks only while something is going on."""

    def __init__(self) -> None:
        super().__init__()
        self._doing = self._detail = self._resting = self._try = ""
        self._writing, self._testing = "Writing", "Testing"
        self._since = 0.0
        self._stopping = self.can_stop = False
        self._first_reading: tuple[float, int] | None = None
        self._ticker: Timer | None = None

    def show(self, doing: str, detail: str = "") -> None:
        if (doing, detail) == (self._doing, self._detail) or self._stopping:
            return
        if doing != self._doing:
            self._since, self._first_reading = monotonic(), None
        self._doing, self._detail = doing, detail
        self._ticker = self._ticker or self.set_interval(1, self.refresh)
        self.refresh()

    def show_event(self, event: events.Event) -> None:
        self._note_stage(event)
        match event:
            case events.Progress():
                self.show(event.stage, f"{event.done / event.total:.0%}" if event.total else "")
            case events.Try() | events.Piece() | events.TestsBefore() | events.TestResult() | events.Verdict():
                self.show("Working")
            case events.Prefill() if event.done < event.total:
                self.show("Reading", self._reading(event))
                self._first_reading = self._first_reading or (monotonic(), event.done)
            case events.Reasoning():
                self.show("Thinking")
            case events.Text() | events.CallDraft() | events.Prefill():
                self.show(self._writing)
            case events.ToolCall():
                self.show(f"Running {event.name}")
            case events.TestRun():
                self.show(self._testing)

    def stopping(self) -> None:
        self.show("Stopping")
        self._stopping = True

    def show_idle(self, hint: str) -> None:
        if self._ticker:
            self._ticker.stop()
        self._ticker, self._doing, self._resting, self._stopping, self.can_stop = None, "", hint, False, False
        self._try, self._writing, self._testing = "", "Writing", "Testing"
        self.refresh()

    def render(self) -> Content:
        if not self._doing:
            return Content.styled(self._resting, "$foreground-muted")
        seconds = int(monotonic() - self._since)
        detail = self._detail or (f"{seconds} s" if seconds else "")
        hint = f"{_SEPARATOR}Esc stops" if self.can_stop and not self._stopping else ""
        doing = f"{self._try}{self._doing}… {detail}".rstrip()
        return Content.assemble((doing, "$text-accent"), (hint, "$foreground-muted"))

    def _note_stage(self, event: events.Event) -> None:
        """What later events are a part of."""
        match event:
            case events.Start(strategy="answer"):
                self._writing = "Answering"
            case events.Try():
                self._try = f"Try {event.number}/{event.of}{_SEPARATOR}"
                self.refresh()
            case events.Piece():
                subject = file_name(event.name or event.path)
                self._writing = f"{'Rewriting' if event.last_line else 'Writing'} {subject}"
                self._testing = f"Testing the new {subject}"

    def _reading(self, event: events.Prefill) -> str:
        detail = f"{bar(event.done / event.total, _BAR_CELLS)} {event.done:,}/{event.total:,} tokens"
        if self._doing == "Reading" and self._first_reading and event.done > self._first_reading[1]:
            since, done = self._first_reading
            left = (monotonic() - since) / (event.done - done) * (event.total - event.done)
            detail += f", about {duration(left)} left"
        return detail


def speed(tokens_per_second: float) -> str:
    return f"{tokens_per_second:.{1 if tokens_per_second < 10 else 0}f}"
