"""Tell the files that edgekit's own test runs wrote from those that the agent wrote."""

import os
from collections.abc import Iterable
from contextlib import suppress

from edgekit.workspace.folder import WorkspaceFolder, read_json, write_json


class TestOutput:
    """A file is a run's if its ctime falls within that run. Times are read from the disk, whose clock is coarse."""

    def __init__(self, folder: WorkspaceFolder) -> None:
        self._folder, self._start = folder, 0
        saved = read_json(folder.test_output, {})
        self._runs: list[list[int]] = saved.get("runs", [])
        self._usual = set(saved.get("usual", []))

    def begin_run(self) -> None:
        self._start = self._save()

    def end_run(self) -> None:
        self._runs.append([self._start, self._save()])
        self._save()

    def note_usual(self, names: Iterable[str]) -> None:
        """The tests write these even with nothing changed."""
        self._usual.update(names)
        self._save()

    def wrote(self, name: str) -> bool:
        with suppress(OSError):
            changed = os.lstat(f"{self._folder.copy}/{name}").st_ctime_ns if self._runs else 0
            return any(start <= changed <= end for start, end in self._runs)
        return False

    def is_usual(self, name: str) -> bool:
        return name in self._usual and self.wrote(name)

    def _save(self) -> int:
        write_json(self._folder.test_output, {"runs": self._runs, "usual": sorted(self._usual)})
        return self._folder.test_output.stat().st_ctime_ns
