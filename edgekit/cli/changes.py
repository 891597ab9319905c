"""Review and apply a saved session's patch, and take things back."""

import os
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from edgekit.agent import describe
from edgekit.cli import completion, options
from edgekit.cli.output import Reporter, note, say, say_json, warn
from edgekit.system.display import counted, printable
from edgekit.system.errors import RefusedError

if TYPE_CHECKING:
    from edgekit.ops.changes import Direction

_session = options.together(
    click.argument("session", metavar="[ID]", default="last", shell_complete=completion.sessions),
    options.as_json,
    options.text_only,
)
_session_and_files = options.together(
    click.argument("session", metavar="[ID]", required=False, shell_complete=completion.sessions_or_files),
    click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False)),
    options.as_json,
    options.text_only,
)
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@click.option("--stat", is_flag=True, help="List the files, and not their lines.")
@_session_and_files
def diff(session: str | None, files: tuple[str, ...], stat: bool, as_json: bool) -> None:
    """Show a session's patch, or some files of it.

    With no ID, it is this folder's latest session. Sent to a file or a pipe, the output suits `git apply`.
    """
    from edgekit.ops import saved_changes

    selection = saved_changes.select(_words(session, files), options.HERE, Reporter())
    patch, name = saved_changes.diff(selection), selection.saved.folder.name
    if as_json:
        text = patch.content.decode(errors="surrogateescape")
        say_json({"session": name, "files": list(map(asdict, patch.files)), "patch": text})
        return
    if not patch.files:
        note(f"Session {name} has no unapplied changes.")
    elif stat:
        say("\n".join(map(describe.file_line, patch.files)))
    elif sys.stdout.isatty():
        lines = printable(patch.content.decode(errors="backslashreplace")).splitlines()
        click.echo("\n".join(click.style(line, _COLOURS.get(line[:1]), bold=line[:5] == "diff ") for line in lines))
    else:
        click.echo(patch.content, nl=False)
    for line in describe.review_warnings(patch):
        warn(line)


@click.command()
@click.option("--commit", is_flag=True, help="Also commit those changes, and nothing else. Your editor opens.")
@click.option("-m", "--message", metavar="TEXT", help="Commit with this message, and no editor.")
@click.option("--include", multiple=True, metavar="FILE", help="Add a built or ignored file that was left out.")
@_session_and_files
def apply(
    session: str | None,
    files: tuple[str, ...],
    commit: bool,
    message: str | None,
    include: tuple[str, ...],
    as_json: bool,
) -> None:
    """Apply a session's patch to your files.

    With no ID, it is this folder's latest session. Name files or folders to apply only those; the rest stay in
    the patch. Edits that you have made since are kept. If any of them conflicts, nothing is applied.
    """
    from edgekit.ops import saved_changes

    if message is not None and not (commit and message.strip()):
        raise RefusedError("--message takes some text, and goes with --commit.")
    can_edit = message is None and (sys.stdin.isatty() or "GIT_EDITOR" in os.environ)
    request = saved_changes.CommitRequest(message, can_edit) if commit else None
    selection = saved_changes.select(_words(session, files), options.HERE, Reporter())
    applied = saved_changes.apply(selection, Reporter(), include, request)
    patch = applied.patch
    if as_json:
        facts = {"session": applied.session, "files": list(map(asdict, patch.files))}
        say_json(facts | {"files_left": applied.files_left, "commit": applied.commit})
    elif not patch.files:
        say("Your files already have these changes.")
    else:
        say(f"Applied the changes to {counted(len(patch.files), 'file')} in {applied.repository}:")
        for change in patch.files:
            say(f"  {describe.file_line(change)}")
        if applied.files_left:
            say(f"The patch still has {counted(applied.files_left, 'file')}.")
        if applied.commit:
            say(f"Committed as {applied.commit[:10]}.")
        else:
            note(f"To take that back: edgekit undo {applied.session}")


@click.command()
@_session
def undo(session: str, as_json: bool) -> None:
    """Take back a session's last apply, discard or turn.

    With no ID, it is this folder's latest session. Each use goes one step further back.
    """
    _step(session, "undo", as_json)


@click.command()
@_session
def redo(session: str, as_json: bool) -> None:
    """Bring back what the last undo took away.

    With no ID, it is this folder's latest session.
    """
    _step(session, "redo", as_json)


def _step(session: str, direction: "Direction", as_json: bool) -> None:
    from edgekit.ops import saved_changes

    stepped = saved_changes.step(session, options.HERE, direction, Reporter())
    if as_json:
        patch = str(stepped.patch_file) if stepped.patch_file else None
        say_json({"session": stepped.session, f"{direction}ne": stepped.kind, "patch": patch})
        return
    say(stepped.summary)
    if direction == "undo" and stepped.kind == "turn":
        note(f"To bring it back: edgekit redo {stepped.session}")


def _words(session: str | None, files: tuple[str, ...]) -> list[str]:
    return [] if session is None else [session, *files]
