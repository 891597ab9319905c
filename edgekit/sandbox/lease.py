"""A lock file for each running sandbox. If its owner is killed, a later start finds it unlocked and cleans up."""

import fcntl
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from edgekit.system import storage
from edgekit.workspace.nofollow import remove_tree

LEASE_KEY = "EDGEKIT_SANDBOX"  # set to the lease's token in each command's environment and container's labels
_MAX_KILL_ROUNDS = 20


@dataclass(frozen=True)
class Lease:
    file: Path  # holds the Docker engine's address, if one is used; filelock 3 would truncate that

    @classmethod
    @contextmanager
    def acquire(cls) -> Iterator[Self]:
        _folder().mkdir(parents=True, exist_ok=True)
        lease = cls(_folder() / secrets.token_hex(8))
        with storage.scratch_beside(lease.file, "partial") as scratch, scratch.open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            scratch.rename(lease.file)  # so that it is never seen unlocked
            try:
                yield lease
            finally:
                lease.clean_up()

    @property
    def token(self) -> str:
        return self.file.name

    @property
    def host_tmp(self) -> Path:
        """TMPDIR for sandboxes that cannot mount. The path has no spaces, and is short enough for a Unix socket."""
        return Path(tempfile.gettempdir()).resolve() / f"edgekit-{self.token}"

    @property
    def probe_folder(self) -> Path:
        """An empty workspace for testing a sandbox. It is beside the sessions, which Docker must be able to see."""
        return self.file.with_name(f".{self.token}")

    @property
    def tmp_parent(self) -> Path:
        """The parent of the folder mounted at /tmp. It is beside the sessions, since the host's /tmp may be RAM."""
        return self.file.with_name(f".{self.token}-private")

    def blank(self, settings: Path) -> Path:
        """A file to mount over one that may hold credentials. Maven refuses an empty one."""
        blank = self.tmp_parent / f"blank{settings.suffix}"
        blank.write_bytes(b"<settings/>\n" if settings.suffix == ".xml" else b"")
        return blank

    def record_engine(self, address: str) -> None:
        self.file.write_text(address, encoding="utf-8")

    def kill_processes(self) -> None:
        """Kill every process that has the lease's token in its environment, daemons included."""
        for _ in range(_MAX_KILL_ROUNDS):
            if not (processes := list(self._processes())):
                return
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()

    def clean_up(self) -> None:
        """Remove the sandbox's processes, containers and files. If Docker is down, keep the lease for a retry."""
        self.kill_processes()
        remove_tree(self.host_tmp)
        if self.host_tmp.parent.name == "T":  # macOS makes a cache folder and a user folder to go with it
            for kind in ("C", "0"):
                remove_tree(self.host_tmp.parent.with_name(kind) / self.host_tmp.name)
        if address := self.file.read_text("utf-8"):
            from edgekit.sandbox.docker_engine import remove_containers  # the SDK takes 0.1 s to load

            if not remove_containers(address, f"{LEASE_KEY}={self.token}"):
                return
        remove_tree(self.tmp_parent)
        remove_tree(self.probe_folder)
        self.file.unlink()

    def _processes(self) -> Iterator[psutil.Process]:
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError, SystemError):  # psutil 7.2 raises the last on macOS
                if (process := psutil.Process(pid)).environ().get(LEASE_KEY) == self.token:
                    yield process


def clear_abandoned() -> None:
    storage.clear_abandoned(_folder())
    for file in _folder().glob("[0-9a-f]*"):
        with suppress(OSError), file.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            Lease(file).clean_up()


def _folder() -> Path:
    return storage.home() / "sandboxes"
