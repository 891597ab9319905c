"""How the agent takes the next message."""

from dataclasses import replace
from functools import partial
from typing import cast

from edgekit.session.options import MAX_TRIES, SessionOptions, StrategyChoice
from edgekit.system.errors import RefusedError
from edgekit.tui.chat import ChatScreen
from edgekit.tui.dialogs import ChoiceScreen

STRATEGIES = {
    "auto": "tools if the model was trained on them, else guided",
    "tools": "the model reads, edits and runs commands by itself",
    "guided": "the model rewrites one function at a time; edgekit tests",
}


def strategy_line(strategy: str) -> str:
    return f"Strategy: {strategy} ({STRATEGIES[strategy]})."


def _switched(command: str, setting: str, *, is_on: bool) -> bool:
    if (wanted := {"on": True, "off": False, "": not is_on}.get(setting.lower())) is None:
        raise RefusedError(f"Write it as: /{command} on, or /{command} off")
    return wanted


class SettingsFlow:
    def __init__(self, chat: ChatScreen) -> None:
        self._chat, self._say = chat, chat.transcript.say

    def toggle_chat(self) -> None:
        chat = self._chat
        chat.set_chat_mode(not chat.in_chat_mode)
        self._say("Chat mode is on: messages are questions." if chat.in_chat_mode else "Chat mode is off.")

    async def think(self, setting: str) -> None:
        wanted = _switched("think", setting, is_on=self._chat.session.settings.thinking)
        await self._configure(replace(self._chat.session.options, thinking=wanted))
        self._say("The model reasons before it acts." if wanted else "Reasoning is off: quicker, but less careful.")

    async def confirm(self, setting: str) -> None:
        session = self._chat.session
        wanted = _switched("confirm", setting, is_on=session.options.confirm)
        await self._configure(replace(session.options, confirm=wanted))
        self._chat.thread.options = replace(self._chat.thread.options, confirm=wanted)  # also after /resume
        asks = session.environment.shell.needs_approval
        self._say("You are asked before each of the model's commands." if asks else "Commands run without asking.")

    async def strategy(self, setting: str) -> None:
        session = self._chat.session
        if not (wanted := setting.lower() or await self._choose_strategy()):
            return
        if wanted not in STRATEGIES:
            raise RefusedError("Write it as: /strategy auto, /strategy tools, or /strategy guided")
        await self._configure(replace(session.options, strategy=cast(StrategyChoice, wanted)))
        self._chat.last_strategy = None
        self._say(strategy_line(session.strategy))
        if wanted == "tools" and not session.backend.supports_tools:
            self._say("This model's template has no tools, so it may fail to call them.", "warning")

    async def tries(self, setting: str) -> None:
        if setting.lower() == "auto":
            await self._configure(replace(self._chat.session.options, tries=0))
            self._say("A task gets its strategy's usual tries.")
            return
        if setting not in map(str, range(1, MAX_TRIES + 1)):
            raise RefusedError(f"Write it as: /tries N, with N from 1 to {MAX_TRIES} or auto")
        await self._configure(replace(self._chat.session.options, tries=int(setting)))
        self._say("A task gets one try." if setting == "1" else f"A task gets up to {setting} tries to pass the tests.")

    async def _choose_strategy(self) -> str | None:
        choices = {name: f"{name:8}{does}" for name, does in STRATEGIES.items()}
        question = f"A task now starts with {self._chat.session.strategy}. Go on with which strategy?"
        return await self._chat.app.push_screen_wait(ChoiceScreen(question, choices))

    async def _configure(self, options: SessionOptions) -> None:
        await self._chat.thread.run(partial(self._chat.session.configure, options))
