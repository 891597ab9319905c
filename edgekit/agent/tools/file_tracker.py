"""What the model has read, written and edited, which Read, Write and Edit share."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from edgekit.agent.tools.output import OMISSION, whole_lines
from edgekit.agent.tools.replacement import Replacement
from edgekit.agent.tools.seen_lines import SeenLines
from edgekit.agent.tools.tree import FileTree
from edgekit.chat.messages import ToolCall
from edgekit.code.syntax import syntax_error


class FileTracker:
    def __init__(self, tree: FileTree) -> None:
        self._tree = tree
        self._broken: set[Path] = set()
        self.seen = SeenLines()
        # The edits made to each file, each with the hash of what the file held before, if that is known.
        self._edits: dict[str, dict[Replacement, int | None]] = {}

    def note_write(self, name: str) -> None:
        self.seen.note_write(name)
        self._edits.pop(name, None)

    def note_edit(self, name: str, replacement: Replacement, before: bytes | None) -> None:
        self._edits.setdefault(name, {})[replacement] = None if before is None else hash(before)

    def was_applied(self, name: str, replacement: Replacement, data: bytes) -> bool:
        """Whether this edit was made before, and has not been undone since."""
        earlier = self._edits.get(name, {})
        return replacement in earlier and earlier[replacement] != hash(data)

    def syntax_warning(self, path: Path, before: bytes, after: bytes) -> str | None:
        """Names a new syntax error. A file that never parsed may be JSON with comments, or for a newer Python."""
        error = syntax_error(path.name, after)
        if error and (path in self._broken or not before or not syntax_error(path.name, before)):
            self._broken.add(path)
            return f"The file now has a syntax error: {error}"
        self._broken.discard(path)
        return None

    def forget(self, names: set[str]) -> None:
        self.seen.forget(names)
        for name in names:
            self._edits.pop(name, None)

    def forget_all(self) -> None:
        self.seen.forget_all()
        self._edits.clear()

    def replay(self, successes: Iterable[tuple[ToolCall, str]]) -> None:
        """Take in the calls that succeeded before the session was resumed, in order, each with its output."""
        for call, output in successes:
            if call.name in ("Read", "Write", "Edit"):
                with suppress(OSError, ValueError):  # the file is gone, or is no text by now
                    self._replay(call, output)

    def _replay(self, call: ToolCall, output: str) -> None:
        given = call.arguments["file_path"]
        name = self._tree.name_of(given)
        if call.name == "Write":
            self.note_write(name)
        elif call.name == "Edit":
            self.note_edit(name, Replacement(call.arguments["old_string"], call.arguments["new_string"]), None)
        else:
            # A reading that ran to the end tells how long the file was then. Others must do with its length now.
            shown, limit = whole_lines(output), call.arguments.get("limit", 0)
            if shown and len(shown) != limit and not OMISSION.search(output):
                self.seen.note_read(name, shown[-1], output)
            else:
                self.seen.note_read(name, len(self._tree.lines(given)), output)
