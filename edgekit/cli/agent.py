"""Commands that run the agent."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgekit.cli import options
from edgekit.cli.output import progress_bars, say_json, warn
from edgekit.errors import EdgekitError, RefusedError

if TYPE_CHECKING:
    from edgekit.agent.events import Event
    from edgekit.agent.session import Options, Session

_agent_options = options.together(
    click.option("--model", metavar="MODEL", help="A GGUF file or a catalog name; else the default model."),
    click.option("--repo", "repository", type=options.UserPath(), default=".", metavar="DIR", help="The project."),
    click.option("--patch", type=options.UserPath(), metavar="FILE", help="Also write the patch here."),
    click.option(
        "--sandbox",
        type=click.Choice(["auto", "bwrap", "none"], case_sensitive=False),
        default="auto",
        help="With none, commands can reach your files and the network.",
    ),
    click.option("--max-steps", type=click.IntRange(min=1), default=150, metavar="N", help="Model turns; else 150."),
    click.option("--think/--no-think", "thinking", default=True, help="Let the model reason first; on unless given."),
    click.option("--seed", type=click.IntRange(0, 2**31 - 1), metavar="N", help="Repeat the same sampling."),
    options.pins,
    options.reserve,
    options.text_only,
)


@click.command()
@_agent_options
def tui(model: str | None, patch: Path | None, **given: Any) -> None:
    """Work with the agent in a terminal interface."""
    from edgekit.agent.folder import check_patch_destination
    from edgekit.model import store
    from edgekit.model.header import read_header
    from edgekit.sandbox.listing import check_repository
    from edgekit.tui.app import EdgekitApp

    try:
        path = read_header(store.resolve(model)).path
    except store.NotInstalledError:
        if model:
            raise
        path = None
    check_repository(given["repository"])
    if patch:
        check_patch_destination(patch)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise RefusedError("The TUI needs a terminal. In a script, use `edgekit run TASK`.")
    app = EdgekitApp(path, _session_options(patch, given))
    try:
        app.run()
    finally:
        _point_to_patch(app.close_session())
    if app.return_value:
        raise app.return_value
    sys.exit(app.return_code)


@click.command()
@click.argument("task")
@_agent_options
@click.option("--apply", is_flag=True, help="Apply the patch to your files, if the model finishes.")
@options.as_json
def run(task: str, model: str | None, patch: Path | None, apply: bool, as_json: bool, **given: Any) -> None:
    """Give the agent one task, and get a patch.

    It works on a private copy of the project. The exit status is 0 only if the model finished.
    """
    from edgekit.agent import events
    from edgekit.agent.folder import check_patch_destination
    from edgekit.agent.session import Session, check_task
    from edgekit.cli.transcript import Transcript
    from edgekit.model import store

    check_task(task)
    if patch:
        check_patch_destination(patch)
    with progress_bars() as on_progress:
        session = Session(store.resolve(model), _session_options(patch, given), on_progress)
    with ExitStack() as ending, session, _stop_on_interrupt() as stop:
        ending.callback(_point_to_patch, session)
        for warning in session.warnings:
            warn(warning)
        transcript = Transcript(session.plan.summary)
        stream = session.ask(task, stop)
        for event in _applying(session, stream) if apply else stream:
            if as_json:
                say_json(events.as_json(event))
            else:
                transcript.show(event)
    sys.exit(0 if isinstance(event, events.Done) and event.reason == "finished" else 1)


def _point_to_patch(session: "Session | None") -> None:
    if session and session.apply_command:
        warn(f"The changes are saved, not applied. Review the patch, then run: {session.apply_command}")


def _session_options(patch: Path | None, given: dict[str, Any]) -> "Options":
    from edgekit.agent.session import Options
    from edgekit.profiles.layout import Pins

    pinned = {field.name: given.pop(field.name) for field in fields(Pins)}
    return Options(pins=Pins(**pinned), patch_copy=patch, **given)


def _applying(session: "Session", stream: Iterator["Event"]) -> Iterator["Event"]:
    """Hold the list of changes back until it is known whether they were applied."""
    from edgekit.agent.events import Changes, Done

    for event in stream:
        if not isinstance(event, Changes):
            yield event
            continue
        done = next(stream)
        assert isinstance(done, Done)
        if done.reason == "finished" and event.files:
            try:
                session.apply()
                event = replace(event, applied=True, patch=str(copy) if (copy := session.options.patch_copy) else None)
            except EdgekitError as error:
                done = replace(done, reason="error", message=str(error))
        yield from (event, done)


@contextmanager
def _stop_on_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl+C ends the task in good order, with its patch. A second one aborts."""
    stop = threading.Event()

    def interrupt(*_details: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, previous)
