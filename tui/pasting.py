"""Paths as a terminal pastes them, and refusing what is not text."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from edgekit.model import textonly
from edgekit.system import storage
from edgekit.system.errors import RefusedError

_LONGEST_PASTE = 500_000  # characters; more than any context holds
_LONGEST_DROP = 8000
_IN_WORDS = "Describe it in words instead."


def typed_path(text: str) -> Path:
    """A terminal pastes a dropped file quoted, with escaped spaces, or as a URL."""
    text = text.strip()
    with suppress(ValueError):
        if not os.path.exists(text) and len(words := shlex.split(text)) == 1:  # noqa: PTH110 (never raises)
            text = words[0]
    return storage.user_path(unquote(text.removeprefix("file://")) if text.startswith("file://") else text)


def check_paste(text: str) -> None:
    """A path is a drop only if it is a full one and an image lies there. Any other is ordinary text."""
    if not text:  # what terminals send for an image on the clipboard
        raise textonly.refusal("The clipboard holds no text, so perhaps an image", _IN_WORDS)
    if len(text) > _LONGEST_PASTE:
        raise RefusedError(
            f"That paste is over {_LONGEST_PASTE:,} characters. Save it in the project, and name it with @."
        )
    if text.lstrip().lower().startswith("data:"):
        textonly.check_message(text)
    for path in _dropped(text) if len(text) < _LONGEST_DROP else ():
        with suppress(OSError, ValueError):
            if path.is_file():
                with path.open("rb") as file:
                    if textonly.is_media(file.read(16)):
                        raise textonly.refusal(f"{path.name} is an image or a video", _IN_WORDS)


def _dropped(text: str) -> list[Path]:
    readings = [[text]]
    with suppress(ValueError):
        readings.append(shlex.split(text))
    paths = ([typed_path(word) for word in words] for words in readings)
    return [path for reading in paths if all(path.is_absolute() for path in reading) for path in reading]
