"""The application: the first screen, the palette, the theme and quitting."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from edgekit.session.options import SessionOptions
from edgekit.system.display import printable
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.tui import commands, keys, theme
from edgekit.tui.chat import ChatScreen
from edgekit.tui.dialogs import HelpScreen
from edgekit.tui.session_thread import SessionThread

if TYPE_CHECKING:
    from edgekit.ops.agent import Loader, Session
    from edgekit.ops.models import ModelSource
    from edgekit.tui.flows.dispatch import Flows

_SECOND_PRESS_SECONDS = 3
_FLOWS = "edgekit.tui.flows.dispatch"  # loaded once the prompt is up: it brings in the agent and the engine


class EdgekitApp(App[EdgekitError]):
    """Its return value is the error that kept the given model from loading, if any."""

    TITLE = "edgekit"
    CSS_PATH = "edgekit.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "ask_to_quit", priority=True)]

    def __init__(self, model: "ModelSource | None", options: SessionOptions, loader: "Loader | None" = None) -> None:
        super().__init__()
        self.ansi_theme_dark, self.ansi_theme_light = theme.DARK_SHADES, theme.LIGHT_SHADES
        self.register_theme(theme.DARK)
        self.register_theme(theme.LIGHT)
        self.theme = theme.chosen_theme().name
        self._model = model
        self.thread = SessionThread(options, loader)
        self.chat = ChatScreen(self.thread, self._dispatch)
        self.chat.busy = True
        self._quit_until = 0.0
        self._early_keys = keys.EarlyKeys()
        keys.recognize_alt_enter()

    def get_default_screen(self) -> ChatScreen:
        return self.chat

    def on_mount(self) -> None:
        self.chat.activity.show("Starting")
        self.call_after_refresh(self._begin)

    async def on_event(self, event: events.Event) -> None:
        if not self._early_keys.hold(event):
            await super().on_event(event)

    def close_sessions(self) -> list["Session"]:
        """Gives all that were open, the latest last."""
        self.thread.close()
        return [*self.thread.left, *filter(None, [self.thread.session])]

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for command in commands.COMMANDS:
            start = partial(self.chat.prompt.restore_text, f"/{command.name} ")
            run = start if command.needs_argument else partial(self.chat.action_submit, f"/{command.name}")
            yield SystemCommand(f"/{command.name}", command.does, run)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "command_palette" or self.screen is self.chat

    def action_ask_to_quit(self) -> None:
        typed = self.chat.prompt.selected_text if self.screen is self.chat else ""
        if selected := self.screen.get_selected_text() or typed:
            self.copy_to_clipboard(selected)
            self.screen.clear_selection()
            self.chat.prompt.move_cursor(self.chat.prompt.cursor_location)
        elif monotonic() < self._quit_until:
            self.exit()
        else:
            self._quit_until = monotonic() + _SECOND_PRESS_SECONDS
            self.notify("Press Ctrl+C again to quit.", timeout=_SECOND_PRESS_SECONDS)

    @cached_property
    def _flows(self) -> "Flows":
        flows: Flows = import_module(_FLOWS).Flows(self.chat)
        return flows

    def _begin(self) -> None:
        for event in self._early_keys.release():
            self.chat.prompt.post_message(event.stop())
        self.chat.begin(self._start)

    async def _start(self) -> None:
        await self.thread.run(partial(import_module, _FLOWS))
        try:
            await self._flows.loading.start(self._model)
        except EdgekitError as error:
            self.chat.waiting.clear()
            self.exit(error)

    async def _dispatch(self, message: str) -> None:
        """Those commands that need no session are done here, so that they work from the first moment."""
        command, argument = commands.parse(message) or (None, "")
        match command and command.name:
            case "help":
                await self.push_screen(HelpScreen())
            case "quit":
                self.exit()
            case "theme":
                self.theme = (theme.LIGHT if self.current_theme.dark else theme.DARK).name
                with suppress(OSError):  # it holds for now all the same
                    theme.remember_theme(dark=self.current_theme.dark)
            case "copy":
                self._copy(argument.lower())
            case _:
                await self._flows.dispatch(message)

    def _copy(self, what: str) -> None:
        if what not in ("", "patch"):
            raise RefusedError("Write it as: /copy, or /copy patch")
        answer = self.chat.transcript.last_answer
        text = self.chat.session.copy.patch.content.decode(errors="replace") if what else answer and answer.text.strip()
        if not text:
            raise RefusedError(f"There is no {what or 'answer'} to copy yet.")
        self.copy_to_clipboard(text if what else printable(text))
        self.chat.transcript.say(f"Copied the {what or 'last answer'}, if your terminal lets programs copy (OSC 52).")
