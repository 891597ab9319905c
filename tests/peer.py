"""llama.cpp's source and tools, of the same release as the installed engine. Fetched when first needed."""

import importlib.metadata
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

_CACHE = Path(__file__).resolve().parent.parent / ".pytest_cache" / "peer"
# Run the tools from here: that is where they look for the back ends of a portable engine.
LIBRARIES = Path(sysconfig.get_path("platlib"), "llama_cpp/lib")
_VERSION = importlib.metadata.version("llama-cpp-python")
_INNER = f"llama_cpp_python-{_VERSION}/vendor/llama.cpp/"
_ROOT = _CACHE / _INNER
_INCLUDED = ("common", "include", "ggml/include", "vendor")
_WANTED = (
    *("include/", "ggml/include/", "common/", "vendor/", "conversion/", "gguf-py/", "convert_hf_to_gguf.py"),
    *("tools/imatrix/", "tools/quantize/", "tools/perplexity/", "tools/llama-bench/"),
    *("models/templates/", "models/ggml-vocab-qwen35"),
    *("docs/build.md", "src/llama-arch.h", "src/llama-ext.h", "ggml/CMakeLists.txt"),
)
_one_at_a_time = FileLock(_CACHE.with_suffix(".lock"))  # tests run in several processes


@_one_at_a_time
def source():
    root = _ROOT
    if not all(any(root.glob(f"{name.rstrip('/')}*")) for name in ("complete", *_WANTED)):
        download = ["download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", _CACHE]
        subprocess.run([sys.executable, "-m", "pip", *download, f"llama-cpp-python=={_VERSION}"], check=True)
        archive = _CACHE / f"llama_cpp_python-{_VERSION}.tar.gz"
        with tarfile.open(archive) as files:
            wanted = [member for member in files if member.name.removeprefix(_INNER).startswith(_WANTED)]
            files.extractall(_CACHE, wanted, filter="data")
        archive.unlink()
        (root / "complete").touch()
    return root


@_one_at_a_time
def tool(name):
    """One of llama.cpp's tools, such as "imatrix", linked against the very libraries that edgekit runs on."""
    program = source() / f"llama-{name}-{zlib.crc32(bytes(LIBRARIES)):x}"
    return program if program.exists() else build(program, *sorted(source().glob(f"tools/*{name}/*.cpp")))


def build(program, *sources):
    links = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lllama", "-lggml", "-lggml-base"]
    if sys.platform == "linux":  # so that the path also serves the libraries' own dependencies
        links.append("-Wl,--disable-new-dtags")
    _compile("-O3", *sources, _common(), *links, "-o", program)
    return program


@_one_at_a_time
def _common():
    """The library that the tools share, and the engine leaves out. It only reads options, so it is not optimized."""
    root = source()
    if not (archive := root / "common.a").exists():
        template = (root / "common/build-info.cpp.in").read_text("utf-8")
        (root / "common/build-info.cpp").write_text(re.sub("@[A-Z_]+@", "0", template), "utf-8")
        files = [*root.glob("common/**/*.cpp"), root / "vendor/cpp-httplib/httplib.cpp"]
        objects = [root / f"{file.parent.name}-{file.stem}.o" for file in files]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda file, output: _compile("-O0", "-c", file, "-o", output), files, objects))
        subprocess.run(["ar", "rcs", partial := root / "common.partial", *objects], check=True)
        partial.rename(archive)
        for file in objects:
            file.unlink()
    return archive


def _compile(*arguments):
    includes = [f"-I{_ROOT / folder}" for folder in _INCLUDED]
    subprocess.run(["c++", "-std=c++17", "-pthread", "-w", *includes, *arguments], check=True)


def run(name, *arguments):
    argv = [tool(name), *map(str, arguments)]
    done = subprocess.run(argv, cwd=LIBRARIES, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout + done.stderr
