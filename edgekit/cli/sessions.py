"""List, export and delete saved sessions."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from edgekit.cli import completion, options
from edgekit.cli.output import note, say, say_json, say_table
from edgekit.system.display import file_size, one_line

_TASK_WIDTH = 40


@click.group(invoke_without_command=True)
@options.as_json
@options.text_only
@click.pass_context
def sessions(context: click.Context, as_json: bool) -> None:
    """List, export or delete saved sessions."""
    if context.invoked_subcommand is None:
        context.invoke(list_sessions, as_json=as_json)


@sessions.command("list")
@options.as_json
def list_sessions(as_json: bool) -> None:
    """List the sessions, the latest first."""
    from edgekit.ops.sessions import list_all

    listed = list_all()
    if as_json:
        say_json(asdict(listed))
    elif not listed.sessions:
        say("There are no saved sessions.")
    else:
        rows = [
            [
                *(one["id"], one["status"].replace("_", " "), str(one["steps"]), _patch_state(one)),
                *(file_size(one["bytes"]), Path(one["repository"]).name, one_line(one["task"])[:_TASK_WIDTH]),
            ]
            for one in listed.sessions
        ]
        say_table(("Id", "Status", "Steps", "Patch", "Size", "Project", "Task"), rows, left=(0, 1, 3, 5, 6))
        used, limit = file_size(listed.bytes), file_size(listed.limit_bytes)
        say(f"\n{used} of {limit} in use. Go on with one: edgekit --resume ID")


def _patch_state(session: dict[str, Any]) -> str:
    return "unapplied" if session["patch"] else "applied" if session["applied"] else "-"


@sessions.command()
@click.argument("session", metavar="ID", shell_complete=completion.sessions)
@click.option("-o", "--output", type=options.UserPath(), metavar="FILE", help="Else stdout.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "jsonl"], case_sensitive=False),
    help="Markdown, unless the file's name ends in .jsonl.",
)
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
def export(session: str, output: Path | None, form: str | None, force: bool) -> None:
    """Write a session to read, or its whole log."""
    from edgekit.ops import sessions

    whole_log = form == "jsonl" if form else output is not None and output.suffix.lower() == ".jsonl"
    content = sessions.export(session, output, whole_log=whole_log, overwrite=force)
    if output:
        note(f"Wrote {output}.")
    else:
        click.echo(content, nl=False)


@sessions.command()
@click.argument("names", metavar="ID...", nargs=-1, required=True, shell_complete=completion.sessions)
@click.option("--force", is_flag=True, help="Also where a patch is unapplied.")
def delete(names: tuple[str, ...], force: bool) -> None:
    """Delete sessions: all of those named, or none."""
    from edgekit.ops import sessions

    for name in sessions.delete(names, force=force):
        say(f"Deleted {name}.")
