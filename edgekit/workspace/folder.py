"""The files that a workspace is kept in."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgekit.system import storage


@dataclass(frozen=True)
class WorkspaceFolder:
    path: Path

    @property
    def copy(self) -> Path:
        return self.path / "copy"

    @property
    def baseline(self) -> Path:
        return self.path / "baseline.git"

    @property
    def history(self) -> Path:
        return self.path / "history.git"

    @property
    def original(self) -> Path:
        """Each of the user's files' ctime and size when it was copied. It exists only while the copy is valid."""
        return self.path / "original.json"

    @property
    def stamps(self) -> Path:
        """The same, with each file's inode and ctime in the copy. With it, a reset copies only what differs."""
        return self.path / "stamps.json"

    @property
    def carried(self) -> Path:
        return self.path / "lent.json"

    @property
    def included(self) -> Path:
        """The names that are in the patch although a rule would leave them out."""
        return self.path / "included.json"

    @property
    def left_out(self) -> Path:
        """The names that the latest patch leaves out, for `edgekit diff`."""
        return self.path / "left-out.json"

    @property
    def test_output(self) -> Path:
        return self.path / "test-output.json"

    @property
    def has_history(self) -> Path:
        """Whether the copy's own repository has the project's commits. Missing while it has no repository."""
        return self.path / "has-history.json"

    @property
    def next_baseline(self) -> Path:
        """There while the copy lags behind the saved patch. It names the tree that the patch starts from."""
        return self.path / "next-baseline"

    def invalidate(self) -> None:
        """The workspace will be reset, and not reopened."""
        self.original.unlink(missing_ok=True)

    def mark_behind(self, baseline: str) -> None:
        if self.original.exists():
            storage.write_atomically(self.next_baseline, baseline.encode())

    def hand_copy_to(self, other: "WorkspaceFolder") -> None:
        """This one keeps its baseline, from which it can make a copy again."""
        self.mark_behind("HEAD")
        self.has_history.unlink(missing_ok=True)
        other.path.mkdir()
        self.copy.rename(other.copy)
        for store in (self.baseline, self.history):
            if store.exists():  # git replaces its files and never writes into one, so they can be shared
                shutil.copytree(store, other.path / store.name, copy_function=os.link)
        self.stamps.rename(other.stamps)


def read_json(path: Path, if_missing: Any = None) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else if_missing


def write_json(path: Path, value: object) -> None:
    # The standard encoder, because it can write a file name that is not valid Unicode.
    storage.write_atomically(path, json.dumps(value).encode())
