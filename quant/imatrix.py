"""llama.cpp's importance matrix files: for each matrix, the summed squares of its input columns, and a count."""

import struct
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.protocol import Importance
from edgekit.model.header import Header, describe_wrong_file, read_header
from edgekit.quant.chunks import BATCH
from edgekit.quant.tensors import read_rows
from edgekit.system import storage
from edgekit.system.errors import RefusedError

_MAX_BYTES = 2**30
_SUMS, _COUNTS = ".in_sum2", ".counts"

Entries = Iterator[tuple[str, NDArray[np.float32], float]]


def read_imatrix(path: Path, model: Header) -> Importance:
    """Read a GGUF or an older .dat importance matrix, and check that it belongs to this model."""
    if not path.is_file():
        raise RefusedError(f"{path} is not a file. --imatrix reads an importance matrix; --save-imatrix writes one.")
    with path.open("rb") as file:
        start = file.read(256)
    if path.stat().st_size > _MAX_BYTES:
        raise RefusedError(f"{path} is over 1 GiB, so it is no importance matrix. Check the path.")
    try:
        if start.startswith(b"GGUF"):
            entries = list(_gguf_entries(read_header(path)))
        else:
            entries = list(_dat_entries(path.read_bytes()))
    except (KeyError, ValueError, struct.error):
        entries = []
    if not entries:
        raise RefusedError(f"{path} is {describe_wrong_file(start, 'an importance matrix')}")

    columns = {tensor.name: tensor.shape[0] for tensor in model.tensors if len(tensor.shape) == 2}
    importance = {name: sums / np.float32(count) for name, sums, count in entries if name in columns and count > 0}
    for name, squares in importance.items():
        if len(squares) != columns[name]:
            raise RefusedError(
                f"{path} was made for another model: its {name} has {len(squares):,} columns, not {columns[name]:,}. "
                "Give this model's own, or leave out --imatrix."
            )
        if not (np.isfinite(squares) & (squares >= 0)).all():
            raise RefusedError(f"{path} has impossible values for {name}. Make it again, or leave out --imatrix.")
    if not importance:
        raise RefusedError(f"{path} names none of this model's tensors. Give this model's own, or leave out --imatrix.")
    return importance


def write_imatrix(path: Path, importance: Importance, dataset: str, chunks: int) -> None:
    tokens = np.float32(chunks * BATCH)
    with storage.atomic_output(path) as partial:
        writer = gguf.GGUFWriter(partial, "imatrix")
        writer.add_type("imatrix")
        writer.add_array("imatrix.datasets", [dataset])
        writer.add_uint32("imatrix.chunk_count", chunks)
        writer.add_uint32("imatrix.chunk_size", BATCH)
        for name, squares in importance.items():
            writer.add_tensor(name + _SUMS, squares * tokens)
            writer.add_tensor(name + _COUNTS, np.array([tokens]))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def _gguf_entries(header: Header) -> Entries:
    tensors = {tensor.name: tensor for tensor in header.tensors}
    for name in (name.removesuffix(_SUMS) for name in tensors if name.endswith(_SUMS)):
        pair = tensors[name + _SUMS], tensors[name + _COUNTS]
        sums, counts = (read_rows(header.part_with(tensor), tensor, range(1)) for tensor in pair)
        yield name, sums[0], float(counts[0, 0])


def _dat_entries(data: bytes) -> Entries:
    position = 4
    for _ in range(struct.unpack_from("<I", data)[0]):
        (length,) = struct.unpack_from("<I", data, position)
        name, calls, count = struct.unpack_from(f"<{length}sII", data, position + 4)
        position += 12 + length
        yield name.decode(), np.frombuffer(data, "<f4", count, position), max(calls, 1)
        position += 4 * count
