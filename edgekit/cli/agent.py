"""Commands that run the agent."""

import os
import shlex
import stat
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from edgekit.cli import completion, inputs, options
from edgekit.cli.output import Reporter, note, say_json, stop_on_interrupt, warn
from edgekit.session.options import SessionOptions
from edgekit.system import config
from edgekit.system.errors import RefusedError

if TYPE_CHECKING:
    from edgekit.ops.agent import Session
    from edgekit.ops.models import ModelSource

_work_options = options.together(
    click.option("--test", metavar="CMD", help="Run this when the model is done; else a command that is detected."),
    click.option("--no-test", is_flag=True, help="Run no tests."),
    options.sandbox,
    click.option("--sandbox-image", metavar="IMAGE", help="Use Docker, with this image of the project's environment."),
    click.option("--read-only", type=options.UserPath(), multiple=True, metavar="PATH", help="Let commands read this."),
    click.option("--carry", multiple=True, metavar="PATTERN", help="Copy these ignored files too; never in the patch."),
    click.option("--include", multiple=True, metavar="PATTERN", help="Keep these built or ignored files in the patch."),
    click.option("--max-steps", type=click.IntRange(min=1), metavar="N", help="Model turns; else 150."),
    options.strategy,
    options.reasoning,
    options.prompting,
    click.option("--explore/--no-explore", default=None, help="Give the model a helper that searches."),
    click.option(
        "--explorer",
        "explorer_model",
        metavar="MODEL",
        shell_complete=completion.models,
        help="Load this model too, as that helper.",
    ),
    click.option("--checklist/--no-checklist", default=None, help="Have the model plan its steps first."),
    click.option("--grep/--no-grep", default=None, help="Give the model the Grep tool; on but for FrogNano."),
    click.option("--mcp/--no-mcp", default=None, help="Give the model the tools of the config file's servers."),
)
_agent_options = options.together(
    click.option("--patch", "patch_copy", type=options.UserPath(), metavar="FILE", help="Also write the patch here."),
    click.option(
        "--resume",
        is_flag=False,
        flag_value="last",
        metavar="[ID]",
        shell_complete=completion.sessions,
        help="Go on with a session; else the last one.",
    ),
    _work_options,
    options.session,
)
_confirm = click.option("--confirm/--no-confirm", default=False, help="Ask before each of the model's commands.")


@click.command()
@_confirm
@_agent_options
def tui(
    model: str | None,
    base_url: str | None,
    explorer_model: str | None,
    repo: Path | None,
    no_test: bool,
    chosen: SessionOptions,
) -> None:
    """Work with the agent in a terminal interface."""
    from edgekit.ops import models
    from edgekit.tui.app import EdgekitApp

    path, chosen = _resolve(model, base_url, explorer_model, repo, no_test, chosen)
    path = path or models.find_default()
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        if isinstance(path, Path):  # in a terminal, this check waits until the prompt is up
            models.check(path)
        raise RefusedError("The TUI needs a terminal. In a script, use `edgekit run TASK`.")
    app = EdgekitApp(path, chosen)
    try:
        app.run()
    finally:
        for session in app.close_sessions():
            _say_what_is_left(session, "edgekit")
    if app.return_value:
        raise app.return_value
    sys.exit(app.return_code)


@click.command()
@click.argument("task", required=False)
@_agent_options
@click.option("--apply", is_flag=True, help="Apply the patch to your files, if the model finishes.")
@inputs.attach
@options.as_json
def run(
    task: str | None,
    model: str | None,
    base_url: str | None,
    explorer_model: str | None,
    repo: Path | None,
    no_test: bool,
    chosen: SessionOptions,
    apply: bool,
    attached: tuple[str, ...],
    as_json: bool,
) -> None:
    """Give the agent one task, and get a patch.

    It works on a private copy of the project. With --resume, the task is a follow-up, and may be left out.
    A TASK of - is read from standard input.
    The exit status is 0 only if the model finished, and the tests named by --test passed.
    """
    from edgekit.agent import events
    from edgekit.cli.transcript import TranscriptPrinter
    from edgekit.ops import agent, models

    task, texts = inputs.read(task, attached)
    if task is not None or texts or not chosen.resume:
        agent.check_message(task or "")
    path, chosen = _resolve(model, base_url, explorer_model, repo, no_test, chosen)
    with Reporter() as reporter:
        path = path or models.find(None)
        session = agent.open_session(path, chosen, reporter, loader=agent.served_loader(path, chosen))
    with ExitStack() as ending, session, stop_on_interrupt() as stop:
        ending.callback(_say_what_is_left, session, "edgekit run")
        transcript = TranscriptPrinter(session.models.summary)
        for event in agent.run_task(session, task, stop, apply=apply, texts=texts):
            if as_json:
                say_json(events.as_json(event))
            else:
                transcript.show(event)
    sys.exit(0 if isinstance(event, events.Done) and event.reason == "finished" else 1)


@click.command()
@_confirm
@_work_options
@options.base_url
@options.loading
def acp(
    model: str | None, base_url: str | None, explorer_model: str | None, no_test: bool, chosen: SessionOptions
) -> None:
    """Be the agent of an editor.

    Zed, JetBrains and Neovim start this command, and speak the Agent Client Protocol to it.
    """
    from edgekit.acp.agent import serve
    from edgekit.acp.turns import Turns

    chosen = _checked(explorer_model, no_test, chosen)
    if not all(map(_is_pipe, (sys.stdin, sys.stdout))):
        raise RefusedError("This command is for an editor to start. docs/editors.md has the settings.")
    serve(Turns(model, base_url, chosen))


def _is_pipe(stream: TextIO) -> bool:
    mode = os.fstat(stream.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _checked(explorer_model: str | None, no_test: bool, chosen: SessionOptions) -> SessionOptions:
    from edgekit.ops import models

    if chosen.test is not None and (no_test or not chosen.test.strip()):
        raise RefusedError("Give --test a command, or use --no-test, but not both.")
    if chosen.sandbox_image is not None and (chosen.sandbox not in ("auto", "docker") or not chosen.sandbox_image):
        raise RefusedError("--sandbox-image takes the name of an image, and goes only with --sandbox docker.")
    explorer = models.find(explorer_model) if explorer_model else None
    return replace(chosen, test="" if no_test else chosen.test, explorer=explorer)


def _resolve(
    model: str | None,
    base_url: str | None,
    explorer_model: str | None,
    repo: Path | None,
    no_test: bool,
    chosen: SessionOptions,
) -> tuple["ModelSource | None", SessionOptions]:
    """Turn the names that the user gave into files. A model of None means the default."""
    from edgekit.ops import models, sessions

    chosen = replace(_checked(explorer_model, no_test, chosen), repository=repo or options.HERE)
    is_named = model is not None or base_url is not None
    path: ModelSource | None = None
    if chosen.resume is not None:
        if chosen.system:
            raise RefusedError("A session keeps the system prompt that it began with. Leave out --system or --resume.")
        saved = sessions.find(chosen.resume, chosen.repository)
        name = saved.folder.name
        if repo and repo.resolve() != saved.repository:
            raise RefusedError(f"Session {name} works on {saved.repository}, not {repo}. Leave out --repo.")
        sessions.check_resumable(saved)
        chosen = replace(chosen, resume=name, repository=saved.repository)
        path = None if is_named else sessions.model_of(saved)
    chosen = sessions.check_options(chosen)
    if is_named:
        path = models.find_chat_model(model, base_url)
    return path, chosen


def _say_what_is_left(session: "Session", command: str) -> None:
    if session.is_unfinished:
        usual = setting.value if (setting := config.settings().get("agent.sandbox")) else "auto"
        sandbox = f" --sandbox {session.options.sandbox}" if session.options.sandbox != usual else ""
        server = f" --base-url {shlex.quote(url)}" if (url := session.settings.base_url) else ""
        note(f"To go on: {command} --resume {session.name}{sandbox}{server}")
    if patch := session.copy.patch_file:
        warn(f"The changes are saved, not applied. Review {patch}, then run: edgekit apply {session.name}")
    elif session.journal.is_applied() and session.journal.ending() != "finished":
        note("The changes of this session are applied to your files.")
