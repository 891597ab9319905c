"""Apply a saved session's patch, and take things back."""

from dataclasses import asdict

import click

from edgekit.agent import describe
from edgekit.cli import options
from edgekit.cli.output import Reporter, note, say, say_json, warn
from edgekit.system.display import counted

_session = options.together(
    click.argument("session", metavar="[ID]", default="last"), options.as_json, options.text_only
)


@click.command()
@_session
def apply(session: str, as_json: bool) -> None:
    """Apply a session's patch to your files.

    With no ID, it is this folder's latest session. Edits that you have made since are kept.
    If any of them conflicts, nothing is applied.
    """
    from edgekit.ops import changes

    applied = changes.apply_saved(session, options.HERE, Reporter())
    patch = applied.patch
    if as_json:
        say_json({"session": applied.session, "files": list(map(asdict, patch.files))})
    elif not patch.files:
        say("Your files already have these changes.")
    else:
        say(f"Applied the changes to {counted(len(patch.files), 'file')} in {applied.repository}:")
        for change in patch.files:
            say(f"  {describe.file_line(change)}")
        for line in describe.review_warnings(patch):
            warn(line)
        note(f"To take that back: edgekit undo {applied.session}")


@click.command()
@_session
def undo(session: str, as_json: bool) -> None:
    """Take back a session's last apply, discard or turn.

    With no ID, it is this folder's latest session. Each use goes one step further back.
    """
    from edgekit.ops import changes

    undone = changes.undo_saved(session, options.HERE, Reporter())
    if as_json:
        patch = str(undone.patch_file) if undone.patch_file else None
        say_json({"session": undone.session, "undone": undone.kind, "patch": patch})
    else:
        say(undone.summary)
