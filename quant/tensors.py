"""Read a GGUF's weights, and write a copy of it with other ones."""

import shutil
import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType, GGUFValueType
from numpy.typing import NDArray

from edgekit.model.header import Header, Part, Tensor, stored_bytes

TensorTypes = Mapping[str, str]  # the type of each tensor that is quantized
Metadata = Mapping[str, str | int]

_ALIGNMENT = 32
_COPY_BYTES = 2**24
_DROPPED_KEYS = ("general.alignment", "split.no", "split.count", "split.tensors.count")  # untrue of a copy


def padded(size: int) -> int:
    return size + -size % _ALIGNMENT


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


def write_copy(base: Header, output: Path, metadata: Metadata, rounded: Mapping[str, tuple[str, Path]]) -> None:
    """Write the model as one file, with this metadata added and the `rounded` tensors replaced.

    `rounded` gives each one's type and the file of its bytes. All else is copied byte for byte.
    """
    kept = [span for key, span in base.spans.items() if key not in metadata and key not in _DROPPED_KEYS]
    planned = with_layout(base, {name: kind for name, (kind, _) in rounded.items()}).tensors
    with output.open("wb") as file:

        def copy(path: Path, start: int, size: int) -> None:
            with path.open("rb") as source:
                source.seek(start)
                for done in range(0, size, _COPY_BYTES):
                    file.write(source.read(min(_COPY_BYTES, size - done)))

        def pad() -> None:
            file.write(bytes(-file.tell() % _ALIGNMENT))

        file.write(b"GGUF" + struct.pack("<IQQ", gguf.GGUF_VERSION, len(planned), len(kept) + len(metadata)))
        for span in kept:
            copy(base.path, span.start, span.stop - span.start)
        file.writelines(map(_encode_entry, metadata, metadata.values()))
        for tensor in planned:
            numbers = len(tensor.shape), *tensor.shape, GGMLQuantizationType[tensor.type], tensor.offset
            file.write(_encode_string(tensor.name) + struct.pack(f"<I{len(tensor.shape)}QIQ", *numbers))
        for tensor in base.tensors:
            pad()
            if tensor.name in rounded:
                with rounded[tensor.name][1].open("rb") as replacement:
                    shutil.copyfileobj(replacement, file)
            else:
                part = base.part_with(tensor)
                copy(part.path, part.data_start + tensor.offset, tensor.size)
        pad()


def _encode_entry(key: str, value: str | int) -> bytes:
    if isinstance(value, str):
        return _encode_string(key) + struct.pack("<I", GGUFValueType.STRING) + _encode_string(value)
    return _encode_string(key) + struct.pack("<II", GGUFValueType.UINT32, value)


def _encode_string(text: str) -> bytes:
    data = text.encode(errors="replace")
    return struct.pack("<Q", len(data)) + data
