"""The main screen: the conversation, the prompt and the status line. It runs what the user sends, one at a time."""

import threading
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from edgekit.agent import events
from edgekit.model import textonly
from edgekit.system.display import counted, one_line
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.tui import commands
from edgekit.tui.completion import Completions
from edgekit.tui.dialogs import ApprovalScreen
from edgekit.tui.prompt import Prompt
from edgekit.tui.session_thread import SessionThread, Work
from edgekit.tui.status import Activity, Status, StatusLine
from edgekit.tui.transcript import Transcript
from edgekit.tui.widgets import PlainText

if TYPE_CHECKING:
    from edgekit.ops.agent import Session

Job = Callable[[], Awaitable[None]]
_HINT = "/ commands · @ files · ! shell · Ctrl+J new line · F1 help"
_CHAT_HINT = "/chat goes back to tasks · @ files · Ctrl+J new line · F1 help"


class ChatScreen(Screen[None]):
    AUTO_FOCUS = "Prompt"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "stop", priority=True),
        Binding("ctrl+o", "toggle_folds"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        *(Binding(command.key, f"submit('/{command.name}')") for command in commands.COMMANDS if command.key),
    ]

    def __init__(self, thread: SessionThread, dispatch: Callable[[str], Awaitable[None]]) -> None:
        super().__init__()
        self.thread, self._dispatch = thread, dispatch
        self.busy = self.in_chat_mode = False
        self.last_strategy: str | None = None  # the last message's strategy, or "answer"
        self.waiting: deque[str] = deque()  # typed ahead
        self._queue_lock = threading.Lock()  # a running task takes messages from the session's thread
        self.transcript, self.activity, self.status = Transcript(), Activity(), StatusLine()
        self.completions = Completions()
        self.prompt = Prompt(self.completions)
        self._warnings: deque[str] = deque()  # held until the job has said what it did
        self._queue = PlainText(id="queue")

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self._queue, self.activity, self.completions, self.prompt, self.status)

    @property
    def session(self) -> "Session":
        if not self.thread.session:
            raise RefusedError("No session is open. Choose one with /resume, or a model with /model.")
        return self.thread.session

    def on_prompt_sent(self, message: Prompt.Sent) -> None:
        self.action_submit(message.text)

    def on_prompt_refused(self, message: Prompt.Refused) -> None:
        self.transcript.follow()
        self.transcript.say(message.reason, "error")

    def action_submit(self, message: str) -> None:
        self.transcript.follow()
        try:
            textonly.check_message(message if not message.startswith("!") else "")
            command, _ = commands.parse(message) or (None, "")
            if command and command.while_busy == "refused" and self.busy:
                raise RefusedError(f"/{command.name} cannot be typed ahead. Send it when the work is done.")
        except RefusedError as refusal:
            self.refuse(message, refusal)
            return
        if command and command.while_busy == "runs":
            self._run_concurrently(partial(self._dispatch, message))
        elif not self.busy:
            self.begin(partial(self._dispatch, message))
        else:
            with self._queue_lock:
                if not (command and self.waiting and self.waiting[-1] == message):  # a key pressed twice
                    self.waiting.append(message)
            self._show_queue()

    def action_stop(self) -> None:
        if self.completions.display:
            self.completions.display = False
            return
        self.return_queued()
        if self.activity.can_stop:
            self.thread.stop()
            self.activity.stopping()

    def action_toggle_folds(self) -> None:
        self.transcript.toggle_folds()

    def action_page(self, direction: int) -> None:
        self.transcript.scroll_relative(y=direction * (self.transcript.size.height - 1), animate=False)

    def set_chat_mode(self, is_on: bool) -> None:
        self.in_chat_mode, self.last_strategy = is_on, None
        self.prompt.show_chat_mode(is_on)

    def begin(self, job: Job) -> None:
        self.busy = True
        self._run_queue(job)

    def refuse(self, message: str, error: EdgekitError) -> None:
        """The text goes back, to be reworded."""
        self.transcript.say(str(error), "error")
        self.prompt.restore_text(message)

    def return_queued(self) -> None:
        """What was typed ahead counted on work that has not been done."""
        with self._queue_lock:
            while self.waiting:
                self.prompt.restore_text(self.waiting.pop())
        self._show_queue()

    def take_remark(self, fits: Callable[[str], bool]) -> str | None:
        """The next message, for the task that is running. A command waits, and so does all that follows it."""
        with self._queue_lock:
            text = self.waiting[0] if self.waiting and not self.thread.was_stopped else None
            is_remark = text and not (text.startswith("!") or commands.parse(text)) and fits(text)
            return self.waiting.popleft() if is_remark else None

    async def stream(self, work: Work) -> events.Event | None:
        """Returns the last event."""
        self.thread.begin()
        self.activity.can_stop = True
        self.activity.show("Working")
        try:
            return await self.thread.stream(work)
        finally:
            self.show_idle()

    def show(self, event: events.Event) -> None:
        if not self.is_attached:
            return
        match event:
            case events.Warning():
                self._warnings.append(event.text)
            case events.ApprovalRequest():
                screen = ApprovalScreen(event.command, is_confined=event.is_confined)
                self.app.push_screen(screen, partial(_answer, event))
            case events.Remark():
                self.transcript.echo(event.text)
                self._show_queue()
            case _:
                self.transcript.show(event)
                self.activity.show_event(event)
                self._update_status(event)

    def show_idle(self) -> None:
        while self._warnings:
            self.transcript.say(self._warnings.popleft(), "warning")
        session = self.thread.session
        files = len(session.copy.patch.files) if session else 0
        hint = _CHAT_HINT if self.in_chat_mode else _HINT
        self.activity.show_idle(
            f"Changes to {counted(files, 'file')} are not applied · Ctrl+R reviews" if files else hint
        )
        if not session:
            self.status.show(None)
            return
        self.transcript.shares_cores = bool(session.plan and not session.plan.fully_offloaded)
        known, header = self.status.facts, session.header
        speed = known.decode_tps if known and known.plan is session.plan else 0
        # Guided work and answers have contexts of their own, which the session does not count.
        counted_apart = known if self.last_strategy in ("guided", "answer") else None
        tokens = (counted_apart or session.history).context_tokens
        environment = session.environment
        context = session.models.steps[-1].layout.context if session.plan else session.backend.context
        source = session.models.source
        facts = Status(header.name, header.file_type, session.plan, environment.sandbox.name, context, tokens, speed)
        facts = facts if isinstance(source, Path) else replace(facts, server=source.host)
        # A fallback stays in view until the next message.
        mode = "chat" if self.in_chat_mode else "guided" if self.last_strategy == "guided" else session.strategy
        self.status.show(replace(facts, servers_are_confined=environment.servers.are_confined, mode=mode))

    def _update_status(self, event: events.Event) -> None:
        if not (facts := self.status.facts):
            return
        if isinstance(event, events.Start | events.Try):
            self.last_strategy = event.strategy
            self.status.show(replace(facts, mode="chat" if event.strategy == "answer" else event.strategy))
        elif isinstance(event, events.Step):
            speed = event.decode_tps or facts.decode_tps
            self.status.show(replace(facts, context_tokens=event.context_tokens, decode_tps=speed))

    @work
    async def _run_queue(self, job: Job) -> None:
        while True:
            if not await self._attempt(job):
                self.return_queued()
            self.show_idle()
            if not self.waiting:
                break
            job = partial(self._dispatch, self.waiting.popleft())
            self._show_queue()
        self.busy = False

    @work
    async def _run_concurrently(self, job: Job) -> None:
        await self._attempt(job)

    async def _attempt(self, job: Job) -> bool:
        try:
            await job()
        except EdgekitError as error:
            self.transcript.say(str(error), "error")
            return False
        return True

    def _show_queue(self) -> None:
        with self._queue_lock:
            waiting = list(self.waiting)
        more = f"Next ({len(waiting)} waiting)" if len(waiting) > 1 else "Next"
        self._queue.show(f"{more}: {one_line(waiting[0][:200])}" if waiting else "")


def _answer(request: events.ApprovalRequest, is_allowed: bool | None) -> None:
    if not request.answer.done():  # quitting answers it too
        request.answer.set_result(bool(is_allowed))
