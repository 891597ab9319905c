"""A session's events as an editor's updates. Editors render Markdown, so all outside text is fenced."""

import secrets
from collections.abc import Iterator
from pathlib import Path

from acp import schema

from edgekit.agent import describe, events
from edgekit.ops.agent import fenced
from edgekit.system.display import one_line, printable
from edgekit.workspace import hunks
from edgekit.workspace.patch import Patch

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.UsageUpdate
    | schema.AvailableCommandsUpdate
)
Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

_KINDS: dict[str, schema.ToolKind] = {
    **dict.fromkeys(("Glob", "Grep", "Explore"), "search"),
    "Read": "read",
    "Write": "edit",
    "Edit": "edit",
    "Bash": "execute",
    "Checklist": "think",
}


class Updates:
    """Remembers the call that is running. The model's own ids can repeat between tries, so each gets a new one."""

    def __init__(self, repository: Path, context: int) -> None:
        self._repository, self._context = repository, context
        self.call_id = ""
        self._diffs: list[Content] = []

    def of(self, event: events.Event | str) -> Iterator[Update]:
        """A string is an earlier message of the user's."""
        match event:
            case str():
                yield schema.UserMessageChunk(content=_text(event))
            case events.Text() if event.text:
                yield schema.AgentMessageChunk(content=_text(event.text))
            case events.Reasoning() if event.text:
                yield schema.AgentThoughtChunk(content=_text(event.text))
            case events.Step():
                yield schema.UsageUpdate(used=event.context_tokens, size=self._context)
            case events.ToolCall():
                yield self._call(event)
            case events.TestRun():
                yield self.start(f"Testing: {event.command}", "execute")
            case events.ToolResult():
                shown: list[Content] = self._diffs if self._diffs and not event.is_error else [output(event.output)]
                yield self.end(shown, has_failed=event.is_error)
            case events.TestResult():
                yield self.end([output(event.output or event.detail)], has_failed=event.outcome != "passed")
            case _ if words := _in_words(event):
                yield remark(words)

    def start(self, title: str, kind: schema.ToolKind, content: list[Content] | None = None) -> schema.ToolCallStart:
        self.call_id, self._diffs = secrets.token_hex(8), content or []
        return schema.ToolCallStart(
            tool_call_id=self.call_id, title=one_line(title), kind=kind, status="in_progress", content=[*self._diffs]
        )

    def end(self, content: list[Content], *, has_failed: bool) -> schema.ToolCallProgress:
        status: schema.ToolCallStatus = "failed" if has_failed else "completed"
        return schema.ToolCallProgress(tool_call_id=self.call_id, status=status, content=[*content])

    def _call(self, call: events.ToolCall) -> schema.ToolCallStart:
        shown, diffs = describe.display_call(call), list[Content]()
        if shown.added is not None:
            diffs.append(_diff(self._repository / shown.subject, shown.removed, shown.added))
        return self.start(shown.title, _KINDS.get(call.name, "other"), diffs)


def remark(words: str) -> schema.AgentMessageChunk:
    """What edgekit says itself."""
    return schema.AgentMessageChunk(content=_text(f"\n\n{fenced(words)}\n\n"))


def output(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=_text(fenced(text.rstrip())))


def patch_diffs(patch: Patch, repository: Path) -> Iterator[Content]:
    """One for each hunk. They come from the patch and not the files, so they show just what an apply would do."""
    for diff in hunks.split(patch):
        for hunk in diff.hunks:
            lines = hunk.decode(errors="replace").split("\n")[1:]
            old, new = ("".join(f"{line[1:]}\n" for line in lines if line[:1] in (" ", mark)) for mark in "-+")
            yield _diff(repository / diff.change.path, None if diff.change.status == "added" else old, new)


def _diff(path: Path, old: str | None, new: str) -> schema.FileEditToolCallContent:
    return schema.FileEditToolCallContent(
        path=printable(str(path)), old_text=old and printable(old), new_text=printable(new)
    )


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=printable(text))


def _in_words(event: events.Event) -> str:
    match event:
        case events.Notice() | events.Warning():
            return event.text
        case events.Compacted():
            return describe.compaction_line(event)
        case events.Try():
            return describe.try_line(event)
        case events.Piece():
            return describe.piece_line(event)
        case events.Verdict():
            return describe.verdict_line(event)
        case events.TestsBefore():
            return describe.tests_before_lines(event)
        case events.Done() if event.reason not in ("finished", "cancelled", "error"):
            return event.message
    return ""
