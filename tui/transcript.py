"""The conversation on screen: one block for each thing said or done."""

from collections import deque
from collections.abc import Iterable
from time import thread_time

from textual.events import Click
from textual.timer import Timer

from edgekit.agent import describe, events
from edgekit.agent.tools.results import ResultData
from edgekit.system.display import counted
from edgekit.tui.blocks import Foldable, NoteBlock, ReasoningBlock, Tone, UserMessageBlock
from edgekit.tui.lines import Block, LineView
from edgekit.tui.markdown import AnswerBlock
from edgekit.tui.tool_call import ToolCallBlock
from edgekit.tui.tries import ProposalBlock, TryHeading, verdict_tone

_MOST_BLOCKS = 600
_MOST_ROWS = 2000
_MOST_FILES_LISTED = 10
_FRAME_SECONDS = 0.2
_REST = 60  # times as long as the last frame took, where the model needs the same cores
_ASIDES = {events.Reasoning: "Reasoning", events.CallDraft: "Tool call"}
_OUTCOMES: dict[events.Outcome, Tone] = {"passed": "success", "failed": "error", "not_run": "warning"}
_ONLY_ANSWERING = "Chat: the model answers, and changes no file."


class Transcript(LineView, can_focus=False):
    def __init__(self) -> None:
        super().__init__()
        self._said: deque[Block] = deque(maxlen=_MOST_BLOCKS)
        self._growing: tuple[type, ReasoningBlock | AnswerBlock] | None = None
        self._draft: Block | None = None
        self._call: ToolCallBlock | None = None
        self._proposal: ProposalBlock | None = None  # until its verdict
        self._is_answering = False
        self._unfolded = False
        self._following = True
        self._frame: Timer | None = None
        self._frame_seconds = _FRAME_SECONDS
        self._last_frame = thread_time()
        self.shares_cores = False
        self.last_answer: AnswerBlock | None = None

    def blocks(self) -> Iterable[Block]:
        context, rows, shown = self.context, 0, deque[Block]()
        for block in reversed(self._said):
            if rows > _MOST_ROWS:
                block.changed()  # lets go of its rows
            else:
                rows += len(block.rows(context))
                shown.appendleft(block)
        return shown

    def redraw(self) -> None:
        """It follows the end, unless the user has scrolled away: then the same text stays in view."""
        following, top = self._following, self.block_at(int(self.scroll_y))
        before = self.start_of(top) if top else None
        super().redraw()
        if following:
            self.follow()
        elif top and before is not None and (after := self.start_of(top)) is not None:
            self.scroll_relative(y=after - before, animate=False, immediate=True)

    def say(self, text: str, tone: Tone = "note") -> None:
        self._add(NoteBlock((text, tone)))

    def echo(self, message: str) -> None:
        self._add(UserMessageBlock(message))

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._following = new_value >= self.max_scroll_y

    def follow(self) -> None:
        self.scroll_end(animate=False, immediate=True)
        self._following = True

    def clear(self) -> None:
        self._said.clear()
        self.last_answer = None
        self.redraw()

    def toggle_folds(self) -> None:
        self._unfolded = not self._unfolded
        for block in self._said:
            if isinstance(block, Foldable):
                block.unfold(self._unfolded)
        self.redraw()

    def on_click(self, event: Click) -> None:
        block = self.block_at(int(self.scroll_y) + event.y)
        if isinstance(block, Foldable) and not self.screen.get_selected_text():
            block.unfold(not block.unfolded)
            self.redraw()

    def show(self, event: events.Event) -> None:
        match event:
            case events.Reasoning() | events.Text() | events.CallDraft():
                self._stream(type(event), event.text)
            case events.ToolCall():
                if self._draft and self._draft in self._said:  # a call that does not run stays as the model wrote it
                    self._said.remove(self._draft)
                self._begin(describe.display_call(event))
            case events.TestRun():
                self._begin(describe.CallDisplay("Tests", event.command, is_command=True))
            case events.ToolResult():
                self._finish(event.data or event.output, failed=event.is_error)
            case events.TestResult():
                self._finish(event.data or event.output or event.detail, failed=event.outcome != "passed")
            case events.ExplorerCall() if self._call:
                self._call.add_step(event)
                self._redraw_soon()
            case events.LiveOutput() if self._call:
                self._call.show_live(event.data.decode(errors="replace"))
                self._redraw_soon()
            case events.Try() | events.Piece() | events.Verdict():
                self._show_try(event)
            case _:
                self._show_harness(event)

    def recall(self, past: Iterable[events.Event | str]) -> None:
        """Show the end of a resumed conversation. A string is a message of the user's."""
        for item in past:
            if isinstance(item, str):
                self.echo(item)
            elif isinstance(item, events.Reasoning):
                self._add(ReasoningBlock("Reasoning", item.text))
            else:
                self.show(item)

    def _show_try(self, event: events.Try | events.Piece | events.Verdict) -> None:
        self._stop_growing()
        match event:
            case events.Try():
                self._add(TryHeading(event))
            case events.Piece():
                self._proposal = ProposalBlock(event)
                self._add(self._proposal)
            case events.Verdict() if self._proposal:
                self._judge(event)
            case events.Verdict():  # on a whole try with tools
                self.say(describe.verdict_line(event), verdict_tone(event))

    def _judge(self, verdict: events.Verdict) -> None:
        if self._proposal:
            self._proposal.finish(verdict)
            self._proposal = None
            self._redraw_soon()

    def _show_harness(self, event: events.Event) -> None:
        match event:
            case events.Start():
                self._is_answering = event.strategy == "answer"
                if self._is_answering:
                    self._add(NoteBlock((_ONLY_ANSWERING, "note"), spaced=False))
            case events.Notice():
                self._draft = None
                self.say(event.text, "warning")
            case events.TestsBefore():
                self.say(describe.tests_before_lines(event), "warning" if event.advice else "note")
            case events.Compacted():
                self.say(describe.compaction_line(event), "warning")
            case events.Changes() if (event.files or describe.review_warnings(event)) and not self._is_answering:
                self._add(NoteBlock(*_change_lines(event)))
            case events.Done():
                self._stop_growing()
                self._draft, self._is_answering = None, False
                self._finish("Cut short.", failed=True)
                self._judge(events.Verdict(kept=False, reason="it was cut short"))
                tone: Tone = "error" if event.reason == "error" else "warning"
                ending = [(event.message, tone)] if event.reason != "finished" else []
                speeds: list[tuple[str, Tone]] = [(describe.speeds(event), "note")] if event.steps else []
                self._add(NoteBlock(*ending, *speeds))

    def _stream(self, kind: type, text: str) -> None:
        if not self._growing or self._growing[0] is not kind:
            if not text.strip():
                return
            block = ReasoningBlock(_ASIDES[kind]) if kind in _ASIDES else AnswerBlock()
            self._add(block)
            self._growing = kind, block
            self._draft = block if kind is events.CallDraft else self._draft
            self.last_answer = block if isinstance(block, AnswerBlock) else self.last_answer
        self._growing[1].add(text)
        self._redraw_soon()

    def _begin(self, call: describe.CallDisplay) -> None:
        self._call = ToolCallBlock(call)
        self._add(self._call)

    def _finish(self, output: ResultData | str, *, failed: bool) -> None:
        if self._call:
            self._call.finish(output, failed=failed)
            self._call = None
            self._redraw_soon()

    def _stop_growing(self) -> None:
        if self._growing and isinstance(self._growing[1], ReasoningBlock):
            self._growing[1].finish()
        self._growing = None

    def _add(self, block: Block) -> None:
        self._stop_growing()
        if isinstance(block, Foldable):
            block.unfold(self._unfolded)
        if self._proposal and isinstance(block, ReasoningBlock | AnswerBlock | ToolCallBlock):
            self._proposal.add(block)
        else:
            self._said.append(block)
        if self._frame:
            self._frame.stop()
        self._frame = None
        self.call_later(self._next_frame)

    def _redraw_soon(self) -> None:
        self._frame = self._frame or self.set_timer(self._frame_seconds, self._next_frame)

    def _next_frame(self) -> None:
        spent, self._last_frame = thread_time() - self._last_frame, thread_time()
        self._frame_seconds = min(1, max(_FRAME_SECONDS, _REST * spent * self.shares_cores))
        self._frame = None
        self.redraw()


def _change_lines(changes: events.Changes) -> Iterable[tuple[str, Tone]]:
    if changes.files:
        yield f"{counted(len(changes.files), 'file')} changed, not yet applied (Ctrl+R reviews):", "plain"
        yield from ((f"  {describe.file_line(change)}", "plain") for change in changes.files[:_MOST_FILES_LISTED])
        if (rest := len(changes.files) - _MOST_FILES_LISTED) > 0:
            yield f"  and {rest:,} more", "plain"
        yield describe.test_report(changes.tests), _OUTCOMES[changes.tests.outcome]
    yield from ((line, "warning") for line in describe.review_warnings(changes)[-_MOST_FILES_LISTED:])
