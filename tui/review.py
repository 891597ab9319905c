"""The patch, for the user to accept by file and by hunk."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import Screen
from textual.widgets import OptionList

from edgekit.agent import describe
from edgekit.agent.events import TestSummary
from edgekit.ops.changes import save_patch
from edgekit.system.display import counted
from edgekit.system.errors import EdgekitError, from_os_error
from edgekit.tui.dialogs import QuestionScreen
from edgekit.tui.diff import DiffView
from edgekit.tui.pasting import typed_path
from edgekit.tui.widgets import KeyHints, PlainText, plain
from edgekit.workspace import hunks
from edgekit.workspace.hunks import HunkId
from edgekit.workspace.patch import Patch

_KEYS = {"←→": "file", "Tab": "hunk", "Space": "reject/accept", "F": "whole file", "↑↓": "scroll", "Esc": "later"}
_DECISIONS = {"Ctrl+Y": "apply", "Ctrl+E": "ask for changes", "Ctrl+S": "save", "Ctrl+X": "discard", "Ctrl+Z": "undo"}


@dataclass(frozen=True)
class Decision:
    action: Literal["apply", "discard", "undo", "revise"]
    request: str = ""


class ReviewScreen(Screen[Decision | None]):
    AUTO_FOCUS = "DiffView"
    # No letter decides anything: this opens by itself, perhaps just as the user starts to type.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+y", "decide('apply')"),
        Binding("ctrl+x", "decide('discard')"),
        Binding("ctrl+z", "decide('undo')"),
        Binding("ctrl+e", "revise"),
        Binding("ctrl+s", "save"),
        Binding("escape", "dismiss"),
        Binding("right", "move_file(1)", priority=True),
        Binding("left", "move_file(-1)", priority=True),
        Binding("tab", "move_hunk(1)", priority=True),
        Binding("shift+tab", "move_hunk(-1)", priority=True),
        Binding("space", "toggle_hunk"),
        Binding("f,F", "toggle_file"),
    ]

    def __init__(self, patch: Patch, tests: TestSummary, rejected: set[HunkId]) -> None:
        """`rejected` is changed in place, so that the marks outlast the screen."""
        super().__init__()
        self._patch, self._tests, self._rejected = patch, tests, rejected
        self._diffs = hunks.split(patch)
        self._file = self._hunk = 0
        self._title = PlainText(id="title")
        self._outcome = PlainText()
        self._files = OptionList(*map(self._file_line, range(len(self._diffs))), compact=True)
        self._files.can_focus = False
        self._diff = DiffView()

    def compose(self) -> ComposeResult:
        yield self._title
        with VerticalScroll(id="findings", can_focus=False):
            yield self._outcome
            yield PlainText("\n".join(self._cautions()), classes="warning")
        yield from (self._files, self._diff, KeyHints(_KEYS), KeyHints(_DECISIONS))

    def on_mount(self) -> None:
        self._show()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.action_move_file(event.option_index - self._file)

    def action_move_file(self, step: int) -> None:
        self._file, self._hunk = (self._file + step) % len(self._diffs), 0
        self._show()

    def action_move_hunk(self, step: int) -> None:
        self._hunk += step
        if not 0 <= self._hunk < self._diffs[self._file].parts:
            self._file = (self._file + step) % len(self._diffs)
            self._hunk = 0 if step > 0 else self._diffs[self._file].parts - 1
        self._show()

    def action_toggle_hunk(self) -> None:
        self._toggle({(self._file, self._hunk)})

    def action_toggle_file(self) -> None:
        self._toggle(self._parts(self._file))

    def action_decide(self, action: Literal["apply", "discard", "undo"]) -> None:
        if action == "apply" and not hunks.without(self._patch, self._rejected):
            self.notify("Everything is rejected. Accept something, or discard with Ctrl+X.", severity="warning")
        else:
            self.dismiss(Decision(action))

    @work
    async def action_revise(self) -> None:
        first = " What you rejected is taken out first." if self._rejected else ""
        if request := await self.app.push_screen_wait(QuestionScreen(f"What should the model change?{first}")):
            self.dismiss(Decision("revise", request))

    @work
    async def action_save(self) -> None:
        question, name = "Save the accepted changes, for `git apply`, as:", "changes.patch"
        while typed := await self.app.push_screen_wait(QuestionScreen(question, name)):
            try:
                name, path = typed, typed_path(typed)
                save_patch(self._patch, self._rejected, path)
            except (EdgekitError, OSError) as error:
                question = str(from_os_error(error) if isinstance(error, OSError) else error).replace("--patch", "it")
            else:
                self.notify(str(plain(f"Saved {path.absolute()}")), markup=False)
                return

    def _cautions(self) -> Iterable[str]:
        """Each flag also stands by its file, so a long list can be cut."""
        review_warnings = describe.review_warnings(self._patch)
        flags = sum(bool(change.flag) for change in self._patch.files)
        return (
            review_warnings
            if flags <= 2
            else [f"Look closely at the {flags} files marked with !", *review_warnings[flags:]]
        )

    def _parts(self, file: int) -> set[HunkId]:
        return {(file, hunk) for hunk in range(self._diffs[file].parts)}

    def _toggle(self, parts: set[HunkId]) -> None:
        if parts <= self._rejected:
            self._rejected -= parts
        else:
            self._rejected |= parts
        self._files.replace_option_prompt_at_index(self._file, self._file_line(self._file))
        self._show()

    def _file_line(self, file: int) -> Content:
        parts, change = self._parts(file), self._diffs[file].change
        mark = "✗" if parts <= self._rejected else "~" if parts & self._rejected else "✓"
        return plain(f"{mark} {'! ' if change.flag else ''}{describe.file_line(change)}")

    def _show(self) -> None:
        rejected = f", {counted(len(self._rejected), 'hunk')} rejected" if self._rejected else ""
        self._title.show(f"Review: {counted(len(self._diffs), 'file')} changed{rejected}. Yours are untouched so far.")
        stale = "\nThat was with the hunks that you rejected." if rejected and self._tests.outcome != "not_run" else ""
        self._outcome.show(describe.test_report(self._tests) + stale)
        is_clean = self._tests.outcome == "passed" and not (self._tests.changed or stale)
        self._outcome.set_classes("success" if is_clean else "error" if self._tests.outcome == "failed" else "warning")
        self._files.highlighted = self._file
        marked = {hunk for file, hunk in self._rejected if file == self._file}
        self._diff.show(self._diffs[self._file], self._hunk, marked)
