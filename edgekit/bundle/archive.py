"""Read and write bundles: a tar file, followed by the installer as a small zip.

Python can run a zip at the end of any file, but before 3.13 not one large enough to hold a model. The manifest has each
member's SHA-256. The zip's comment holds the "seal": the SHA-256 of all the other bytes.
"""

import errno
import hashlib
import io
import os
import tarfile
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

from edgekit.bundle.manifest import (
    CHECKSUMS,
    FORMAT_VERSION,
    INSTRUCTIONS,
    MANIFEST,
    Contents,
    Manifest,
    Member,
    NewerFormatError,
    decode,
)
from edgekit.system import storage
from edgekit.system.display import MIB
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnProgress, Progress

_SEAL = b"edgekit seal "
_SEAL_LENGTH = 64
_BLOCK = 4 * MIB
_MAX_MEMBERS = 2000
_MAX_MANIFEST_BYTES = 2 * MIB

Span = tuple[int, int]  # start and size


class BundleWriter:
    def __init__(self, file: BinaryIO, tar: tarfile.TarFile, total: int, on_progress: OnProgress) -> None:
        self._file, self._tar, self._total, self._on_progress = file, tar, total, on_progress
        self._members: list[Member] = []
        self._spans: list[Span] = []

    def add(self, name: str, content: Path | bytes) -> Member:
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
            size, digest = source.seek(0, os.SEEK_END), hashlib.sha256()
            source.seek(0)

            def hashed(count: int) -> bytes:
                digest.update(block := source.read(count))
                self._on_progress(Progress("Writing", min(self._file.tell(), self._total), self._total))
                return block

            self._tar.addfile(_entry(name, size), SimpleNamespace(read=hashed))
        padding = -size % tarfile.BLOCKSIZE
        self._spans.append((self._file.tell() - padding - size, size))
        self._members.append(Member(name, size, digest.hexdigest()))
        return self._members[-1]

    def finish(self, contents: Contents, installer: Mapping[str, bytes]) -> Manifest:
        self.add(CHECKSUMS, "".join(f"{member.sha256}  {member.name}\n" for member in self._members).encode())
        manifest = Manifest(contents, self._members)
        self._tar.addfile(_entry(MANIFEST, len(encoded := manifest.encode())), io.BytesIO(encoded))
        self._tar.close()
        with zipfile.ZipFile(program := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
            zipped.comment = _SEAL + bytes(_SEAL_LENGTH)
            for name, source in installer.items():
                zipped.writestr(name, source)
        self._file.write(program.getvalue()[:-_SEAL_LENGTH])
        self._file.write(_seal(self._file, self._spans, self._file.tell()))
        self._on_progress(Progress("Writing", self._total, self._total))
        return manifest


@contextmanager
def writing(path: Path, total: int, on_progress: OnProgress) -> Iterator[BundleWriter]:
    """Create a bundle. Add INSTRUCTIONS first, and call `finish` last."""
    storage.check_free_space(path.parent, total + MIB)
    try:
        with storage.atomic_output(path) as partial, partial.open("w+b") as file:
            yield BundleWriter(file, tarfile.TarFile(fileobj=file, mode="w", copybufsize=_BLOCK), total, on_progress)
    except OSError as error:
        if error.errno != errno.EFBIG:
            raise
        raise EdgekitError(
            f"The disk of {path} cannot hold a file this large: FAT32 stops at 4 GiB. Format it as exFAT, "
            "or bundle a smaller model."
        ) from None


class Bundle:
    """An open bundle. Opening verifies its structure; each member's content is verified when it is read."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file
        self.size = file.seek(0, os.SEEK_END)
        seal = self._read_seal()
        entries = self._entries()
        self._spans = {entry.name: (entry.offset_data, entry.size) for entry in entries[:-1]}
        if _seal(file, ((entry.offset_data, entry.size) for entry in entries[:-1]), self.size - _SEAL_LENGTH) != seal:
            raise self._damaged("its index or its installer has changed")
        try:
            self.manifest = decode(b"".join(_blocks(file, entries[-1].offset_data, entries[-1].size)))
        except NewerFormatError as version:
            raise RefusedError(
                f"{path} is of version {version}; this edgekit reads {FORMAT_VERSION}. Run it with python3, "
                "or update edgekit."
            ) from None
        except (ValueError, RecursionError) as error:
            raise self._invalid(str(error)) from None
        if [(m.name, m.size) for m in self.manifest.members] != [(entry.name, entry.size) for entry in entries[:-1]]:
            raise self._invalid("its files are not those that it lists")

    def check(self, members: Iterable[Member], on_progress: OnProgress) -> None:
        self._read(dict.fromkeys(members), "Checking", on_progress)

    def extract(self, members: Iterable[Member], folder: Path, stage: str, on_progress: OnProgress) -> None:
        """Write members as regular files directly in `folder`, which must be new and private to the caller."""
        self._read({member: folder / member.file_name for member in members}, stage, on_progress)

    def _read(self, destinations: Mapping[Member, Path | None], stage: str, on_progress: OnProgress) -> None:
        done, total, damaged = 0, sum(member.size for member in destinations), []
        for member, destination in destinations.items():
            digest = hashlib.sha256()
            with destination.open("xb") if destination else Path(os.devnull).open("wb") as output:
                for block in _blocks(self._file, *self._spans[member.name]):
                    digest.update(block)
                    done += output.write(block)
                    if total > MIB:
                        on_progress(Progress(stage, done, total))
                if destination:
                    output.flush()
                    os.fsync(output.fileno())
            if digest.hexdigest() != member.sha256:
                damaged.append(member.name)
        if damaged:
            raise self._damaged(f"the checksum is wrong for {', '.join(damaged)}")

    def _read_seal(self) -> bytes:
        start = b"".join(_blocks(self._file, 0, len(INSTRUCTIONS)))
        end = b"".join(_blocks(self._file, max(0, self.size - len(_SEAL) - _SEAL_LENGTH), len(_SEAL) + _SEAL_LENGTH))
        if end.startswith(_SEAL):
            return end.removeprefix(_SEAL)
        if INSTRUCTIONS.encode().startswith(start):
            raise self._damaged("it is cut short, or its end has changed" if start else "it is empty")
        if start.startswith(b"GGUF"):
            raise RefusedError(f"{self.path} is a model, not a bundle. `edgekit models default FILE` uses it as it is.")
        raise RefusedError(f"{self.path} is not a bundle. Give a file that `edgekit bundle create` made.")

    def _entries(self) -> list[tarfile.TarInfo]:
        self._file.seek(0)
        try:
            entries = list(islice(tarfile.TarFile(fileobj=self._file), _MAX_MEMBERS))
        except (tarfile.TarError, ValueError, OverflowError, RecursionError):
            entries = []
        if not (entries and entries[-1].name == MANIFEST and entries[-1].size <= _MAX_MANIFEST_BYTES):
            raise self._damaged("its index has changed")
        if irregular := [entry.name for entry in entries if entry.type != tarfile.REGTYPE or entry.issparse()]:
            raise self._invalid(f"{irregular[0]!r} is not a plain file")
        return entries

    def _damaged(self, how: str) -> RefusedError:
        return RefusedError(f"{self.path} is damaged: {how}. Copy it again, and eject the stick before you pull it.")

    def _invalid(self, how: str) -> RefusedError:
        return RefusedError(f"{self.path} is not as edgekit makes them: {how}. Do not use it; create it again.")


@contextmanager
def reading(path: Path) -> Iterator[Bundle]:
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        raise RefusedError(f"{path} {'is not a file' if os.path.exists(path) else 'does not exist'}. Check the path.")  # noqa: PTH110
    with path.open("rb") as file:
        yield Bundle(path, file)


def _entry(name: str, size: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mtime = size, int(time.time())
    return entry


def _seal(file: BinaryIO, spans: Iterable[Span], end: int) -> bytes:
    """The SHA-256 of the bytes before `end` that are outside the spans."""
    digest, position = hashlib.sha256(), 0
    for start, size in (*spans, (end, 0)):
        for block in _blocks(file, position, start - position):
            digest.update(block)
        position = start + size
    return digest.hexdigest().encode()


def _blocks(file: BinaryIO, start: int, size: int) -> Iterator[bytes]:
    file.seek(start)
    while size > 0 and (block := file.read(min(size, _BLOCK))):
        size -= len(block)
        yield block
