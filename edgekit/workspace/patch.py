"""A patch, and what it does to each file."""

import unicodedata
from dataclasses import dataclass
from typing import Literal

Status = Literal["added", "deleted", "modified", "renamed"]


@dataclass(frozen=True)
class FileChange:
    path: str
    added: int | None  # None for a binary file
    removed: int | None
    status: Status = "modified"
    old_path: str | None = None  # before a rename
    mode: str | None = None  # what it has become: "executable", "not executable" or "link"
    flag: str | None = None  # why it needs a careful look

    @property
    def paths(self) -> set[str]:
        return {self.path, self.old_path or self.path}


@dataclass(frozen=True)
class Patch:
    content: bytes = b""
    files: tuple[FileChange, ...] = ()
    left_out: tuple[str, ...] = ()  # new files that the project's ignore rules cover
    too_large: tuple[str, ...] = ()  # changed files that the patch has no room for
    built: tuple[str, ...] = ()  # new programs and object files, and what the tests write
    withheld: tuple[str, ...] = ()  # deleted files that may have been moved to a name that is left out

    @property
    def is_whole(self) -> bool:
        """Whether it has every change in the copy, but for caches."""
        return not (self.left_out or self.too_large or self.built or self.withheld)


def is_named(path: str, name: str) -> bool:
    """Whether a name that the user typed is this file, or a folder above it."""
    path, name = (unicodedata.normalize("NFC", text) for text in (path, name))
    return name == "." or f"{path}/".startswith(f"{name.rstrip('/')}/")
