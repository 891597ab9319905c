"""Reviewing, applying and taking back."""

from functools import partial

from edgekit.ops import changes
from edgekit.system.display import counted, some_names
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.tui.chat import ChatScreen
from edgekit.tui.pasting import typed_path
from edgekit.tui.review import ReviewScreen
from edgekit.workspace.hunks import HunkId
from edgekit.workspace.patch import Patch


class ReviewFlow:
    def __init__(self, chat: ChatScreen) -> None:
        self._chat = chat
        self._say, self._run = chat.transcript.say, chat.thread.run
        self._marked: tuple[bytes, set[HunkId]] = b"", set()  # a patch, and what the user has rejected of it

    async def review(self) -> str | None:
        """Gives what the user wants the model to change, if anything."""
        chat = self._chat
        screen = ReviewScreen(self._patch(), await self._run(chat.session.environment.tests.summary), self._rejected())
        if not (decision := await chat.app.push_screen_wait(screen)):
            return None
        actions = {"apply": self.apply, "discard": self.discard, "undo": self.undo, "revise": self._reject}
        await actions[decision.action]()
        return decision.request

    async def apply(self) -> None:
        session = self._chat.session
        await self._reject()
        files = counted(len(self._patch().files), "file")
        self._chat.activity.show("Applying")
        try:
            await self._run(partial(changes.apply, session))
        except EdgekitError as error:
            raise EdgekitError(f"{error} The patch is saved in {session.copy.patch_file}") from None
        self._say(f"Applied the changes to {files}. /undo takes that back.", "success")

    async def discard(self) -> None:
        files = counted(len(self._patch().files), "file")
        await self._run(partial(changes.discard, self._chat.session))
        self._say(f"Discarded the changes to {files}. /undo brings them back.")

    async def undo(self) -> None:
        session = self._chat.session
        if not session.copy.undoable:
            raise RefusedError("There is nothing to undo.")
        self._chat.activity.show("Undoing")
        undone = await self._run(partial(changes.step, session, "undo"))
        self._say(f"{undone.summary} /redo reverses that.", "success")

    async def redo(self) -> None:
        self._chat.activity.show("Redoing")
        redone = await self._run(partial(changes.step, self._chat.session, "redo"))
        self._say(redone.summary, "success")

    async def include(self, name: str) -> None:
        found = await self._run(partial(changes.include, self._chat.session.copy, str(typed_path(name))))
        self._say(f"Now in the patch: {some_names(found)}", "success")

    async def _reject(self) -> None:
        if rejected := self._rejected():
            await self._run(partial(changes.reject, self._chat.session, rejected))
            self._marked = b"", set()
            self._say(f"Took out {counted(len(rejected), 'rejected hunk')}.")

    def _patch(self) -> Patch:
        if not (patch := self._chat.session.copy.patch).files:
            raise RefusedError("There are no unapplied changes.")
        return patch

    def _rejected(self) -> set[HunkId]:
        if self._marked[0] != (content := self._patch().content):
            self._marked = content, set()
        return self._marked[1]
