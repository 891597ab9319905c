"""The agent's events as plain lines in a terminal or a log."""

import sys
from textwrap import indent

import click

from edgekit.agent import describe, events
from edgekit.system.display import counted, printable


class TranscriptPrinter:
    def __init__(self, plan_summary: str) -> None:
        self._plan_summary = plan_summary
        self._streaming: type[events.Event] | None = None  # the kind of text on the unfinished line
        self._shows_prefill = False
        self._draft = ""

    def show(self, event: events.Event) -> None:
        self._clear_prefill()
        match event:
            case events.Start():
                self._line(f"{event.model} {event.file_type}: {self._plan_summary}. Sandbox: {event.sandbox}.")
                if event.strategy != "answer":
                    self._line(f"Strategy: {event.strategy}.")
                self._line(f"When the model is done: {event.test_command}\n" if event.test_command else "")
            case events.Prefill() if sys.stderr.isatty():
                click.echo(f"Reading {event.done:,} of {event.total:,} tokens", nl=False, err=True)
                self._shows_prefill = True
            case events.Reasoning() | events.Text():
                self._stream(event)
            case events.Progress():
                self._line(f"{event.stage}...")
            case events.CallDraft():
                self._draft += event.text
            case events.ToolCall():
                self._draft = ""
                self._call(describe.display_call(event))
            case events.ToolResult():
                self._line(indent(event.output.rstrip(), "  ") + "\n", fg="red" if event.is_error else None)
            case events.Notice():
                # A call that did not run is shown as the model wrote it.
                self._line(f"{self._draft}\n! {event.text}\n".lstrip(), fg="yellow")
                self._draft = ""
            case _:
                self._show_harness(event)

    def _show_harness(self, event: events.Event) -> None:
        match event:
            case events.ExplorerCall():
                self._line(f"  > {describe.display_call(event).title}")
            case events.Compacted():
                self._line(f"! {describe.compaction_line(event)}\n", fg="yellow")
            case events.Try():
                self._line(f"\n{describe.try_line(event)}", bold=True)
            case events.Piece():
                self._line(f"> {describe.piece_line(event)}", bold=True)
            case events.Verdict():
                self._line(describe.verdict_line(event), fg="green" if event.kept else "yellow")
            case events.TestsBefore():
                self._line(f"{describe.tests_before_lines(event)}\n", fg="yellow" if event.advice else None)
            case events.TestRun():
                self._line(f"\n> Testing: {event.command}", bold=True)
            case events.TestResult():
                self._line(indent(event.output, "  "), fg="red" if event.outcome == "failed" else None)
            case events.Changes():
                self._changes(event)
            case events.Done():
                self._line(
                    f"{event.message} ({describe.speeds(event)})", fg=None if event.reason == "finished" else "red"
                )

    def _call(self, call: describe.CallDisplay) -> None:
        self._line(f"> {call.title}", bold=True)
        for mark, text, colour in (("-", call.removed, "red"), ("+", call.added, "green"), (" ", call.body, None)):
            for line in (text or "").splitlines():
                self._line(f"  {mark}{line}", fg=colour)

    def _changes(self, changes: events.Changes) -> None:
        self._line("")
        heading = f"{counted(len(changes.files), 'file')} changed:" if changes.files else "No files changed."
        self._line(heading, bold=True)
        for change in changes.files:
            self._line(f"  {describe.file_line(change)}")
        for line in describe.review_warnings(changes):
            self._line(line, fg="yellow")
        if changes.files or changes.tests.outcome != "not_run":
            colour = {"passed": "green", "failed": "red", "not_run": "yellow"}[changes.tests.outcome]
            self._line(describe.test_report(changes.tests), fg=colour)
        if changes.applied:
            self._line("The changes are applied to your files.")

    def _stream(self, event: events.Reasoning | events.Text) -> None:
        if self._streaming not in (None, type(event)):
            click.echo("\n")
        self._streaming = type(event)
        click.secho(printable(event.text), nl=False, dim=isinstance(event, events.Reasoning))

    def _line(self, text: str, *, fg: str | None = None, bold: bool = False) -> None:
        if self._streaming:
            click.echo()
            self._streaming = None
        click.secho(printable(text), fg=fg, bold=bold)

    def _clear_prefill(self) -> None:
        if self._shows_prefill:
            click.echo("\r\x1b[K", nl=False, err=True)
            self._shows_prefill = False
