"""Rewrite the fixed paths in Harbor's tasks, such as /app and /tests, to where those folders really are."""

import codecs
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import regex

from edgekit.evaluation.task import EvalTask

PathMap = Mapping[str, Path]

_MAX_REWRITE_BYTES = 10_000_000
# Do not match the tail of a longer path (src/app, $(pwd)/app, "$HOME"/app), but do match ${DIR:-/app}.
_PATH_START = r"""(?<![\w./~*)}\]]|(?<!:)-|\$[\w{}]+"|\)")"""
_NAME_END = r"(?![\w-]|\.\w)"


def relocated(text: str, path_map: PathMap) -> str:
    names = "|".join(map(regex.escape, sorted(path_map, key=len, reverse=True)))
    return regex.sub(f"{_PATH_START}(?:{names}){_NAME_END}", lambda found: str(path_map[found[0]]), text)


def copy_relocated(task: EvalTask, part: str, target: Path, path_map: PathMap) -> None:
    """Copy one of a task's folders over `target`, rewriting the paths in its text files."""
    for name in task.entries(part):
        source, copy = task.folder / part / name, target / name
        if copy.is_symlink() or copy.is_file():  # never write through a link that came out of an image
            copy.unlink()
        if source.is_symlink():
            copy.symlink_to(source.readlink())
        elif source.is_dir():
            copy.mkdir(exist_ok=True)
        elif source.is_file():
            _copy_file(source, copy, path_map)


def _copy_file(source: Path, copy: Path, path_map: PathMap) -> None:
    if source.stat().st_size > _MAX_REWRITE_BYTES or b"\0" in (content := source.read_bytes()):
        shutil.copyfile(source, copy)
    else:
        if source.suffix == ".sh":  # bash reads a byte-order mark or a carriage return as part of a word
            content = re.sub(rb"\r\n?", b"\n", content.removeprefix(codecs.BOM_UTF8))
        copy.write_bytes(relocated(content.decode(errors="surrogateescape"), path_map).encode(errors="surrogateescape"))
    copy.chmod(0o755 if source.suffix == ".sh" or source.stat().st_mode & 0o100 else 0o644)
