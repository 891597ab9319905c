"""ggml's tensors, which llama-cpp-python does not bind."""

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

from edgekit.engine.native.library import bind

_DTYPES: dict[int, Any] = {GGMLQuantizationType.F32: np.float32, GGMLQuantizationType.I32: np.int32}
FLAG_COMPUTE = 16  # a node without it is left out


class GgmlTensor(ctypes.Structure):
    """The start of `struct ggml_tensor`."""

    _fields_ = (
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", ctypes.c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op", c_int),
        ("op_params", ctypes.c_int32 * 16),
        ("flags", ctypes.c_int32),
        ("src", c_void_p * 10),
        ("view_src", c_void_p),
        ("view_offs", c_size_t),
        ("data", c_void_p),
    )


_tensor_get = bind("ggml_backend_tensor_get", None, c_void_p, c_void_p, c_size_t, c_size_t)
_tensor_set = bind("ggml_backend_tensor_set", None, c_void_p, c_void_p, c_size_t, c_size_t)
_byte_count = bind("ggml_nbytes", c_size_t, c_void_p)
operation_name = bind("ggml_op_name", c_char_p, c_int)
tensor_name = bind("ggml_get_name", c_char_p, c_void_p)


def op_and_weight(address: int) -> tuple[bytes, str]:
    """A node's operation, and the name of the weight that it multiplies by or looks up in."""
    node = GgmlTensor.from_address(address)
    operation = operation_name(node.op)
    if operation not in (b"MUL_MAT", b"GET_ROWS") or not node.flags & FLAG_COMPUTE:
        return operation, ""
    if GgmlTensor.from_address(node.src[0]).ne[2] > 1:  # a matrix for each head or expert
        return operation, ""
    # A weight copied to a GPU for one operation is named "CUDA0#blk.0.ffn_up.weight#0".
    parts = tensor_name(node.src[0]).decode().split("#")
    name = parts[1] if len(parts) > 1 else parts[0]
    return operation, name if name.endswith(".weight") else ""


def storage(address: int) -> int:
    """The tensor that owns the memory: for a view, the one that it is a view of."""
    return int(GgmlTensor.from_address(address).view_src or address)


def sources(address: int) -> list[int]:
    """The storage that a node reads."""
    return [storage(source) for source in GgmlTensor.from_address(address).src if source]


def read_rows(address: int) -> NDArray[Any]:
    """Copy an F32 or I32 tensor out of whichever device holds it, as (rows, columns)."""
    tensor = GgmlTensor.from_address(address)
    raw = np.empty(_byte_count(address), np.uint8)
    _tensor_get(address, raw.ctypes.data, 0, raw.size)
    strided = np.ndarray(tensor.ne[::-1], _DTYPES[tensor.type], raw, strides=tensor.nb[::-1])
    return strided.reshape(-1, tensor.ne[0])


def write_rows(address: int, rows: NDArray[np.float32]) -> None:
    """Overwrite the result of an operation, which is contiguous."""
    rows = np.ascontiguousarray(rows, np.float32)
    assert rows.nbytes == _byte_count(address)
    _tensor_set(address, rows.ctypes.data, 0, rows.nbytes)
