"""Read a message and its attachments from files or standard input, which is otherwise left alone."""

import os
import re
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from edgekit.cli.output import note
from edgekit.model import textonly
from edgekit.system import storage
from edgekit.system.display import file_size
from edgekit.system.errors import RefusedError, cause_of

STDIN = "-"
_LARGEST_MESSAGE, _LARGEST_ATTACHMENT = 1_000_000, 20_000_000
_MOST_ATTACHMENTS = 10
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

attach = click.option(
    "--attach",
    "attached",
    multiple=True,
    type=click.Path(readable=False, allow_dash=True),
    metavar="FILE",
    help="Add a log or another text, or - for standard input.",
)


def read(message: str | None, attached: Sequence[str]) -> tuple[str | None, dict[str, str]]:
    """The message, and each attachment's text by its name."""
    if (readers := [message, *attached].count(STDIN)) > 1:
        raise RefusedError("Standard input can be read only once. Give - once, and the rest as text or files.")
    if len(attached) > _MOST_ATTACHMENTS:
        raise RefusedError(f"A message can have {_MOST_ATTACHMENTS} attachments. Leave some out.")
    if not readers and _has_piped_input():
        note("Standard input is ignored. To read it, give - in place of the message, or add --attach -")
    texts = {_shown(name): _COLOUR.sub("", _text(name, _LARGEST_ATTACHMENT, "replace")) for name in attached}
    if empty := [name for name, text in texts.items() if not text.strip()]:
        raise RefusedError(f"There is nothing in {empty[0]} to attach. If a command prints to stderr, add 2>&1 to it.")
    return _text(STDIN, _LARGEST_MESSAGE, "strict").strip() if message == STDIN else message, texts


def _text(name: str, limit: int, errors: str) -> str:
    if name == STDIN and sys.stdin and sys.stdin.isatty():
        note("Reading standard input. Ctrl+D ends it.")
    try:
        with click.open_file(name if name == STDIN else storage.user_path(name), "rb") as file:
            data: bytes = file.read(limit + 1)
    except (OSError, RuntimeError) as error:  # click raises the second if standard input is closed
        raise RefusedError(f"Cannot read {_shown(name)} ({cause_of(error)}). Check the path.") from None
    if textonly.is_media(data):
        raise RefusedError(f"There is an image or a video in {_shown(name)}, and this agent reads only text.")
    if len(data) > limit:
        raise RefusedError(f"There is over {file_size(limit)} in {_shown(name)}. Give a part of it, as from `tail`.")
    with suppress(UnicodeDecodeError):
        if b"\0" not in data[:8192]:
            return data.decode("utf-8-sig", errors).replace("\r\n", "\n")
    raise RefusedError(f"What is in {_shown(name)} is not UTF-8 text. Save it as UTF-8.")


def _shown(name: str) -> str:
    return "standard input" if name == STDIN else name


def _has_piped_input() -> bool:
    with suppress(OSError, ValueError, AttributeError):  # closed, or not a real file
        status = os.fstat(sys.stdin.fileno())
        return stat.S_ISFIFO(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_size > 0)
    return False
