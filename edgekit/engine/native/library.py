"""Load libggml and its back ends: importing llama_cpp would take longer than listing the devices does."""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from edgekit.system import windows

_package = importlib.util.find_spec("llama_cpp")
if not (_package and _package.origin):
    raise ImportError("No module named 'llama_cpp'")
FOLDER = Path(_package.origin).with_name("lib")


def library_file(name: str) -> Path:
    """The file that the other libraries link to. A wheel has copies under other names, each with a state of its own."""
    linked = FOLDER.glob(f"lib{name}.[0-9].dylib" if sys.platform == "darwin" else f"lib{name}.so.[0-9]")
    return next(linked, FOLDER / f"lib{name}.{'dylib' if sys.platform == 'darwin' else 'so'}")


libggml = ctypes.CDLL(str(library_file("ggml")))


def bind(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, libggml))


def load_backends() -> None:
    """Call this before llama.cpp, which would otherwise run any `libggml-*.so` in the working directory."""
    windows.load_wsl_library("libcuda.so.1")
    if not bind("ggml_backend_reg_count", ctypes.c_size_t)():
        os.environ.pop("GGML_BACKEND_PATH", None)  # ggml loads that file too, and it may be relative
        bind("ggml_backend_load_all_from_path", None, ctypes.c_char_p)(os.fsencode(FOLDER))
    if not bind("ggml_backend_reg_by_name", ctypes.c_void_p, ctypes.c_char_p)(b"CPU"):
        sys.exit(f"No CPU back end in {FOLDER} loads on this machine.")
