"""Copy a project's files, and record them as the baseline that a patch is taken against."""

import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

from edgekit.system import storage
from edgekit.workspace.git import Git
from edgekit.workspace.listing import CACHES
from edgekit.workspace.nofollow import size_on_disk

# One uncompressed pack: a loose object for each file would take longer than the copy itself.
_IMPORT = ("-c", "pack.compression=0", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--depth=0")
_INDEX = ("update-index", "--add", "--info-only", "-z", "--stdin")
_COPIES = 3  # the files, the baseline, and the repository that the model sees
_MIN_CHUNK_BYTES, _MAX_CHUNK_BYTES = 2**12, 2**20

FileStats = Mapping[str, os.stat_result]


def copy_project(repository: Path, files: FileStats, carried: FileStats, copy: Path, baseline: Path) -> None:
    everything = {**files, **carried}
    storage.check_free_space(copy, _COPIES * sum(size_on_disk(st.st_size) for st in everything.values()))
    for folder in {"", *(name.rpartition("/")[0] for name in everything)}:
        (copy / folder).mkdir(parents=True, exist_ok=True)
    git = Git(copy, baseline)
    git.init()
    with git.stream_to(*_IMPORT) as blobs, git.stream_to(*_INDEX) as index:  # both run while files are copied
        for name in sorted(files):
            _copy_file(f"{repository}/{name}", f"{copy}/{name}", files[name], blobs)
            index.write(os.fsencode(name) + b"\0")
    for name, st in carried.items():
        _copy_file(f"{repository}/{name}", f"{copy}/{name}", st, None)
    git("update-ref", "HEAD", git.object_id("commit-tree", "-m", "Baseline", git.object_id("write-tree")))
    _create_model_repository(copy, baseline, carried)


def _copy_file(source: str, target: str, st: os.stat_result, blobs: IO[bytes] | None) -> None:
    """Paths are strings here, because making 100,000 `Path`s takes a second."""
    if stat.S_ISLNK(st.st_mode):
        content = os.readlink(os.fsencode(source))  # noqa: PTH115
        os.symlink(content, target)  # noqa: PTH211
        if blobs:
            blobs.write(b"blob\ndata %d\n%s\n" % (len(content), content))
        return
    with open(source, "rb", buffering=0) as old, open(target, "xb+") as new:  # noqa: PTH123
        chunk = min(max(st.st_size, _MIN_CHUNK_BYTES), _MAX_CHUNK_BYTES)  # each read allocates this much
        shutil.copyfileobj(old, new, chunk)
        if blobs:  # read the copy, whose length cannot change meanwhile
            blobs.write(b"blob\ndata %d\n" % new.tell())
            new.seek(0)
            shutil.copyfileobj(new, blobs, chunk)
            blobs.write(b"\n")
        new.flush()
        os.fchmod(new.fileno(), st.st_mode & 0o777)
        os.utime(new.fileno(), ns=(st.st_atime_ns, st.st_mtime_ns))  # or `make` would rebuild everything


def _create_model_repository(copy: Path, baseline: Path, carried: Iterable[str]) -> None:
    """Give the copy its own .git for the model to use. Hard links would let a command alter the baseline."""
    shutil.copytree(baseline, copy / ".git")
    with (copy / ".git/config").open("a", encoding="utf-8") as config:
        config.write("[user]\n\tname = agent\n\temail = agent\n")
    (copy / ".git/info/exclude").write_bytes(os.fsencode("\n".join([*CACHES, *(f"/{name}" for name in carried)])))
