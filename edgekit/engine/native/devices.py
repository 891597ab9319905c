"""ggml's GPUs. Run as a program, it prints two lines of JSON: an `EngineBuild`, and a list of `EngineDevice`."""

import ctypes
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from ctypes import c_char_p, c_int, c_size_t, c_void_p

from edgekit.engine.native.library import FOLDER, bind, library_file, load_backends
from edgekit.install.backends import backend_of

_DISCRETE_GPU, _INTEGRATED_GPU = 1, 2  # enum ggml_backend_dev_type


class DeviceProperties(ctypes.Structure):
    """`struct ggml_backend_dev_props`."""

    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("memory_free", c_size_t),
        ("memory_total", c_size_t),
        ("type", c_int),
        ("device_id", c_char_p),
        ("caps", ctypes.c_bool * 16),  # padded, in case ggml adds flags
    )


_device_count = bind("ggml_backend_dev_count", c_size_t)
_device_at = bind("ggml_backend_dev_get", c_void_p, c_size_t)
_get_properties = bind("ggml_backend_dev_get_props", None, c_void_p, c_void_p)
_backend = bind("ggml_backend_dev_backend_reg", c_void_p, c_void_p)
_backend_name = bind("ggml_backend_reg_name", c_char_p, c_void_p)
by_name = bind("ggml_backend_dev_by_name", c_void_p, c_char_p)


def free_bytes(name: str) -> int:
    return int(_properties(by_name(name.encode())).memory_free)


def _gpus() -> Iterator[dict[str, object]]:
    for device in map(_device_at, range(_device_count())):
        properties = _properties(device)
        backend = _backend_name(_backend(device)).decode().lower()
        if properties.type in (_DISCRETE_GPU, _INTEGRATED_GPU):
            yield {
                "name": properties.name.decode(),
                "description": properties.description.decode(errors="replace").strip(),
                "backend": "metal" if backend == "mtl" else backend,
                "free_bytes": properties.memory_free,
                "integrated": properties.type == _INTEGRATED_GPU,
                "pci_id": (properties.device_id or b"").decode(),
                "toolkit": _cuda_version() if backend == "cuda" else "",
            }


def _properties(device: int) -> DeviceProperties:
    properties = DeviceProperties()
    _get_properties(device, ctypes.byref(properties))
    return properties


def _cuda_version() -> str:
    """The version of the CUDA runtime that the build links to; empty if it is linked statically."""
    version, module = c_int(), ctypes.CDLL(str(library_file("ggml-cuda")))
    if not hasattr(module, "cudaRuntimeGetVersion") or module.cudaRuntimeGetVersion(ctypes.byref(version)):
        return ""
    return f"{version.value // 1000}.{version.value % 1000 // 10}"


def _build() -> dict[str, str]:
    backend, missing = backend_of(path.name for path in FOLDER.iterdir()), ""
    if backend != "cpu" and (module := library_file(f"ggml-{backend}")).exists():
        try:
            ctypes.CDLL(str(module))  # again, since ggml does not say why a back end failed to load
        except OSError as error:
            missing = str(error)
    return {"backend": backend, "load_error": missing, "cpu_variant": _cpu_variant()}


def _cpu_variant() -> str:
    """Which of a portable engine's CPU back ends ggml chose, such as haswell. It has unloaded the others."""
    for module in FOLDER.glob("libggml-cpu-*.so"):
        with suppress(OSError):
            ctypes.CDLL(str(module), os.RTLD_NOLOAD)
            return module.stem.removeprefix("libggml-cpu-")
    return ""


if __name__ == "__main__":
    load_backends()
    # On lines of their own, whatever a driver has printed.
    print(f"\n{json.dumps(_build())}\n{json.dumps(list(_gpus()))}")
