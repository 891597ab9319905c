"""Get a model: at the first start, and for /model."""

import threading
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Input, OptionList, ProgressBar
from textual.widgets.option_list import Option

from edgekit.ops import models, profiles, pull
from edgekit.ops.pull import Offer
from edgekit.profiles.profile import Profile
from edgekit.system.display import file_size, token_count
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import Progress
from edgekit.tui.hardware import speed_words
from edgekit.tui.pasting import typed_path
from edgekit.tui.session_thread import SessionThread
from edgekit.tui.widgets import KeyHints, PlainText, plain

_LOCAL = "local"


class WelcomeScreen(Screen[Path | None]):
    """Where a model is already loaded, Esc leaves it so."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "back"), Binding("up", "back_to_choices")]

    def __init__(self, thread: SessionThread, problem: str = "", *, is_first: bool = True) -> None:
        super().__init__()
        self._thread, self._is_first = thread, is_first
        self._offers: list[Offer] = []
        self._found: dict[str, Path] = {}  # the other GGUFs on this machine, by their option's id
        self._stop = threading.Event()
        self._machine = PlainText("Looking at this machine...", id="machine")
        self._choices = OptionList()
        self._detail = PlainText(classes="note")
        self._path = Input(placeholder="Path to a .gguf file, then Enter")
        self._stage = PlainText()
        self._bar = ProgressBar()
        self._problem = PlainText(problem, classes="error")

    def compose(self) -> ComposeResult:
        self._path.display = self._bar.display = False
        yield PlainText(
            "edgekit needs a model. With one, it works offline." if self._is_first else "Models", id="title"
        )
        with VerticalScroll(can_focus=False):
            yield from (self._machine, self._choices, self._path, self._stage, self._bar, self._problem, self._detail)
        yield KeyHints({"↑↓": "choose", "Enter": "go on", "Esc": "back", "Ctrl+C twice": "quit"})

    @work
    async def on_mount(self) -> None:
        try:
            machine = await self._thread.run(self._this_machine)
            self._offers, found = await self._thread.run(partial(pull.choices, machine))
        except EdgekitError as error:
            self.app.exit(error)
            return
        self._machine.show("\n".join([f"This machine: {machine.description}.", *machine.warnings]))
        first, *others = (_option(index, offer) for index, offer in enumerate(self._offers))
        self._found = {f"{_LOCAL}-{index}": path for index, path in enumerate(found)}
        files = [Option(plain(f"Use {path.name}", "bold"), key) for key, path in self._found.items()]
        typed = Option(plain("Use a GGUF file on this machine", "bold"), _LOCAL)
        self._choices.add_options([first, *files, typed, *others])
        self._choices.highlighted = 0
        self._choices.focus()

    def action_back(self) -> None:
        if self._choices.disabled:
            self._stop.set()
            self._stage.show("Stopping...")
        elif self._path.has_focus or self._is_first:
            self.action_back_to_choices()
        else:
            self.dismiss()

    def action_back_to_choices(self) -> None:
        self._path.display = False
        self._choices.focus()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_id in (None, _LOCAL):
            self._detail.show("Nothing is downloaded. It must be a text-only chat model.")
        elif event.option_id in self._found:
            self._detail.show(str(self._found[event.option_id]))
        else:
            offer = self._offers[int(event.option_id or 0)]
            self._detail.show(
                "\n".join(filter(None, [offer.quality, offer.entry.note, f"Licence: {offer.entry.licence}."]))
            )

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        assert event.option_id
        self._problem.show("")
        self._path.display = event.option_id == _LOCAL
        if event.option_id == _LOCAL:
            self._path.focus()
        elif event.option_id in self._found:
            self.dismiss(self._found[event.option_id])
        else:
            self._install(self._offers[int(event.option_id)])

    @work
    async def on_input_submitted(self, event: Input.Submitted) -> None:
        if not event.value.strip():
            return
        try:
            header = await self._thread.run(lambda: models.check(typed_path(event.value)))
        except EdgekitError as error:
            self._problem.show(str(error))
        else:
            self.dismiss(header.path)

    def _this_machine(self) -> Profile:
        """A loaded model's memory would be free for another, so its plan's view of the machine is the one to use."""
        session = self._thread.session
        return session.plan.profile if session and session.plan else profiles.find(None, self._thread.options.reserve)

    @work
    async def _install(self, offer: Offer) -> None:
        self._choices.disabled = self._bar.display = True
        self._stop = threading.Event()
        self._stage.show("Checking the file..." if offer.path else "Connecting to huggingface.co...")
        self._bar.update(total=None)
        job = partial(pull.install, offer.entry, offer.file_type, self._thread.relay(self._show_progress, self._stop))
        try:
            self.dismiss(await self._thread.run(job))
        except EdgekitError as error:
            self._problem.show("Stopped." if self._stop.is_set() else str(error))
            self._stage.show("")
            self._choices.disabled = self._bar.display = False
            self._choices.focus()

    def _show_progress(self, progress: Progress) -> None:
        self._stage.show(progress.stage)
        self._bar.update(total=progress.total, progress=progress.done)


def _option(index: int, offer: Offer) -> Option:
    entry, plan = offer.entry, offer.plan
    name = f"{entry.title} {offer.file_type}"
    title = f"Use {name}" if offer.path else f"Download {name}, {file_size(entry.download_bytes(offer.file_type))}"
    if index == 0 and plan.fits:
        title += " (recommended)"
    elif entry.name == pull.SMOKE_TEST_MODEL:
        title += " (a smoke test)"
    place = f"{plan.layout.gpu_layers}/{plan.shape.offloadable_layers} layers on the GPU" if plan.profile.gpu else "CPU"
    outlook = f"{token_count(plan.layout.context)} of context, {place}, {speed_words(plan)}"
    lines = [
        plain(title, "bold"),
        plain(f"  {outlook if plan.fits else 'It does not fit in the free memory.'}"),
    ]
    return Option(Content("\n").join(lines), id=str(index))
