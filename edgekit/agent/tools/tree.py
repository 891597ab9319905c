"""The files that a tool may touch. Errors are raised as Python's own, whose names are part of what the model reads."""

import os
import re
import stat
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from edgekit.agent.tools import glob_matching
from edgekit.agent.tools.suggestions import closest_name
from edgekit.model import textonly
from edgekit.sandbox.temporary import TMP, Temporary
from edgekit.workspace import nofollow
from edgekit.workspace.listing import CACHES

LARGEST_FILE_BYTES = 10_000_000


class FileTree:
    def __init__(
        self, root: Path, visible_root: Path, only: Collection[str] | None = None, temporary: Temporary | None = None
    ) -> None:
        """The model knows `root` as `visible_root`. Given `only`, no other file exists for it."""
        self.root = root.resolve()
        self.visible_root = visible_root
        self._only = None if only is None else {self.root / name for name in only}
        self._temporary = temporary

    def inside(self, given: str) -> Path:
        """Where a name leads now. A link may be swapped in later, so files are opened through `nofollow` only."""
        root, path = self._locate(Path(given))
        if not os.path.lexists(root / path):  # spaces around a name are a slip, unless a file has them
            root, path = self._locate(Path(given.strip()))
        resolved = Path(os.path.realpath(root / path))
        if not resolved.is_relative_to(root):
            raise PermissionError(f"{given} is outside the repository.{self._instead_of(given)}")
        return resolved

    def relative(self, path: Path) -> str:
        """The name that the model knows: from the root, but for a temporary file's."""
        if self._temporary and path.is_relative_to(self._temporary.folder):
            return str(self._temporary.visible / path.relative_to(self._temporary.folder))
        return str(path.relative_to(self.root))

    def name_of(self, given: str) -> str:
        return self.relative(self.inside(given))

    def load(self, given: str) -> bytes:
        path = self.inside(given)
        if path.is_dir():
            raise IsADirectoryError(f"{given} is a folder. Use Glob to list it.")
        if not path.is_file() or (self._only is not None and path not in self._only):
            raise FileNotFoundError(f"There is no file {given}.{self._suggestion(given)}")
        with nofollow.open_file(*self._split(path)) as file:
            data = file.read(LARGEST_FILE_BYTES + 1)
        if textonly.is_media(data):
            raise ValueError(f"{given} is an image or a video, and this agent reads only text.")
        if b"\0" in data[:8192]:
            raise ValueError(f"{given} is not UTF-8 text: it is binary, or in an encoding such as UTF-16.")
        if len(data) > LARGEST_FILE_BYTES:
            raise ValueError(f"{given} is over 10 MB. Use Bash with head, tail, grep or sed.")
        return data

    def save(self, path: Path, data: bytes) -> None:
        (root, name), permissions = self._split(path), None
        with suppress(FileNotFoundError), nofollow.open_file(root, name) as old:
            permissions = stat.S_IMODE(os.fstat(old.fileno()).st_mode)
        nofollow.write_file(root, name, data, permissions)

    def lines(self, given: str) -> list[str]:
        return split_lines(self.load(given))

    def glob(self, pattern: str, folder: str = ".") -> list[str]:
        """Sorted, from the root."""
        start, wanted = self.inside(folder), Path(pattern)
        if wanted.is_absolute():
            start, wanted = self._locate(wanted)
        if not start.is_dir():
            folders = {str(parent) for name in self._names(self.root) for parent in PurePosixPath(name).parents}
            raise NotADirectoryError(f"{folder} is not a folder.{_did_you_mean(folder, folders)}")
        return sorted(self.relative(start / name) for name in glob_matching.matching(str(wanted), self._names(start)))

    def _locate(self, path: Path) -> tuple[Path, Path]:
        """The folder that a path must stay in, and the path from there."""
        if path.is_relative_to(self.visible_root):
            return self.root, path.relative_to(self.visible_root)
        if self._temporary and self._temporary.holds(path):
            return self._temporary.folder, path.relative_to(self._temporary.visible)
        return self.root, path

    def _split(self, path: Path) -> tuple[Path, str]:
        """A path from `inside`, as `nofollow` takes it."""
        root = self.root
        if self._temporary and path.is_relative_to(self._temporary.folder):
            root = self._temporary.folder
        return root, "/".join(path.relative_to(root).parts)

    def _instead_of(self, outside: str) -> str:
        advice = self._suggestion(outside)
        if self._temporary and self._temporary.visible != TMP and Path(outside.strip()).is_relative_to(TMP):
            advice += f" Temporary files go in {self._temporary.visible}."
        return advice

    def _suggestion(self, given: str) -> str:
        root, _ = self._locate(Path(given.strip()))
        names = list(self._names(self.root))
        if root != self.root:
            names += [self.relative(root / name) for name in self._names(root)]
        return _did_you_mean(given, names)

    def _names(self, folder: Path) -> Iterator[str]:
        """The files in a folder and below it, from that folder."""
        if self._only is not None:
            yield from (str(path.relative_to(folder)) for path in self._only if path.is_relative_to(folder))
            return
        root, start = self._split(folder)
        for name, entry in nofollow.walk(root, start, skip=(".git", *CACHES)):
            if not entry.is_dir(follow_symlinks=False):
                yield name.removeprefix(f"{start}/")


def split_lines(data: bytes) -> list[str]:
    lines = re.split(r"\r?\n", data.decode("utf-8-sig", errors="replace"))
    return lines if lines[-1] else lines[:-1]


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _did_you_mean(given: str, names: Collection[str]) -> str:
    name = closest_name(given, names)
    if name is None or name == given:
        return ""
    if name != name.strip() or not name.isprintable() or not unicodedata.is_normalized("NFC", name):
        return f" Did you mean {name}? Its exact characters are {name!a}."  # or it would look like the wrong name
    return f" Did you mean {name}?"
