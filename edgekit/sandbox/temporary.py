"""A sandbox's private folder for temporary files, which lasts as long as its lease."""

import errno
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from edgekit.sandbox.lease import Lease
from edgekit.workspace.nofollow import remove_tree

TMP = Path("/tmp")
HOME = TMP / "home"


@dataclass(frozen=True)
class Temporary:
    folder: Path  # on the host
    visible: Path  # where commands see it
    mount_points: tuple[Path, ...] = ()  # paths under /tmp that have their own mount, such as the project

    @classmethod
    def mounted_at_tmp(cls, lease: Lease, mounted: Iterable[Path]) -> Self:
        """For a sandbox that mounts the folder at /tmp, and then the `mounted` paths."""
        lease.tmp_parent.mkdir(mode=0o700, exist_ok=True)  # commands cannot change this parent's permissions
        within = {path for path in mounted if TMP in path.parents}
        outermost = sorted(path for path in within if within.isdisjoint(path.parents))
        temporary = cls(lease.tmp_parent.resolve() / "tmp", TMP, tuple(outermost))
        temporary.prepare()
        return temporary

    @classmethod
    def on_host(cls, lease: Lease) -> Self:
        """For a sandbox that cannot mount, and sets TMPDIR instead."""
        temporary = cls(lease.host_tmp, lease.host_tmp)
        temporary.prepare()
        return temporary

    def holds(self, path: Path) -> bool:
        """Whether a path, as commands see it, is in this folder."""
        return path.is_relative_to(self.visible) and not any(map(path.is_relative_to, self.mount_points))

    def prepare(self) -> None:
        """Restore the mount points between commands, since mounting would follow a symlink left by the last one."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        status = self.folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
            raise PermissionError(errno.EACCES, f"{self.folder} is not your own folder. Have it removed.")
        if self.visible != TMP:
            return
        for path in (HOME, *self.mount_points):
            *parents, name = path.relative_to(TMP).parts
            place = self.folder
            for parent in parents:
                place /= parent
                _make_folder(place)
            if path != HOME and path.is_file():
                _make_file(place / name)
            else:
                _make_folder(place / name)


def _make_folder(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path.mkdir()


def _make_file(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    path.unlink(missing_ok=True)
    path.touch()
