"""Find what a compiled engine requires. Its wheel's name gives neither the backend nor the CPU features."""

import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from edgekit.bundle.target import this_system, version_tuple
from edgekit.bundle.wheel import Wheel
from edgekit.install.backends import backend_of

_LIBRARY = re.compile(r"llama_cpp(?:/lib|_python\.libs)/lib[\w.+-]+")
# Maps the X of each ggml_cpu_has_X(), which reports a compile-time option, to its name in /proc/cpuinfo.
_FEATURES = {
    **{name: name for name in ("ssse3", "avx", "avx2", "bmi2", "f16c", "fma", "avx_vnni")},
    "avx512": "avx512f",
    "avx512_vbmi": "avx512vbmi",
    **{name: name for name in ("avx512_vnni", "avx512_bf16", "amx_int8", "sve", "sme")},
    "dotprod": "asimddp",
    "matmul_int8": "i8mm",
    "fp16_va": "asimdhp",
}
_QUERY = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
print(*(name for name in sys.argv[2:] if getattr(library, f"ggml_cpu_has_{name}")()))
"""


@dataclass(frozen=True)
class EngineRequirements:
    backend: str
    glibc: str
    cpu_features: list[str] | None


def engine_requirements(wheel: Wheel) -> EngineRequirements:
    with zipfile.ZipFile(wheel.path) as files, TemporaryDirectory() as scratch:
        names = list(filter(_LIBRARY.fullmatch, files.namelist()))
        versions = {""}
        for name in names:
            if backend_of([name]) == "cpu":  # skip: up to 1 GB each
                library = Path(files.extract(name, scratch)).read_bytes()
                versions.update(found.decode() for found in re.findall(rb"\0GLIBC_(2\.\d+)", library))
        features: list[str] | None = None
        if any("/libggml-cpu-" in name for name in names):  # a variant for each kind of processor
            features = []
        elif wheel.platforms[0].system == "Linux" and wheel.platforms[0][:2] == this_system():
            features = _query_cpu_features(Path(scratch, "llama_cpp/lib/libggml-cpu.so"))
    return EngineRequirements(backend_of(names), max(versions, key=version_tuple), features)


def _query_cpu_features(library: Path) -> list[str] | None:
    """Ask the library which CPU features it uses, in a child process: it may crash on an older processor."""
    done = subprocess.run([sys.executable, "-I", "-c", _QUERY, library, *_FEATURES], capture_output=True, text=True)
    return None if done.returncode else [_FEATURES[name] for name in done.stdout.split()]
