"""Opening a session, and going on with another model, plan or session."""

import asyncio
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from edgekit.ops import agent, models, sessions
from edgekit.ops.models import ModelSource
from edgekit.profiles.layout import Overrides
from edgekit.session.options import SessionOptions
from edgekit.system.display import one_line
from edgekit.system.errors import EdgekitError, OutOfMemoryError, RefusedError
from edgekit.tui.chat import ChatScreen
from edgekit.tui.dialogs import ChoiceScreen
from edgekit.tui.flows.settings import strategy_line
from edgekit.tui.hardware import HardwareScreen
from edgekit.tui.pasting import typed_path
from edgekit.tui.welcome import WelcomeScreen


class LoadingFlow:
    def __init__(self, chat: ChatScreen) -> None:
        self._chat, self._thread = chat, chat.thread
        self._say = chat.transcript.say

    async def start(self, given: ModelSource | None) -> None:
        """Raises the error that keeps a given model from loading."""
        problem, thread = "", self._thread
        while True:
            model = given or await self._chat.app.push_screen_wait(WelcomeScreen(thread, problem))
            assert model
            try:
                await self._open_or_shrink(model)
                break
            except EdgekitError as error:
                if given:
                    raise
                problem = str(error)
        if not given and isinstance(model, Path):
            await self._make_default(model)
        self._chat.prompt.add_older_history(
            await thread.run(partial(sessions.earlier_tasks, thread.options.repository))
        )
        self.list_files()

    def list_files(self) -> None:
        """For completion. Off the session's thread, so that it never delays a task."""
        chat = self._chat

        async def update() -> None:
            with suppress(EdgekitError, OSError):
                chat.completions.set_files(await asyncio.to_thread(agent.project_files, chat.session))
                chat.prompt.offer()

        chat.run_worker(update(), group="files", exclusive=True)

    async def resume(self, reference: str) -> None:
        thread, current = self._thread, self._thread.session
        if not reference and not (reference := await self._choose_session() or ""):
            return
        name, model = await thread.run(partial(self._find_resumable, reference))
        try:
            await self._open(model, thread.options.resuming(name))
        except EdgekitError:
            if current:
                saved_as = current.name if current.journal.folder.log.exists() else None
                await self._open(current.models.source, replace(current.options, resume=saved_as))
            raise
        if current and current.copy.patch.files:
            self._say(f"The changes of session {current.name} are saved, not applied.", "warning")

    async def change_model(self, reference: str) -> None:
        thread = self._thread
        if reference:
            model: Path | None = await thread.run(partial(models.find, str(typed_path(reference))))
        else:
            model = await self._chat.app.push_screen_wait(WelcomeScreen(thread, is_first=False))
        if model:
            await (self._reload(model, thread.options.overrides) if thread.session else self._open_or_shrink(model))
            await self._make_default(model)

    async def change_plan(self) -> None:
        session, model = self._chat.session, self._chat.session.models.source
        if not ((plan := session.models.chosen_plan) and isinstance(model, Path)):
            raise RefusedError("The model runs on a server, so it has no plan here. /model loads one on this machine.")
        screen = HardwareScreen(
            f"{session.header.name} {session.header.file_type}", plan, session.history.context_tokens
        )
        if overrides := await self._chat.app.push_screen_wait(screen):
            await self._reload(model, overrides)

    async def recover(self, failure: EdgekitError) -> bool:
        """Whether the model is loaded again, and the user wants it to go on."""
        session, model = self._chat.session, self._chat.session.models.source
        assert isinstance(model, Path)  # only an engine fails so
        smaller = await self._thread.run(partial(session.models.smaller_plan, failure))
        plans = {"smaller": smaller, "same": session.plan}
        words = {"smaller": "Go on with a smaller plan", "same": "Try the same plan again"}
        choices = {key: f"{words[key]}: {plan.summary}" for key, plan in plans.items() if plan}
        screen = ChoiceScreen(f"{failure}\nThe conversation and the changes are safe.", choices, trouble=True)
        answer = await self._chat.app.push_screen_wait(screen)
        if not (plan := plans.get(answer or "")):
            return False
        overrides = Overrides(**asdict(plan.layout), threads=plan.overrides.threads)
        if answer == "same" and (chosen := session.models.chosen_plan) and chosen is not plan:
            overrides = chosen.overrides  # one step's own values would keep the conversation from growing
        await self._reload(model, overrides)
        return True

    async def _make_default(self, model: Path) -> None:
        await self._thread.run(partial(models.set_default, model, self._thread.on_event))

    async def _open_or_shrink(self, model: ModelSource) -> None:
        """The engine tries smaller plans by itself, but only within what the user has fixed."""
        options = self._thread.options
        free = replace(options.overrides, context=None, gpu_layers=None, ubatch=None)
        try:
            await self._open(model, options)
        except OutOfMemoryError as error:
            choice = {"free": "Go on with a smaller plan, without your --ctx, --gpu-layers and --ubatch"}
            screen = ChoiceScreen(str(error), choice, trouble=True)
            if free == options.overrides or not await self._chat.app.push_screen_wait(screen):
                raise
            self._thread.options = replace(options, overrides=free)
            await self._open(model, self._thread.options)

    async def _open(self, model: ModelSource, options: SessionOptions) -> None:
        chat = self._chat
        chat.activity.show("Planning")
        was_open = bool(self._thread.session)
        session = await self._thread.open(model, options, chat.show)
        if was_open:
            chat.transcript.clear()
        chat.last_strategy = None
        command = session.environment.tests.command
        tests = f"\nTests: {command}" if command else ""
        self._say(
            f"{self._loaded()}\nThe agent works on a copy of {session.copy.repository}.\n"
            f"Your files change only when you apply its patch.\n{strategy_line(session.strategy)}{tests}"
        )
        if options.resume:
            chat.transcript.recall(agent.recall(session))
            chat.transcript.show(await self._thread.run(session.environment.changes))
            unfinished = " Its last task is unfinished: say `go on`." if session.is_unfinished else ""
            applied = " Its changes are applied to your files." if session.journal.is_applied() else ""
            self._say(f"The session is resumed.{unfinished}{applied}")
        chat.show_idle()

    async def _reload(self, model: Path, overrides: Overrides) -> None:
        chat, session = self._chat, self._chat.session
        chat.activity.show("Planning")
        await self._thread.run(partial(session.reload, model, overrides))
        self._say(f"Now on {self._loaded()} The conversation goes on.", "success")
        self._say(strategy_line(session.strategy))
        chat.last_strategy = None
        chat.show_idle()

    def _loaded(self) -> str:
        session = self._chat.session
        return f"{session.header.name} {session.header.file_type}: {session.models.summary}."

    async def _choose_session(self) -> str | None:
        others = await self._thread.run(partial(sessions.list_resumable, self._thread.options.repository))
        if not others:
            raise RefusedError("This project has no other session.")
        choices = {other["id"]: _session_line(other) for other in others}
        return await self._chat.app.push_screen_wait(ChoiceScreen("Go on with which session?", choices))

    def _find_resumable(self, reference: str) -> tuple[str, ModelSource]:
        """The session's id and its model. The one in use takes its place if that is gone, or if this is a server's."""
        current, repository = self._thread.session, self._thread.options.repository
        saved = sessions.find(reference, repository)
        name = saved.folder.name
        if current and current.name == name:
            raise RefusedError(f"Session {name} is this one. /resume alone lists the others.")
        if saved.repository != repository.resolve():
            raise RefusedError(f"Session {name} works on {saved.repository}. Quit, and run: edgekit --resume {name}")
        sessions.check_resumable(saved)
        loaded = current.models.source if current else None
        return name, loaded if isinstance(loaded, models.RemoteModel) else sessions.model_of(saved, loaded)


def _session_line(session: dict[str, Any]) -> str:
    when, unapplied = session["last_used"][:16].replace("T", " "), "(unapplied) " if session["patch"] else ""
    return f"{when}  {unapplied}{one_line(session['task'])[:100]}"
