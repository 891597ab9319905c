"""The texts that a model is calibrated and scored on."""

import copy
import inspect
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from importlib.resources import files
from itertools import chain
from pathlib import Path

from edgekit.model import textonly
from edgekit.system.errors import RefusedError
from edgekit.workspace.listing import check_repository, list_files

OUTSIDE_NAME = f"Python {sys.version_info.major}.{sys.version_info.minor}'s documentation and library"
_OUTSIDE_CHARACTERS = 2000  # from each part
_MAX_BYTES = 4_000_000
_MIN_CHARACTERS = 500
_CHARACTERS_FROM_A_FILE = 4000
_MAX_FILES = 200
_GENERATED = (".lock", "-lock.json", "-lock.yaml", ".sum", ".min.js", ".map", ".svg", ".gguf")


def bundled_calibration() -> str:
    parts = sorted(files(__package__).joinpath("calibration").iterdir(), key=lambda part: part.name)
    return "\n".join(part.read_text(encoding="utf-8") for part in parts if part.name.endswith(".txt"))


def held_out() -> str:
    """The text that files are scored on. It is never used to calibrate."""
    return files(__package__).joinpath("calibration/held_out/text.txt").read_text(encoding="utf-8")


def outside() -> str:
    """A second text to score on, in other people's style: parts of this Python's documentation and library."""
    from pydoc_data.topics import topics  # large

    sources = [
        inspect.getsource(member) for member in (Fraction.limit_denominator, shlex.shlex.read_token, copy.deepcopy)
    ]
    parts = chain(*zip((topics[name] for name in ("assignment", "with", "numeric-types")), sources, strict=True))
    return "\n\n".join(part[:_OUTSIDE_CHARACTERS] for part in parts)


def read_text(path: Path) -> str:
    """A UTF-8 file, or a sample of a project's files."""
    text = "\n".join(_project_sample(path)) if path.is_dir() else _read_file(path)
    if len(text.strip()) < _MIN_CHARACTERS:
        raise RefusedError(
            f"{path} is empty or too short: it needs at least {_MIN_CHARACTERS} characters, and 100,000 is better. "
            "Give more text like what the model will read."
        )
    return text


def _read_file(path: Path) -> str:
    if not path.is_file():
        raise RefusedError(f"{path} does not exist. Give a UTF-8 text file or a project's folder.")
    if path.stat().st_size > _MAX_BYTES:
        raise RefusedError(f"{path} is over 4 MB, far more than is used. Give a sample of it.")
    textonly.check_not_media(path, path.read_bytes())
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise RefusedError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    if "\0" in text:
        raise RefusedError(f"{path} is not UTF-8 text (it has zero bytes). Save it as UTF-8.")
    return text


def _project_sample(folder: Path) -> Iterator[str]:
    project = check_repository(folder)
    names = sorted(name for name in list_files(project) if not name.endswith(_GENERATED))
    for name in names[:: 1 + len(names) // _MAX_FILES]:
        if not (project / name).is_symlink():
            with suppress(RefusedError):  # a project holds images and data, too
                yield _read_file(project / name)[:_CHARACTERS_FROM_A_FILE]
