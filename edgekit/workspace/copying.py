"""Make the copy hold a project's files, and record them as the baseline. Files that are there already are kept."""

import os
import shutil
import stat
from collections.abc import Collection, Container, Mapping
from contextlib import suppress
from functools import partial
from io import FileIO
from itertools import chain
from pathlib import Path
from time import time_ns
from typing import IO

from edgekit.system import storage
from edgekit.workspace import nofollow
from edgekit.workspace.folder import WorkspaceFolder, read_json, write_json
from edgekit.workspace.git import Git, GitError

# One uncompressed pack: a loose object for each file would take longer than the copy itself.
_IMPORT = ("-c", "pack.compression=0", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--depth=0")
_INDEX = ("update-index", "--add", "--info-only", "-z", "--stdin")
_COPIES = 4  # the files, the baseline, the history, and the repository that the model sees
_CHUNK_BYTES = 2**20
_BLOB = b"blob\ndata %d\n%s\n"
_MOST_PACKS = 50  # each synchronization adds one to the baseline
# A file saved this recently could be saved again with the same ctime, on a disk that counts in seconds.
RACY_NANOSECONDS = 2 * 10**9

FileStats = Mapping[str, os.stat_result]
Stamp = list[int]  # a file's inode and ctime in the copy, which no command can set


def synchronize(repository: Path, files: FileStats, folder: WorkspaceFolder) -> list[str]:
    """Make the copy and the baseline hold these files and no others. Return those that could not be read."""
    git, settled = Git(folder.copy, folder.baseline), time_ns() - RACY_NANOSECONDS
    stamps: dict[str, Stamp] = {}
    with suppress(OSError, ValueError, TypeError, GitError):  # then everything is copied
        stamps = _reusable(files, folder, git)
    if not stamps:
        for part in (folder.copy, folder.baseline):
            nofollow.remove_tree(part)
        folder.copy.mkdir(parents=True)
        git.init()
    stamps |= _copy_files(repository, files, stamps, git)
    kept = (name for name in stamps if files[name].st_ctime_ns < settled)
    write_json(folder.stamps, {name: [*_identity(files[name]), *stamps[name]] for name in kept})
    return sorted(name for name in files.keys() - stamps.keys() if os.path.lexists(repository / name))


def _reusable(files: FileStats, folder: WorkspaceFolder, git: Git) -> dict[str, Stamp]:
    """Keep what neither the user nor a command has changed since the last time."""
    earlier = read_json(folder.stamps, {})
    folder.stamps.unlink()
    if len(list(folder.baseline.glob("objects/pack/*.pack"))) > _MOST_PACKS:
        return {}
    same = {name: earlier[name][2:] for name, st in files.items() if earlier.get(name, [])[:2] == _identity(st)}
    intact = _prune(folder.copy, files, same)
    git("read-tree", "--reset", "HEAD")
    indexed = set(git.names("ls-files", "-z"))
    git.names("update-index", "--force-remove", "-z", "--stdin", paths=indexed - intact.keys())
    return intact if intact.keys() <= indexed else {}


def _prune(copy: Path, files: FileStats, stamps: dict[str, Stamp]) -> dict[str, Stamp]:
    """Delete all but the files that still have their stamp. Return those."""
    intact, folders, pending = {}, _folders_of(stamps), [""]
    while pending:
        above = pending.pop()
        (copy / above).chmod(0o755)
        for entry in list(os.scandir(copy / above)):
            name = f"{above}/{entry.name}" if above else entry.name
            if entry.is_dir(follow_symlinks=False):
                pending.append(name) if name in folders else nofollow.remove_tree(copy / name)
            elif name in stamps and _is_intact(entry.stat(follow_symlinks=False), files[name], stamps[name]):
                intact[name] = stamps[name]
            else:
                os.unlink(entry.path)  # noqa: PTH108
    return intact


def _copy_files(repository: Path, files: FileStats, intact: Container[str], git: Git) -> dict[str, Stamp]:
    copy, needed, stamps = git.work_tree, sorted(name for name in files if name not in intact), {}
    storage.check_free_space(copy, _COPIES * sum(nofollow.size_on_disk(files[name].st_size) for name in needed))
    _make_folders(copy, needed)
    with git.stream_to(*_IMPORT) as blobs, git.stream_to(*_INDEX) as index:  # both run while files are copied
        for name in needed:
            if copied := _copy_file(f"{repository}/{name}", f"{copy}/{name}", files[name], blobs):
                stamps[name] = _identity(copied)
                index.write(os.fsencode(name) + b"\0")
    git.commit_as_head(git.object_id("write-tree"))
    return stamps


def copy_carried(repository: Path, carried: FileStats, copy: Path) -> None:
    """Into a copy that no command has run in."""
    storage.check_free_space(copy, sum(nofollow.size_on_disk(st.st_size) for st in carried.values()))
    _make_folders(copy, carried)
    for name, st in carried.items():
        _copy_file(f"{repository}/{name}", f"{copy}/{name}", st, None)


def _identity(status: os.stat_result) -> Stamp:
    return [status.st_ino, status.st_ctime_ns]


def _is_intact(copied: os.stat_result, source: os.stat_result, stamp: Stamp) -> bool:
    """The mtime too, for disks whose timestamps are whole seconds."""
    return _identity(copied) == stamp and (stat.S_ISLNK(copied.st_mode) or copied.st_mtime_ns == source.st_mtime_ns)


def _folders_of(names: Collection[str]) -> set[str]:
    folders: set[str] = set()
    for name in names:
        while (name := name.rpartition("/")[0]) and name not in folders:
            folders.add(name)
    return folders


def _make_folders(copy: Path, names: Collection[str]) -> None:
    for folder in sorted(_folders_of(names)):
        (copy / folder).mkdir(exist_ok=True)


def _copy_file(source: str, target: str, st: os.stat_result, blobs: IO[bytes] | None) -> os.stat_result | None:
    """None if it cannot be read. Strings and unbuffered files, because a project may have 200,000."""
    try:
        if stat.S_ISLNK(st.st_mode):
            os.symlink(link := os.readlink(os.fsencode(source)), target)  # noqa: PTH115, PTH211
            if blobs:
                blobs.write(_BLOB % (len(link), link))
            return os.lstat(target)
        old = os.open(source, os.O_RDONLY | os.O_NOFOLLOW)
    except (PermissionError, FileNotFoundError):
        return None
    try:
        with FileIO(target, "x+") as new:
            _copy_content(old, new, st.st_size, blobs)
            os.fchmod(new.fileno(), st.st_mode & 0o777)
            os.utime(new.fileno(), ns=(st.st_atime_ns, st.st_mtime_ns))  # or `make` would rebuild everything
            return os.fstat(new.fileno())
    finally:
        os.close(old)


def _copy_content(old: int, new: FileIO, size: int, blobs: IO[bytes] | None) -> None:
    """The file may have changed since its size was read, so the blob is what was copied."""
    first, length = os.read(old, min(size + 1, _CHUNK_BYTES)), 0
    for chunk in chain(
        [first], iter(partial(os.read, old, _CHUNK_BYTES), b"") if len(first) != size or size == _CHUNK_BYTES else ()
    ):
        length += len(chunk)
        while chunk:
            chunk = chunk[new.write(chunk) :]
    if blobs and length == len(first):
        blobs.write(_BLOB % (length, first))
    elif blobs:
        blobs.write(b"blob\ndata %d\n" % length)
        new.seek(0)
        shutil.copyfileobj(new, blobs, _CHUNK_BYTES)
        blobs.write(b"\n")
