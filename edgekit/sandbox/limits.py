"""Enforce a command's limits on time, memory, processes and disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Literal

import psutil

from edgekit.sandbox.settings import Limits
from edgekit.workspace.nofollow import tree_bytes

Interruption = Literal["timeout", "cancelled", "memory", "processes", "disk"]
_CHECK_SECONDS = 0.1
_SCAN_SECONDS = 1
_BACKOFF = 10  # wait this many times as long as a check took, so that checking stays cheap
_SMALL_FILE_BYTES = 2**20
# Forwards stdin, and kills the process group once it closes, so that a hung command cannot outlive edgekit.
_STDIN_THEN_KILL = "<(exec 2>/dev/null; cat; exec >&-; sleep 2; kill -KILL 0)"


class DiskQuota:
    """Limits how much the writable folders may grow beyond their size at the first command."""

    def __init__(self, limit: int, *folders: Path) -> None:
        self._limit, self._folders = limit, folders
        self._allowed: int | None = None
        self._size = self._tolerated = self._free = 0
        self._next_scan = 0.0

    def begin(self) -> int:
        """Measure before a command, and return its file size limit. Over the quota, a command can still delete."""
        self._scan(unlock=True)
        if self._allowed is None:
            self._allowed = self._size + self._limit
        self._tolerated = max(self._allowed, self._size)
        return self._allowed if self._size <= self._allowed else _SMALL_FILE_BYTES

    def is_exceeded(self) -> bool:
        """Check while a command runs. A drop in free disk space, which is cheap to read, triggers an early scan."""
        if monotonic() > self._next_scan or self._size + self._free - self._free_now() > self._tolerated:
            self._scan(unlock=False)
        return self._size > self._tolerated

    def is_exceeded_after_exit(self) -> bool:
        self._scan(unlock=True)
        return self._size > self._tolerated

    def _scan(self, *, unlock: bool) -> None:
        started, self._free = monotonic(), self._free_now()
        self._size = sum(tree_bytes(folder, unlock=unlock) for folder in self._folders)
        self._next_scan = monotonic() + max(_SCAN_SECONDS, _BACKOFF * (monotonic() - started))

    def _free_now(self) -> int:
        return shutil.disk_usage(self._folders[0]).free


class Watchdog:
    """Monitors one command, and says when to interrupt it."""

    def __init__(self, limits: Limits, quota: DiskQuota, timeout: float, stop: Event) -> None:
        self._limits, self._quota, self._stop = limits, quota, stop
        self._max_file_bytes = quota.begin()
        self._deadline = monotonic() + timeout
        self._next_check = monotonic() + _CHECK_SECONDS

    def argv(self, command: str, *, prelude: str = "", keep_stdin: bool = False) -> list[str]:
        """The argv, with ulimits. Two shells are needed: PID 1 must reap orphans, and ignores most signals."""
        limits = f"ulimit -c 0; ulimit -f {self._max_file_bytes // 1024} 2>/dev/null"
        source = _STDIN_THEN_KILL if keep_stdin else "/dev/null"
        return ["bash", "-c", f'{limits}; {prelude} bash -c "$1" < {source}; exit $?', "bash", command]

    def poll(self, pid: int | None = None) -> Interruption | None:
        """Why to interrupt the command now, if at all. Without `pid` (Docker), only time and disk are checked."""
        if self._stop.is_set():
            return "cancelled"
        if (started := monotonic()) > self._deadline:
            return "timeout"
        if started < self._next_check:
            return None
        found = self._exceeded_limit(pid) if pid else None
        self._next_check = monotonic() + max(_CHECK_SECONDS, min(1, _BACKOFF * (monotonic() - started)))
        return found or ("disk" if self._quota.is_exceeded() else None)

    def _exceeded_limit(self, pid: int) -> Interruption | None:
        processes, threads, resident = descendants(pid), 0, 0
        for process in processes:
            with suppress(psutil.Error):
                threads += process.num_threads()
                resident += process.memory_info().rss
        if max(threads, len(processes)) > self._limits.processes:
            return "processes"
        # RSS counts shared pages many times, so confirm an excess with PSS, which is slower to read.
        limit = self._limits.memory
        return "memory" if resident > limit and sum(_proportional_sizes(processes)) > limit else None


def descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def fork_bomb_guard(limits: Limits) -> str:
    """A `ulimit` for forks that outrun the watchdog. It is set high, since it may count all the user's threads."""
    processes = (process.info for process in psutil.process_iter(["uids", "num_threads"]))
    own = sum(one["num_threads"] or 1 for one in processes if one["uids"] and one["uids"].real == os.getuid())
    return f"ulimit -u {own + 2 * limits.processes} 2>/dev/null;"


def _proportional_sizes(processes: list[psutil.Process]) -> Iterator[int]:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            try:
                memory = process.memory_full_info()
                yield getattr(memory, "pss", memory.uss)
            except psutil.AccessDenied:
                yield process.memory_info().rss
