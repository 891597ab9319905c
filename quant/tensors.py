"""Read a GGUF's weights, and write a copy of it with other ones."""

import hashlib
import json
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType, GGUFValueType
from numpy.typing import NDArray

from edgekit.model.header import Header, Part, Tensor, stored_bytes

TensorTypes = Mapping[str, str]  # the type of each tensor that is quantized
MetadataValue = str | int | bool | Sequence[str] | Sequence[int] | Sequence[float]
Metadata = dict[str, MetadataValue]

EMBEDDING, HEAD = "token_embd.weight", "output.weight"

_ALIGNMENT = 32
_COPY_BYTES = 2**24
_DROPPED_KEYS = ("general.alignment", "split.no", "split.count", "split.tensors.count")  # untrue of a copy


@dataclass(frozen=True)
class Replacement:
    """A tensor's new contents."""

    type: str
    data: Iterable[bytes]  # read only as it is written
    shape: tuple[int, ...] | None = None  # None keeps it


def padded(size: int) -> int:
    return size + -size % _ALIGNMENT


def layout_digest(layout: TensorTypes) -> str:
    return hashlib.sha256(json.dumps(dict(layout)).encode()).hexdigest()[:12]


def with_layout(base: Header, layout: TensorTypes) -> Header:
    """The header with each tensor's new type, size and offset. `file_bytes` leaves out added metadata."""
    tensors, offset = [], 0
    for tensor in base.tensors:
        kind = layout.get(tensor.name, tensor.type)
        tensors.append(replace(tensor, type=kind, offset=offset, size=stored_bytes(tensor.elements, kind), part=0))
        offset += padded(tensors[-1].size)
    return replace(base, tensors=tuple(tensors), file_bytes=base.data_start + offset, later_parts=())


def read_rows(part: Part, tensor: Tensor, rows: range) -> NDArray[np.float32]:
    row_bytes = tensor.size * tensor.shape[0] // tensor.elements
    start = part.data_start + tensor.offset + rows.start * row_bytes
    raw = np.fromfile(part.path, np.uint8, len(rows) * row_bytes, offset=start)
    return np.asarray(gguf.dequantize(raw.reshape(len(rows), -1), GGMLQuantizationType[tensor.type]), np.float32)


def row_slices(tensor: Tensor, most: int = 1024) -> list[range]:
    rows = tensor.elements // tensor.shape[0]
    edges = np.linspace(0, rows, 1 + -(-rows // most)).astype(int).tolist()
    return list(map(range, edges, edges[1:]))


def read_matrix(base: Header, tensor: Tensor) -> NDArray[np.float32]:
    return read_rows(base.part_with(tensor), tensor, range(tensor.elements // tensor.shape[0]))


def read_bytes(path: Path, start: int = 0, size: int | None = None) -> Iterator[bytes]:
    """A file, or a stretch of it, in pieces."""
    size = path.stat().st_size - start if size is None else size
    with path.open("rb") as file:
        file.seek(start)
        for done in range(0, size, _COPY_BYTES):
            yield file.read(min(_COPY_BYTES, size - done))


def write_copy(
    base: Header, output: Path, metadata: Metadata, replaced: Mapping[str, Replacement], *, sparse: bool = False
) -> None:
    """Write the model as one file, with this metadata added and these tensors replaced.

    All else is copied byte for byte. A sparse file has the same header and size, and no weights.
    """
    kept = [span for key, span in base.spans.items() if key not in metadata and key not in _DROPPED_KEYS]
    shapes = {name: new.shape for name, new in replaced.items() if new.shape}
    reshaped = replace(base, tensors=tuple(replace(t, shape=shapes.get(t.name, t.shape)) for t in base.tensors))
    planned = with_layout(reshaped, {name: new.type for name, new in replaced.items()}).tensors
    with output.open("wb") as file:

        def pad() -> None:
            file.write(bytes(-file.tell() % _ALIGNMENT))

        file.write(b"GGUF" + struct.pack("<IQQ", gguf.GGUF_VERSION, len(planned), len(kept) + len(metadata)))
        for span in kept:
            file.writelines(read_bytes(base.path, span.start, span.stop - span.start))
        file.writelines(_encode_string(key) + _encode_value(value) for key, value in metadata.items())
        for tensor in planned:
            numbers = len(tensor.shape), *tensor.shape, GGMLQuantizationType[tensor.type], tensor.offset
            file.write(_encode_string(tensor.name) + struct.pack(f"<I{len(tensor.shape)}QIQ", *numbers))
        pad()
        if sparse:
            file.truncate(file.tell() + sum(padded(tensor.size) for tensor in planned))
            return
        for tensor in base.tensors:
            part = base.part_with(tensor)
            unchanged = read_bytes(part.path, part.data_start + tensor.offset, tensor.size)
            file.writelines(replaced[tensor.name].data if tensor.name in replaced else unchanged)
            pad()


def _encode_value(value: MetadataValue) -> bytes:
    """With the types that llama.cpp insists on: a number is unsigned, but signed in an array."""
    if isinstance(value, bool):
        return struct.pack("<I?", GGUFValueType.BOOL, value)
    if isinstance(value, int):
        return struct.pack("<II", GGUFValueType.UINT32, value)
    if isinstance(value, str):
        return struct.pack("<I", GGUFValueType.STRING) + _encode_string(value)
    kind = GGUFValueType.get_type(value[0]) if value else GGUFValueType.INT32
    start = struct.pack("<IIQ", GGUFValueType.ARRAY, kind, len(value))
    if kind == GGUFValueType.STRING:
        return start + b"".join(_encode_string(str(text)) for text in value)
    return start + np.array(value, "<f4" if kind == GGUFValueType.FLOAT32 else "<i4").tobytes()


def _encode_string(text: str) -> bytes:
    data = text.encode(errors="surrogateescape")
    return struct.pack("<Q", len(data)) + data
