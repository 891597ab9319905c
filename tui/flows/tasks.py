"""Tasks, questions, and the commands that the user runs in the session."""

from functools import partial

from edgekit.agent import describe, events
from edgekit.ops import agent
from edgekit.system.errors import RefusedError
from edgekit.tui.chat import ChatScreen
from edgekit.tui.flows.loading import LoadingFlow


class TaskFlow:
    def __init__(self, chat: ChatScreen, loading: LoadingFlow) -> None:
        self._chat, self._loading = chat, loading
        self._say = chat.transcript.say

    async def work_on(self, task: str, *, only_answer: bool = False) -> bool:
        """Whether the model came to an end by itself."""
        chat, unsent = self._chat, task
        prefix = "/chat " if only_answer and not chat.in_chat_mode else ""  # a question must not come back as a task
        chat.transcript.echo(task)
        while True:
            try:
                work = agent.answer if only_answer else partial(agent.run_task, inbox=chat.take_remark)
                done = await chat.stream(partial(work, chat.session, unsent or None))
                assert isinstance(done, events.Done)
                failure, unsent = done.error, ""
            except RefusedError as refusal:
                chat.return_queued()
                chat.refuse(prefix + unsent, refusal)
                return False
            except agent.EngineError as error:  # before the task was taken
                done, failure = None, error
                self._say(str(error), "error")
            if not (isinstance(failure, agent.EngineError) and await self._loading.recover(failure)):
                break
        is_over = isinstance(done, events.Done) and done.reason not in ("error", "cancelled")
        if not (is_over or chat.thread.was_stopped):  # what was sent after a stop is meant to run
            chat.return_queued()
        if unsent:
            chat.prompt.restore_text(prefix + unsent)
        if not chat.app.app_focus:
            chat.app.bell()
        return is_over

    async def run_command(self, command: str) -> None:
        if not command:
            raise RefusedError("Write the command after the !, as in: !git status")
        await self._chat.stream(partial(agent.run_command, self._chat.session, command))

    async def test(self, command: str) -> None:
        chat = self._chat
        result = await chat.stream(partial(agent.run_tests, chat.session, command))
        assert isinstance(result, events.TestResult)
        line = describe.test_line(None, result.outcome, result.detail)
        self._say(f"{line}.", "success" if result.outcome == "passed" else "warning")

    async def explore(self, question: str) -> None:
        await self._chat.stream(partial(agent.explore, self._chat.session, question))

    async def new_conversation(self) -> None:
        session = self._chat.session
        await self._chat.thread.run(session.new_conversation)
        self._chat.transcript.clear()
        self._chat.last_strategy = None
        self._say(f"A new conversation.{' Your unapplied changes are kept.' if session.copy.patch.files else ''}")

    async def compact(self) -> None:
        session = self._chat.session
        agent.compact(session)
        tokens = session.history.context_tokens
        self._say(f"The context, now {tokens:,} tokens, will be compacted with your next message.")
