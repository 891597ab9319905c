"""Load libggml alone: importing llama_cpp would take longer than listing the devices does."""

import ctypes
import importlib.util
import sys
from pathlib import Path
from typing import Any

_package = importlib.util.find_spec("llama_cpp")
if not (_package and _package.origin):
    raise ImportError("No module named 'llama_cpp'")
_name = "libggml.dylib" if sys.platform == "darwin" else "libggml.so"
libggml = ctypes.CDLL(str(Path(_package.origin).with_name("lib") / _name))


def bind(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, libggml))
