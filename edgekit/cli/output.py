"""Results go to stdout; progress and warnings go to stderr."""

import json
import signal
import sys
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import click

from edgekit.system import progress
from edgekit.system.display import file_name, one_line, printable

if TYPE_CHECKING:
    import rich.progress


def say(text: str = "") -> None:
    click.echo(printable(text))


def say_json(value: object) -> None:
    click.echo(json.dumps(value))


def say_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields)) + 2
    for name, value in fields.items():
        say(f"{name:{width}}{file_name(str(value))}")  # or a line break in a value would forge a row


def say_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Collection[int] = (0,)) -> None:
    """Columns are aligned right, except those numbered in `left`."""
    lines = [[one_line(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (f"{cell:{'<' if index in left else '>'}{widths[index]}}" for index, cell in enumerate(line))
        say("  ".join(cells).rstrip())


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def warn(text: str) -> None:
    click.secho(printable(text), fg="yellow", err=True)


class Reporter:
    """Shows a job's progress, notes and warnings, and ignores its other events.

    A terminal gets a bar with the time left for each stage. A log gets a line as each stage begins.
    """

    def __init__(self) -> None:
        self._bars: rich.progress.Progress | None = None
        self._stages: dict[str, rich.progress.TaskID] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.end_bars()

    def __call__(self, event: object) -> None:
        if isinstance(event, progress.Progress):
            self._show_progress(event)
            return
        self.end_bars()
        if isinstance(event, progress.Info):
            note(event.text)
        elif isinstance(event, progress.Warning):
            warn(event.text)

    def end_bars(self) -> None:
        if self._bars and self._bars.live.is_started:
            self._bars.stop()
        self._bars, self._stages = None, {}

    def _show_progress(self, event: progress.Progress) -> None:
        bars = self._bars = self._bars or _new_bars()
        if event.stage not in self._stages:
            if bars.disable:
                note(f"{event.stage}...")
            bars.start()
            self._stages[event.stage] = bars.add_task(printable(event.stage), clock="")
        clock = "left" if event.done < event.total else ""
        bars.update(self._stages[event.stage], completed=event.done, total=event.total, clock=clock)


def _new_bars() -> "rich.progress.Progress":
    from rich import progress as columns  # slow to import
    from rich.console import Console

    return columns.Progress(
        columns.TextColumn("{task.description}", markup=False),
        columns.BarColumn(),
        columns.TaskProgressColumn(),
        columns.TimeRemainingColumn(elapsed_when_finished=True),
        columns.TextColumn("{task.fields[clock]}"),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        speed_estimate_period=600,  # one large tensor can take a minute
    )


@contextmanager
def stop_on_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl+C ends the work in good order. A second one aborts."""
    stop = threading.Event()

    def interrupt(*_details: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, previous)
