"""What the session's thread does for an editor: open a session, run a prompt, and offer the patch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acp import schema

from edgekit.acp.editor import Editor
from edgekit.acp.prompts import read_prompt
from edgekit.acp.updates import Updates, output, patch_diffs, remark
from edgekit.agent import describe, events
from edgekit.ops import agent, changes, models, sessions
from edgekit.session.options import SessionOptions
from edgekit.system.display import counted
from edgekit.system.errors import EdgekitError, RefusedError

_APPLY = schema.AvailableCommand(name="apply", description="Review the changes that are not applied yet")
_STOP_REASONS: dict[events.Reason, schema.StopReason] = {"max_steps": "max_turn_requests", "context_full": "max_tokens"}


class Turns:
    """One session is open at a time, since each loads the model. The others are resumed when their turn comes."""

    def __init__(self, model: str | None, base_url: str | None, options: SessionOptions) -> None:
        self._model, self._base_url, self._options = model, base_url, options
        self.session: agent.Session | None = None
        self._known: dict[str, Path] = {}  # each session's project
        self._warnings: list[events.Warning] = []  # from while no editor listens
        self._listener: tuple[Editor, Updates] | None = None

    def close(self) -> None:
        session, self.session = self.session, None
        if session:
            session.close()

    def new(self, folder: str, *, has_servers: bool) -> str:
        session = self._open(Path(folder), None)
        self._known[session.name] = session.copy.repository
        if has_servers:
            self._warnings.append(events.Warning("The editor's MCP servers are not used; see docs/editors.md."))
        return session.name

    def load(self, session_id: str, folder: str, editor: Editor | None) -> None:
        """With an editor, the conversation is shown again."""
        if session_id not in self._known:
            saved = sessions.find(session_id, Path(folder))
            if (saved.folder.name, saved.repository) != (session_id, Path(folder).resolve()):
                raise RefusedError(f"Session {saved.folder.name} works on {saved.repository}. Resume it there.")
            self._known[session_id] = saved.repository
        session = self._current(session_id)
        if editor:
            updates = Updates(session.copy.repository, session.backend.context)
            for event in agent.recall(session):
                editor.send(*updates.of(event))
            if session.copy.patch.files:
                _remind(editor)

    def prompt(self, session_id: str, blocks: Sequence[object], editor: Editor) -> schema.StopReason:
        session = self._current(session_id)
        message, texts = read_prompt(blocks, session.copy.repository)
        updates = Updates(session.copy.repository, session.backend.context)
        reason: events.Reason = "finished"
        self._listener = editor, updates
        try:
            while self._warnings:
                self._on_event(self._warnings.pop(0))
            if message != f"/{_APPLY.name}":
                reason = self._work(session, message, texts, editor)
            elif not session.copy.patch.files:
                editor.send(remark("No changes are waiting to be applied."))
            if session.copy.patch.files and not editor.stop.is_set():
                _offer_patch(session, editor, updates)
            if session.copy.patch.files:
                _remind(editor)
        finally:
            self._listener = None
        return "cancelled" if editor.stop.is_set() else _STOP_REASONS.get(reason, "end_turn")

    def _work(self, session: agent.Session, message: str, texts: dict[str, str], editor: Editor) -> events.Reason:
        for event in agent.run_task(session, message, editor.stop, texts=texts):
            self._on_event(event)
        assert isinstance(event, events.Done)
        if event.reason == "error":
            raise EdgekitError(event.message)
        return event.reason

    def _current(self, session_id: str) -> agent.Session:
        if session_id not in self._known:
            raise RefusedError(f"There is no session {session_id!r}. Start a new one.")
        if self.session and self.session.name == session_id:
            return self.session
        return self._open(self._known[session_id], session_id)

    def _open(self, repository: Path, name: str | None) -> agent.Session:
        options = sessions.check_options(replace(self._options, repository=repository, name=name))
        # A session that had no task was not saved.
        resume = name if name and sessions.is_saved(name) else None
        if resume:
            sessions.check_resumable(saved := sessions.find(resume, repository))
            options = options.resuming(resume)
        is_named = self._model or self._base_url or not resume
        model = models.find_chat_model(self._model, self._base_url) if is_named else sessions.model_of(saved)
        self.close()
        self._warnings.clear()
        self.session = agent.open_session(model, options, self._on_event, can_ask=True)
        return self.session

    def _on_event(self, event: events.Event) -> None:
        if not self._listener:
            self._warnings += [event] if isinstance(event, events.Warning) else []
            if isinstance(event, events.ApprovalRequest):
                event.answer.set_result(False)
            return
        editor, updates = self._listener
        if isinstance(event, events.ApprovalRequest):
            where = "in the sandbox" if event.is_confined else "with NO SANDBOX"
            call = schema.ToolCallUpdate(tool_call_id=updates.call_id, content=[output(event.command)])
            event.answer.set_result(editor.choose(call, f"Run it {where}", {"reject": "Do not run it"}) == "allow")
        else:
            editor.send(*updates.of(event))


def _offer_patch(session: agent.Session, editor: Editor, updates: Updates) -> None:
    patch, made = session.copy.patch, session.environment.changes()
    lines = [*map(describe.file_line, made.files), *describe.review_warnings(made), describe.test_report(made.tests)]
    content = [output("\n".join(lines)), *patch_diffs(patch, session.copy.repository)]
    editor.send(start := updates.start(f"Apply the changes to {counted(len(patch.files), 'file')}", "edit", content))
    call = schema.ToolCallUpdate(tool_call_id=start.tool_call_id, title=start.title, kind="edit", content=[*content])
    choice = editor.choose(call, "Apply to my files", {"keep": "Not now", "discard": "Discard the changes"})
    is_applied = False
    try:
        if choice == "allow":
            changes.apply(session)
            is_applied = True
        elif choice == "discard":
            changes.discard(session)
    except EdgekitError as error:
        editor.send(remark(str(error)))
    editor.send(updates.end(content, has_failed=not is_applied))


def _remind(editor: Editor) -> None:
    commands = schema.AvailableCommandsUpdate(available_commands=[_APPLY])
    editor.send(commands, remark("The changes are saved, not applied. Send /apply to review them."))
