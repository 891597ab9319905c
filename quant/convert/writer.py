"""Stream a checkpoint's tensors into a GGUF file."""

import copy
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from gguf import GGMLQuantizationType, LlamaFileType

from edgekit.quant.convert.architecture import Array
from edgekit.quant.convert.checkpoint import Checkpoint, reporting_bad_values
from edgekit.quant.convert.tensor_plan import KeptTensor
from edgekit.quant.tensors import padded
from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress, Progress

_DTYPES: dict[str, np.dtype[Any]] = {
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F32": np.dtype(np.float32),
}


@dataclass(frozen=True)
class _OutputTensor:
    name: str
    shape: tuple[int, ...]
    type: str
    row_slices: Iterable[Array]  # read only as they are written

    @property
    def size(self) -> int:
        return math.prod(self.shape) * _DTYPES[self.type].itemsize


def write_gguf(checkpoint: Checkpoint, path: Path, file_type: str, on_progress: OnProgress) -> None:
    outputs = _output_tensors(checkpoint, file_type)
    total = sum(output.size for output in outputs)
    storage.check_free_space(path.parent, total)
    checkpoint.shards()
    _write_header(checkpoint, outputs, path, file_type)
    done = 0
    with path.open("ab") as file:
        for output in outputs:
            checkpoint.writer.write_padding(file, file.tell())
            for rows in output.row_slices:
                done += file.write(_cast(rows, output).view(np.uint8).data)
                on_progress(Progress("Converting", done, total))
        checkpoint.writer.write_padding(file, file.tell())


def write_sparse(checkpoint: Checkpoint, path: Path, file_type: str) -> None:
    """Write a sparse file with the same header and size, and no weights."""
    outputs = _output_tensors(checkpoint, file_type)
    _write_header(checkpoint, outputs, path, file_type)
    sizes = [path.stat().st_size, *(output.size for output in outputs)]
    os.truncate(path, sum(map(padded, sizes)))


def _output_tensors(checkpoint: Checkpoint, file_type: str) -> list[_OutputTensor]:
    outputs = [_OutputTensor(name, values.shape, "F32", [values]) for name, values in checkpoint.computed.items()]
    return outputs + [_output_tensor(name, tensor, file_type) for name, tensor in checkpoint.tensors.kept.items()]


def _output_tensor(name: str, tensor: KeptTensor, file_type: str) -> _OutputTensor:
    stored, transform = tensor.stored, tensor.transform

    def row_slices() -> Iterator[Array]:
        for rows in stored.row_slices(whole=transform is not None):
            with reporting_bad_values(f"config.json, which does not match {stored.name},"):
                yield transform(rows) if transform else rows

    # llama.cpp wants vectors and convolutions in F32, and a convolution without its middle axis.
    shape = stored.shape[::2] if len(stored.shape) == 3 else stored.shape
    return _OutputTensor(name, shape, file_type if len(stored.shape) == 2 else "F32", row_slices())


def _write_header(checkpoint: Checkpoint, outputs: list[_OutputTensor], path: Path, file_type: str) -> None:
    # A GGUFWriter can write only one file. The copy is shallow, to share the vocabulary.
    writer = copy.copy(checkpoint.writer)
    writer.kv_data, writer.tensors = [dict(writer.kv_data[0])], [{}]
    writer.add_file_type(LlamaFileType.ALL_F32 if file_type == "F32" else LlamaFileType[f"MOSTLY_{file_type}"])
    with reporting_bad_values("The checkpoint"):
        for output in outputs:
            kind = GGMLQuantizationType[output.type]
            writer.add_tensor_info(output.name, output.shape, _DTYPES[output.type], output.size, raw_dtype=kind)
    try:
        writer.write_header_to_file(path)
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    finally:
        writer.close()


def _cast(rows: Array, output: _OutputTensor) -> np.ndarray[Any, Any]:
    largest = np.maximum(rows.max(), -rows.min())
    if not np.isfinite(largest):
        raise RefusedError(f"{output.name} holds NaN or infinite weights. Download the checkpoint again.")
    if output.type == "F16" and largest > np.finfo(np.float16).max:
        raise RefusedError(f"{output.name} holds weights too large for F16. Use `edgekit convert --type BF16`.")
    return np.ascontiguousarray(rows, _DTYPES[output.type])
