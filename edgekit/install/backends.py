"""ggml's back ends: which one suits this machine, and whether its tools can compile it."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from edgekit.system.errors import RefusedError
from edgekit.system.windows import WSL_LIBRARIES

MISCOMPILING_CUDA = "13.2"  # reported to turn IQ2 and IQ3 models' output into gibberish
# ggml uses vk::LayerSettingEXT, which came with this release.
_LEAST_VULKAN_HEADER = 272
_VULKAN_PACKAGES = "the packages glslc, libvulkan-dev and spirv-headers, or LunarG's Vulkan SDK"
_GPU_LIBRARY = re.compile(r"libggml-(cuda|vulkan|metal|hip|sycl)\.")
# Neither NVIDIA's installer nor WSL puts these on every shell's path.
_NVIDIA_FOLDERS = ("/usr/local/cuda/bin", str(WSL_LIBRARIES))
_SYSTEM_PREFIXES = ("/usr/local", "/usr", "/opt/homebrew")


@dataclass(frozen=True)
class GgmlBackend:
    cmake_flags: tuple[str, ...]
    core_minutes: int  # to compile it, roughly


BACKENDS = {
    "cuda": GgmlBackend(("-DGGML_CUDA=ON", "-DGGML_CUDA_NCCL=OFF"), 100),
    "metal": GgmlBackend(("-DGGML_METAL=ON",), 10),
    "vulkan": GgmlBackend(("-DGGML_VULKAN=ON",), 20),
    "cpu": GgmlBackend((), 10),
}


def backend_of(libraries: Iterable[str]) -> str:
    """The back end of an engine that has files of these names."""
    return min((found[1] for name in libraries if (found := _GPU_LIBRARY.search(name))), default="cpu")


def detect_backend(say: Callable[[str], None]) -> str:
    """Choose a GPU back end if both a working GPU and the tools to compile for it are present, else the CPU."""
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "metal"
    usable = {
        "cuda": "GPU 0:" in output(find_program("nvidia-smi"), "-L"),
        "vulkan": bool(re.search("DEVICE_TYPE_(DISCRETE|INTEGRATED)_GPU", output("vulkaninfo", "--summary"))),
    }
    for name in [name for name, is_usable in usable.items() if is_usable]:
        if not (problem := _tool_problem(name)):
            return name
        say(f"This machine's GPU could use {name}, but {problem}, then run `edgekit engine install {name}`.")
    return "cpu"


def check_tools(name: str) -> None:
    """Refuse a build that is sure to fail, before it spends minutes on the parts that would not."""
    if name == "metal" and platform.system() != "Darwin":
        raise RefusedError("Only a Mac compiles for Metal. Run this on one, or choose cuda, vulkan or cpu.")
    if not any(output(*command, "--version") for command in (compiler(), ["clang++"])):
        install = "xcode-select --install" if platform.system() == "Darwin" else "sudo apt install build-essential"
        raise RefusedError(f"There is no C++ compiler. Run `{install}`, or use a prebuilt wheel (see docs/install.md).")
    if problem := _tool_problem(name):
        raise RefusedError(f"The {name} engine cannot be compiled: {problem}, or use a prebuilt wheel.")


def compiler() -> list[str]:
    return (os.environ.get("CXX") or "c++").split()


def nvcc() -> str:
    return os.environ.get("CUDACXX") or find_program("nvcc")


def cuda_root() -> Path:
    """The toolkit that nvcc belongs to. conda keeps its headers and libraries a few folders down."""
    root = Path(shutil.which(nvcc()) or "").resolve().parent.parent
    return next((path.parent.parent for path in root.glob("targets/*/bin/nvcc")), root)


def cuda_release() -> str:
    found = re.search(r"release (\d+\.\d+)", output(nvcc(), "--version"))
    return found[1] if found else ""


def cuda_architectures() -> str:
    """This machine's NVIDIA GPUs, as CMake names them; empty if the driver lists none."""
    listed = output(find_program("nvidia-smi"), "--query-gpu=compute_cap", "--format=csv,noheader")
    return ";".join(sorted({f"{major}{minor}-real" for major, minor in re.findall(r"(\d+)\.(\d)", listed)}))


def find_program(name: str) -> str:
    """A program's path, looked for in NVIDIA's folders too; its bare name if it is missing."""
    return shutil.which(name) or shutil.which(name, path=os.pathsep.join(_NVIDIA_FOLDERS)) or name


def output(*argv: str) -> str:
    """Return a program's output, or "" if it is missing or fails."""
    try:
        return subprocess.run(argv, capture_output=True, check=True, timeout=30, errors="replace").stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def _tool_problem(name: str) -> str | None:
    """What keeps the back end from compiling, and what to install."""
    if name == "cuda":
        return _cuda_problem()
    return _vulkan_problem() if name == "vulkan" else None


def _cuda_problem() -> str | None:
    if not shutil.which(nvcc()):
        return "nvcc is missing. Install NVIDIA's CUDA toolkit"
    # NVIDIA's and conda's toolkits come in parts. A distribution's own keeps its headers elsewhere.
    headers = cuda_root() / "include"
    missing = [name for name in ("cublas_v2.h", "nvml.h") if not (headers / name).exists()]
    if missing and (headers / "cuda_runtime.h").exists():
        return f"{headers} lacks {' and '.join(missing)}. Install the whole CUDA toolkit"
    known = re.findall(r"compute_(\d+)", output(nvcc(), "--list-gpu-arch"))
    wanted = re.findall(r"\d+", os.environ.get("CUDAARCHS") or cuda_architectures())
    if known and (unknown := [number for number in wanted if number not in known]):
        return (
            f"CUDA {cuda_release()} does not know compute capability {int(unknown[0]) / 10}. "
            "Install a release that does; 12.9 knows every GeForce from the 900 to the 5000 series"
        )
    return None


def _vulkan_problem() -> str | None:
    header, spirv = _find_header("vulkan/vulkan_core.h"), _find_header("spirv/unified1/spirv.hpp")
    version = header and re.search(rb"#define VK_HEADER_VERSION (\d+)", header.read_bytes())
    if version and int(version[1]) < _LEAST_VULKAN_HEADER:
        return (
            f"{header} is of Vulkan's release {int(version[1])}, and llama.cpp needs {_LEAST_VULKAN_HEADER} or later. "
            "Install LunarG's Vulkan SDK and set VULKAN_SDK"
        )
    glslc = shutil.which("glslc") or shutil.which(Path(os.environ.get("VULKAN_SDK", "/usr"), "bin", "glslc"))
    found = {"glslc": glslc, "Vulkan's header": header, "SPIR-V's header": spirv}
    missing = next((what for what, path in found.items() if not path), None)
    return missing and f"{missing} is missing. Install {_VULKAN_PACKAGES}"


def _find_header(name: str) -> Path | None:
    """Look where CMake does, in its order."""
    prefixes = [*os.environ.get("CMAKE_PREFIX_PATH", "").split(os.pathsep), os.environ.get("VULKAN_SDK")]
    paths = (Path(prefix, "include", name) for prefix in (*prefixes, *_SYSTEM_PREFIXES) if prefix)
    return next((path for path in paths if path.is_file()), None)
