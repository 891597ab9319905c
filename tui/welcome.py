"""The first start: get a model."""

import shlex
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Input, OptionList, ProgressBar
from textual.widgets.option_list import Option

from edgekit import storage
from edgekit.display import file_size
from edgekit.engine.fitting import this_machine
from edgekit.errors import EdgekitError
from edgekit.install import install
from edgekit.model import catalog
from edgekit.model.header import read_header
from edgekit.profiles.advice import recommended_type
from edgekit.profiles.profile import Profile
from edgekit.progress import Progress
from edgekit.tui.backend import Backend
from edgekit.tui.widgets import Plain, plain

_LOCAL = "local"


class WelcomeScreen(Screen[Path]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,up", "back_to_choices", show=False)]

    def __init__(self, backend: Backend, problem: str) -> None:
        super().__init__()
        self._backend = backend
        self._file_types: dict[str, str] = {}
        self._machine = Plain("Looking at this machine...", id="machine")
        self._choices = OptionList()
        self._path = Input(placeholder="Path to a .gguf file, then Enter")
        self._stage = Plain()
        self._bar = ProgressBar()
        self._problem = Plain(problem, classes="error")

    def compose(self) -> ComposeResult:
        self._path.display = self._bar.display = False
        yield Plain("edgekit needs a model. Once it has one, it works offline. Choose with ↑, ↓ and Enter.", id="title")
        with VerticalScroll(can_focus=False):
            yield from (self._machine, self._choices, self._path, self._stage, self._bar, self._problem)
        yield Footer()

    @work
    async def on_mount(self) -> None:
        try:
            machine = await self._backend.run(this_machine)
        except EdgekitError as error:
            self.app.exit(error)
            return
        self._machine.show("\n".join([f"This machine: {machine.description}.", *machine.warnings]))
        self._choices.add_options(
            [
                self._download_option(catalog.DEFAULT_MODEL, machine, " (recommended)"),
                None,
                _option(_LOCAL, "Use a GGUF file on this machine", "Nothing is downloaded."),
                None,
                self._download_option(catalog.SMOKE_TEST_MODEL, machine),
            ]
        )
        self._choices.highlighted = 0
        self._choices.focus()

    def action_back_to_choices(self) -> None:
        self._choices.focus()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        assert event.option_id
        self._problem.show("")
        self._path.display = event.option_id == _LOCAL
        if event.option_id == _LOCAL:
            self._path.focus()
        else:
            self._install(event.option_id)

    @work
    async def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            header = await self._backend.run(lambda: read_header(_typed_path(event.value)))
        except EdgekitError as error:
            self._problem.show(str(error))
        else:
            self.dismiss(header.path)

    def _download_option(self, name: str, machine: Profile, remark: str = "") -> Option:
        entry = catalog.entries()[name]
        file_type = self._file_types[name] = recommended_type(entry, machine)
        title = f"Download {entry.title} {file_type}, {file_size(entry.download_bytes(file_type))}{remark}"
        return _option(name, title, f"{entry.note} Licence: {entry.licence}.")

    @work
    async def _install(self, name: str) -> None:
        self._choices.disabled = self._bar.display = True
        self._stage.show("Connecting to huggingface.co...")
        self._bar.update(total=None)
        job = partial(
            install, catalog.entries()[name], self._file_types[name], self._backend.relay(self._show_progress)
        )
        try:
            self.dismiss(await self._backend.run(job))
        except EdgekitError as error:
            self._problem.show(str(error))
            self._stage.show("")
            self._choices.disabled = self._bar.display = False
            self._choices.focus()

    def _show_progress(self, progress: Progress) -> None:
        if progress.stage != self._stage.text:
            self._stage.show(progress.stage)
        self._bar.update(total=progress.total, progress=progress.done)


def _option(name: str, title: str, note: str) -> Option:
    return Option(Content("\n").join([plain(title, "bold"), plain(note)]), id=name)


def _typed_path(text: str) -> Path:
    """A terminal pastes a dropped file quoted, or with escaped spaces."""
    text = text.strip()
    with suppress(ValueError):
        if not Path(text).exists() and len(words := shlex.split(text)) == 1:
            text = words[0]
    return storage.user_path(text)
