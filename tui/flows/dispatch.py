"""Send each message to the flow that handles it."""

from collections.abc import Awaitable, Callable

from edgekit.tui import commands
from edgekit.tui.chat import ChatScreen
from edgekit.tui.flows.changes import ReviewFlow
from edgekit.tui.flows.loading import LoadingFlow
from edgekit.tui.flows.settings import SettingsFlow
from edgekit.tui.flows.tasks import TaskFlow


class Flows:
    def __init__(self, chat: ChatScreen) -> None:
        self.loading, changes = LoadingFlow(chat), ReviewFlow(chat)
        self._chat, self._changes = chat, changes
        self._tasks = tasks = TaskFlow(chat, self.loading)
        self._settings = settings = SettingsFlow(chat)
        self._by_name: dict[str, Callable[..., Awaitable[None]]] = {
            "chat": self._chat_or_toggle,
            "new": tasks.new_conversation,
            "resume": self.loading.resume,
            "diff": self._review,
            "apply": changes.apply,
            "discard": changes.discard,
            "undo": changes.undo,
            "redo": changes.redo,
            "include": changes.include,
            "test": tasks.test,
            "explore": tasks.explore,
            "strategy": settings.strategy,
            "tries": settings.tries,
            "think": settings.think,
            "confirm": settings.confirm,
            "compact": tasks.compact,
            "model": self.loading.change_model,
            "hardware": self.loading.change_plan,
        }

    async def dispatch(self, message: str) -> None:
        if parsed := commands.parse(message):
            command, argument = parsed
            flow = self._by_name[command.name]
            await (flow(argument) if command.argument else flow())
        elif message.startswith("!"):
            await self._tasks.run_command(message[1:].strip())
        elif self._chat.in_chat_mode:
            await self._tasks.work_on(message, only_answer=True)
        else:
            await self._work_and_review(message)
        if not self._chat.waiting:
            self.loading.list_files()

    async def _chat_or_toggle(self, question: str) -> None:
        if question:
            await self._tasks.work_on(question, only_answer=True)
        else:
            self._settings.toggle_chat()

    async def _review(self) -> None:
        if request := await self._changes.review():
            await self._work_and_review(request)

    async def _work_and_review(self, task: str | None) -> None:
        chat = self._chat
        while task:
            before = chat.session.copy.patch
            finished, task = await self._tasks.work_on(task), None
            patch = chat.session.copy.patch
            has_new_changes = finished and chat.last_strategy != "answer" and patch.files and patch != before
            is_user_busy = not chat.is_current or chat.prompt.text or chat.waiting
            if has_new_changes and not is_user_busy:
                task = await self._changes.review()
