"""Read a GGUF's header without touching its weights.

`gguf.GGUFReader` takes 15 s on a 248K vocabulary, and libggml's reader cannot say what is wrong
with a file. This one steps over long arrays and names the fault. It imports `gguf` inside functions,
so that the TUI starts without waiting for numpy.
"""

import math
import mmap
import os
import re
import struct
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgekit.model import split, textonly
from edgekit.system.display import file_size
from edgekit.system.errors import RefusedError

_SCALAR_FORMATS = {
    "UINT8": "B",
    "INT8": "b",
    "UINT16": "H",
    "INT16": "h",
    "UINT32": "I",
    "INT32": "i",
    "UINT64": "Q",
    "INT64": "q",
    "FLOAT32": "f",
    "FLOAT64": "d",
    "BOOL": "?",
}
_MAX_KEPT_ARRAY = 1024  # per-layer values are kept; vocabularies are not
_MAX_ITEMS = 2**22
_MAX_ENTRIES = 2**16
PRUNED_VOCABULARY = "edgekit.vocabulary"  # the key of a hash of the tokens that were kept
ROTATION_WARNING = (
    "This file's weights are rotated, which needs a llama.cpp as recent as edgekit's. "
    "Older runtimes, and programs built on them, load it with no error and write nonsense."
)


@dataclass(frozen=True)
class SkippedArray:
    length: int

    def __len__(self) -> int:
        return self.length


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # ggml's order: columns first
    type: str
    offset: int
    size: int
    part: int = 0  # of a split GGUF, from 0

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def block(self) -> int | None:
        """The N of `blk.N.`; None for a tensor outside the layers."""
        found = re.match(r"blk\.(\d+)\.", self.name)
        return int(found[1]) if found else None


@dataclass(frozen=True)
class Part:
    path: Path
    data_start: int


@dataclass(frozen=True)
class Header:
    """A GGUF's metadata and tensor list. A split GGUF has its first part's path and metadata, and all the tensors."""

    path: Path
    file_bytes: int
    metadata: Mapping[str, Any]
    tensors: tuple[Tensor, ...]
    spans: Mapping[str, slice]  # where each metadata entry lies in the file
    data_start: int
    later_parts: tuple[Part, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [self.path, *(part.path for part in self.later_parts)]

    def part_with(self, tensor: Tensor) -> Part:
        return self.later_parts[tensor.part - 1] if tensor.part else Part(self.path, self.data_start)

    @property
    def architecture(self) -> str:
        return str(self.metadata.get("general.architecture", "unknown"))

    @property
    def name(self) -> str:
        return " ".join(str(self.metadata.get("general.name") or split.stem(self.path.name)).split())

    @property
    def chat_template(self) -> str:
        return str(self.metadata.get("tokenizer.chat_template") or self.tool_template)

    @property
    def tool_template(self) -> str:
        """A second chat template that some models have, for conversations with tools."""
        return str(self.metadata.get("tokenizer.chat_template.tool_use", ""))

    @property
    def is_rotated(self) -> bool:
        """Whether its weights need llama.cpp's runtime Hadamard rotation."""
        return "prism.hadamard.version" in self.metadata

    @property
    def runtime_warning(self) -> str | None:
        """What to know before giving the file to another program."""
        return ROTATION_WARNING if self.is_rotated else None

    @property
    def parameters(self) -> int:
        return sum(tensor.elements for tensor in self.tensors)

    @property
    def bytes_by_type(self) -> dict[str, int]:
        """The bytes that each tensor type takes, largest first."""
        sizes: Counter[str] = Counter()
        for tensor in self.tensors:
            sizes[tensor.type] += tensor.size
        return dict(sizes.most_common())

    @property
    def file_type(self) -> str:
        """The type that the file declares, or else the one that most of its bytes have."""
        from gguf import LlamaFileType

        for declared in LlamaFileType:
            if declared == self.metadata.get("general.file_type"):
                return declared.name.partition("_")[2]
        return next(iter(self.bytes_by_type), "unknown")


def stored_bytes(elements: int, tensor_type: str) -> int:
    """The size of this many weights in a ggml type."""
    from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

    block, block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[tensor_type]]
    return elements // block * block_bytes


class _Cursor:
    """Reads GGUF values in order. Raises EOFError at the end of the data, and ValueError on an impossible value."""

    def __init__(self, data: mmap.mmap | bytes) -> None:
        self.data = data
        self.position = 0

    def skip(self, size: int) -> int:
        start = self.position
        self.position += size
        if self.position > len(self.data):
            raise EOFError
        return start

    def scalars(self, code: str, count: int) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{count}{code}", self.data, self.skip(count * struct.calcsize(code)))

    def count(self, code: str, limit: int) -> int:
        number: int = self.scalars(code, 1)[0]
        if number > limit:
            raise ValueError(f"a count of {number:,} is impossible")
        return number

    def string(self, errors: str = "replace") -> str:
        start = self.skip(self.count("Q", _MAX_ITEMS * 16))
        return self.data[start : self.position].decode(errors=errors)

    def value_type(self) -> str:
        from gguf import GGUFValueType

        return GGUFValueType(self.scalars("I", 1)[0]).name

    def value(self) -> Any:
        kind = self.value_type()
        if kind == "ARRAY":
            return self.array()
        return self.string() if kind == "STRING" else self.scalars(_SCALAR_FORMATS[kind], 1)[0]

    def array(self) -> tuple[Any, ...] | SkippedArray:
        kind, length = self.value_type(), self.count("Q", _MAX_ITEMS)
        if kind == "ARRAY":
            raise ValueError("an array holds arrays")
        if kind == "STRING":
            self.skip_strings(length)
        elif length <= _MAX_KEPT_ARRAY:
            return self.scalars(_SCALAR_FORMATS[kind], length)
        else:
            self.skip(length * struct.calcsize(_SCALAR_FORMATS[kind]))
        return SkippedArray(length)

    def skip_strings(self, count: int) -> None:
        # Half a million strings pass through this loop, hence the locals.
        unpack, data, position = struct.Struct("<Q").unpack_from, self.data, self.position
        try:
            for _ in range(count):
                position += 8 + unpack(data, position)[0]
        except (struct.error, OverflowError):
            raise EOFError from None
        self.skip(position - self.position)

    def tensor(self) -> Tensor:
        from gguf import GGMLQuantizationType

        name = self.string()
        shape = self.scalars("Q", self.count("I", 4))
        kind = GGMLQuantizationType(self.scalars("I", 1)[0]).name
        return Tensor(name, shape, kind, self.scalars("Q", 1)[0], stored_bytes(math.prod(shape), kind))


def read_header(path: Path) -> Header:
    """The header of a whole, text-only GGUF. Any other file is refused with what it really is."""
    header = _read_file(path)
    return header if header.metadata.get("split.count", 1) in (0, 1) else _join_parts(header)


def read_array(header: Header, key: str) -> list[Any]:
    """A whole array of the metadata, also one that the header stepped over. Empty if the key holds none."""
    if not isinstance(header.metadata.get(key), tuple | SkippedArray):
        return []
    with header.path.open("rb") as file:
        span = header.spans[key]
        cursor = _Cursor(os.pread(file.fileno(), span.stop - span.start, span.start))
    cursor.string()
    cursor.value_type()
    kind, length = cursor.value_type(), cursor.count("Q", _MAX_ITEMS)
    if kind == "STRING":
        return [cursor.string("surrogateescape") for _ in range(length)]
    return list(cursor.scalars(_SCALAR_FORMATS[kind], length))


def check_start(name: Path, start: bytes) -> None:
    """Check the first bytes of a remote file, so that an unusable one is refused before it is downloaded."""
    _check_signature(name, start)
    cursor, metadata = _Cursor(start), {}
    with suppress(EOFError, ValueError):  # a vocabulary runs past these bytes, but a projector has none
        for _ in range(_counts(cursor)[1]):
            key = cursor.string()
            metadata[key] = cursor.value()
    textonly.check_model(name, metadata, ())


def _join_parts(given: Header) -> Header:
    count, number = given.metadata["split.count"], given.metadata.get("split.no")
    if not (isinstance(count, int) and isinstance(number, int) and 0 <= number < count <= split.MAX_PARTS):
        raise RefusedError(f"{given.path} is damaged: it claims to be a part of {count!r}. Download it again.")
    paths = [given.path.with_name(name) for name in split.parts(given.path.name)]
    if len(paths) != count or paths[number] != given.path:
        raise RefusedError(
            f"{given.path} is part {number + 1} of a split GGUF of {count}, whose parts are found by name. "
            f"Name it like {split.part_name('MODEL', number + 1, count)}, with the others beside it."
        )
    if missing := [path.name for path in paths if not path.exists()]:
        others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise RefusedError(f"{given.path} is a split GGUF that lacks {missing[0]}{others}. Put every part beside it.")
    parts = [given if path == given.path else _read_file(path) for path in paths]
    tensors = [replace(tensor, part=index) for index, part in enumerate(parts) for tensor in part.tensors]
    in_order = all(part.metadata.get("split.no") == index for index, part in enumerate(parts))
    complete = len({t.name for t in tensors}) == len(tensors) == parts[0].metadata.get("split.tensors.count")
    if not (in_order and complete):
        raise RefusedError(f"The parts of {paths[0]} do not make one model. Download them all again.")
    return replace(
        parts[0],
        file_bytes=sum(part.file_bytes for part in parts),
        tensors=tuple(tensors),
        later_parts=tuple(Part(part.path, part.data_start) for part in parts[1:]),
    )


def _read_file(path: Path) -> Header:
    _check_is_gguf(path)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            header, expected_bytes = _parse(path, _Cursor(data))
        except EOFError:
            raise RefusedError(f"{path} is incomplete: it ends inside its header. Download it again.") from None
        except ValueError as error:
            raise RefusedError(
                f"{path} is damaged, or newer than this edgekit ({error}). Download or convert it again."
            ) from None
    textonly.check_model(path, header.metadata, (tensor.name for tensor in header.tensors))
    if header.file_bytes < expected_bytes:
        raise RefusedError(
            f"{path} is incomplete: it has {header.file_bytes:,} of {expected_bytes:,} bytes "
            f"({file_size(expected_bytes)}). Download it again."
        )
    return header


def _counts(cursor: _Cursor) -> tuple[int, int]:
    """Read the start of the file, and return the numbers of tensors and of metadata entries."""
    _, version = cursor.scalars("I", 2)
    if version not in (2, 3):
        raise ValueError(f"GGUF version {version}")
    return cursor.count("Q", _MAX_ENTRIES), cursor.count("Q", _MAX_ENTRIES)


def _parse(path: Path, cursor: _Cursor) -> tuple[Header, int]:
    """The header, and the size that the whole file should have."""
    tensor_count, key_count = _counts(cursor)
    metadata, spans = {}, {}
    for _ in range(key_count):
        start, key = cursor.position, cursor.string()
        metadata[key] = cursor.value()
        spans[key] = slice(start, cursor.position)
    tensors = tuple(cursor.tensor() for _ in range(tensor_count))
    alignment = metadata.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 1:
        raise ValueError(f"alignment {alignment}")
    data_start = cursor.position + -cursor.position % alignment
    end = max((data_start + tensor.offset + tensor.size for tensor in tensors), default=0)
    return Header(path, len(cursor.data), metadata, tensors, spans, data_start), end


def _check_is_gguf(path: Path) -> None:
    if not path.exists():
        raise RefusedError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise RefusedError(f"{path} is not a file. Name a .gguf file; `edgekit convert` makes one from a checkpoint.")
    with path.open("rb") as file:
        _check_signature(path, file.read(256))


def _check_signature(path: Path, start: bytes) -> None:
    if not start.startswith(b"GGUF"):
        textonly.check_not_media(path, start)
        raise RefusedError(f"{path} is {describe_wrong_file(start, 'a GGUF file')}")


def describe_wrong_file(start: bytes, expected: str) -> str:
    """What a file that should hold weights is instead, and what to do about it."""
    if not start:
        return "empty. Download it again."
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the weights. Run `git lfs pull` in its repository."
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "an HTML page, not the weights. Download it again from the file's direct link."
    if start[8:10] == b'{"' and "GGUF" in expected:
        return "a safetensors file. Run `edgekit convert` on its folder."
    return f"not {expected}, or not all of one. Check the path, or download it again."
