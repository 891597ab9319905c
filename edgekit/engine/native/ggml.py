"""The parts of ggml that llama-cpp-python does not bind."""

import ctypes
from collections.abc import Iterator
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType
from llama_cpp import _ggml
from numpy.typing import NDArray

from edgekit.profiles.detect import EngineDevice

_DISCRETE_GPU, _INTEGRATED_GPU = 1, 2  # enum ggml_backend_dev_type
_DTYPES: dict[int, Any] = {GGMLQuantizationType.F32: np.float32, GGMLQuantizationType.I32: np.int32}


class Tensor(ctypes.Structure):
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
    )


class DeviceProperties(ctypes.Structure):
    """`struct ggml_backend_dev_props`."""

    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("memory_free", c_size_t),
        ("memory_total", c_size_t),
        ("type", c_int),
        ("device_id", c_char_p),
        ("caps", ctypes.c_bool * 16),  # room for more than there are
    )


def _bind(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, _ggml.libggml))


_device_count = _bind("ggml_backend_dev_count", c_size_t)
_device_at = _bind("ggml_backend_dev_get", c_void_p, c_size_t)
_device_type = _bind("ggml_backend_dev_type", c_int, c_void_p)
_device_properties = _bind("ggml_backend_dev_get_props", None, c_void_p, c_void_p)
_device_backend = _bind("ggml_backend_dev_backend_reg", c_void_p, c_void_p)
_backend_name = _bind("ggml_backend_reg_name", c_char_p, c_void_p)
_tensor_get = _bind("ggml_backend_tensor_get", None, c_void_p, c_void_p, c_size_t, c_size_t)
_tensor_set = _bind("ggml_backend_tensor_set", None, c_void_p, c_void_p, c_size_t, c_size_t)
_byte_count = _bind("ggml_nbytes", c_size_t, c_void_p)
device_by_name = _bind("ggml_backend_dev_by_name", c_void_p, c_char_p)
operation_name = _bind("ggml_op_name", c_char_p, c_int)
tensor_name = _bind("ggml_get_name", c_char_p, c_void_p)


def gpus() -> Iterator[EngineDevice]:
    for device in map(_device_at, range(_device_count())):
        if _device_type(device) not in (_DISCRETE_GPU, _INTEGRATED_GPU):
            continue
        properties = _properties(device)
        backend = _backend_name(_device_backend(device)).decode().lower()
        yield EngineDevice(
            name=properties.name.decode(),
            description=properties.description.decode(errors="replace").strip(),
            backend="metal" if backend == "mtl" else backend,
            free_bytes=properties.memory_free,
            integrated=properties.type == _INTEGRATED_GPU,
            pci_id=(properties.device_id or b"").decode(),
            toolkit=_cuda_version() if backend == "cuda" else "",
        )


def free_bytes(name: str) -> int:
    return int(_properties(device_by_name(name.encode())).memory_free)


def _properties(device: int) -> DeviceProperties:
    properties = DeviceProperties()
    _device_properties(device, ctypes.byref(properties))
    return properties


def _cuda_version() -> str:
    """Of the runtime that the build is linked to; unknown where that was linked statically."""
    version = c_int()
    if not hasattr(_ggml.libggml, "cudaRuntimeGetVersion") or _ggml.libggml.cudaRuntimeGetVersion(
        ctypes.byref(version)
    ):
        return ""
    return f"{version.value // 1000}.{version.value % 1000 // 10}"


def read_rows(address: int) -> NDArray[Any]:
    """Copy an F32 or I32 tensor out of whichever device holds it, as (rows, columns)."""
    tensor = Tensor.from_address(address)
    raw = np.empty(_byte_count(address), np.uint8)
    _tensor_get(address, raw.ctypes.data, 0, raw.size)
    strided = np.ndarray(tensor.ne[::-1], _DTYPES[tensor.type], raw, strides=tensor.nb[::-1])
    return strided.reshape(-1, tensor.ne[0])


def write_rows(address: int, rows: NDArray[np.float32]) -> None:
    """Overwrite the result of an operation, which is contiguous."""
    _tensor_set(address, rows.ctypes.data, 0, rows.nbytes)
