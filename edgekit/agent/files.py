"""Read, Write, Edit and Glob, held inside the workspace."""

import difflib
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from edgekit.display import counted
from edgekit.model import textonly
from edgekit.sandbox.listing import CACHES

_LARGEST_FILE_BYTES = 10_000_000
_MOST_MATCHES = 1000
_OMISSION = re.compile(r"\[\.\.\. [\d,]+ (?:more \w+|characters omitted)\b.*\.\.\.\]")


class FileTools:
    """Errors are raised as Python's own, whose names are part of what the model reads."""

    def __init__(self, copy: Path, visible_root: Path, output_limit: int) -> None:
        self._copy = copy.resolve()
        self._visible_root = visible_root
        self._limit = output_limit
        self._known: set[Path] = set()

    def read(self, file_path: str, offset: int = 1, limit: int | None = None) -> str:
        path = self._inside(file_path)
        lines = re.split(r"\r?\n", self._load(path, file_path).decode("utf-8-sig", errors="replace"))
        if not lines[-1]:
            lines.pop()
        first = max(offset, 1)
        if first > max(len(lines), 1):
            raise ValueError(f"{file_path} has only {counted(len(lines), 'line')}.")
        last = min(len(lines), first + limit - 1) if limit and limit > 0 else len(lines)
        self._known.add(path)
        shown, room = [self._relative(path)], self._limit
        for number in range(first, last + 1):
            line = f"{number}. {shortened(lines[number - 1], self._limit // 2)}"
            room -= len(line) + 1
            if room < 0:
                shown.append(f"[... {last - number + 1:,} more lines; Read again with offset {number} ...]")
                break
            shown.append(line)
        return "\n".join(shown)

    def write(self, file_path: str, content: str) -> str:
        path = self._inside(file_path)
        data = content.encode()
        if _OMISSION.search(content):
            raise ValueError("The content holds a note that text was left out. Write the real text, or use Edit.")
        if path.exists():
            old = self._load(path, file_path)
            if old and path not in self._known:
                raise PermissionError(f"{file_path} exists and you have not read it. Read it first, or use Edit.")
            data = _with_line_ends_of(old, data)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        self._known.add(path)
        return f"Wrote {self._relative(path)} ({len(data)} bytes)."

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
        path = self._inside(file_path)
        data = self._load(path, file_path)
        if not old_string or old_string == new_string:
            raise ValueError("old_string must be text from the file, and new_string must differ from it.")
        # Matching bytes, with either line end, leaves every byte outside the edit as it was.
        pattern = re.compile(rb"\r?\n".join(map(re.escape, re.split(rb"\r?\n", old_string.encode()))))
        starts = [match.start() for match in pattern.finditer(data)]
        if not starts:
            raise ValueError(f"old_string is not in {file_path}.{_closest_lines(data, old_string)}")
        if len(starts) > 1 and not replace_all:
            lines = ", ".join(str(data.count(b"\n", 0, start) + 1) for start in starts[:20])
            raise ValueError(
                f"old_string occurs {len(starts)} times in {file_path}, at lines {lines}. "
                "Include more of the text around it, or set replace_all."
            )
        new = new_string.encode()
        path.write_bytes(pattern.sub(lambda old: _with_line_ends_of(data, new, old.start()), data))
        return f"Edited {self._relative(path)} ({counted(len(starts), 'replacement')})."

    def glob(self, pattern: str, path: str = ".") -> str:
        folder, parts = self._inside(path), PurePosixPath(pattern).parts
        if PurePosixPath(pattern).is_relative_to(self._visible_root):
            folder, parts = self._copy, parts[len(self._visible_root.parts) :]
        if not folder.is_dir():
            raise NotADirectoryError(f"{path} is not a folder.")
        names = sorted(
            self._relative(file) for file in _walk(folder) if _matches(file.relative_to(folder).parts, parts)
        )
        shown = "\n".join(names[:_MOST_MATCHES])
        if len(shown) > self._limit:
            shown = shown[: self._limit].rpartition("\n")[0]
        if rest := len(names) - len(shown.splitlines()):
            shown += f"\n[... {rest:,} more files; use a narrower pattern ...]"
        return shown or "No files matched."

    def _inside(self, given: str) -> Path:
        path = Path(given.strip())
        if path.is_relative_to(self._visible_root):
            path = path.relative_to(self._visible_root)
        resolved = Path(os.path.realpath(self._copy / path))
        if not resolved.is_relative_to(self._copy):
            raise PermissionError(f"{given} is outside the repository.{self._suggestion(given)}")
        return resolved

    def _load(self, path: Path, given: str) -> bytes:
        if path.is_dir():
            raise IsADirectoryError(f"{given} is a folder. Use Glob to list it.")
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {given}.{self._suggestion(given)}")
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE_BYTES + 1)
        if textonly.is_media(data):
            raise ValueError(f"{given} is an image or a video, and this agent reads only text.")
        if b"\0" in data[:8192]:
            raise ValueError(f"{given} is a binary file, and this agent reads only text.")
        if len(data) > _LARGEST_FILE_BYTES:
            raise ValueError(f"{given} is over 10 MB. Use Bash with head, tail, grep or sed.")
        return data

    def _suggestion(self, given: str) -> str:
        wanted = Path(given)
        namesakes = [self._relative(file) for file in _walk(self._copy) if file.name.lower() == wanted.name.lower()]
        closest = difflib.get_close_matches(given, namesakes, n=1, cutoff=0)
        return f" Did you mean {closest[0]}?" if closest and closest[0] != given else ""

    def _relative(self, path: Path) -> str:
        return str(path.relative_to(self._copy))


def shortened(text: str, limit: int, already_omitted: int = 0) -> str:
    """Keep both ends: a command's first lines say what it is, and its last lines how it went."""
    if len(text) <= limit and not already_omitted:
        return text
    half = min(limit, len(text)) // 2
    omitted = len(text) - 2 * half + already_omitted
    return f"{text[:half]}\n[... {omitted:,} characters omitted ...]\n{text[-half:]}"


def _with_line_ends_of(file: bytes, text: bytes, position: int = 0) -> bytes:
    """Models write LF. Give `text` the line end that `file` has at `position`."""
    line_end = file.find(b"\n", position)
    if line_end < 0:
        line_end = file.rfind(b"\n")
    return re.sub(rb"\r?\n", b"\r\n", text) if line_end > 0 and file[line_end - 1] == ord("\r") else text


def _closest_lines(data: bytes, wanted: str) -> str:
    lines = [line.rstrip("\r")[:200] for line in data.decode(errors="replace").split("\n")[:20_000]]
    close = difflib.get_close_matches(max(wanted.split("\n"), key=len)[:200], set(lines), n=3)
    return " The closest lines are:" + "".join(f"\n{lines.index(line) + 1}. {line}" for line in close) if close else ""


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", *CACHES)]
        yield from (Path(parent, name) for name in names)


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """`Path.glob` would follow links and `..` out of the workspace."""
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return len(pattern) == 1 or _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
