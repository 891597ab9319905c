"""Compile llama-cpp-python for a back end, or take a prebuilt wheel of it, and install that."""

import os
import platform
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from edgekit.install import backends
from edgekit.install.pip import Pip
from edgekit.system.errors import RefusedError

ENGINE = "llama-cpp-python"
_BYTES_PER_COMPILER = 2**31
_VARIANTS_CORE_MINUTES = 10
_NO_AMX = "-mno-amx-tile -mno-amx-int8 -mno-amx-bf16"  # engine.cmake says why
_TRY_WHEEL = """
import ctypes, pathlib, sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if name.startswith("llama_cpp/lib/")])
try:
    ctypes.CDLL(str(pathlib.Path(sys.argv[2], "llama_cpp/lib/libllama" + (".so", ".dylib")[sys.platform == "darwin"])))
except OSError as error:
    sys.exit(str(error))
"""


@dataclass(frozen=True)
class Build:
    backend: str
    portable: bool = False  # for other machines too

    @cached_property
    def modular(self) -> bool:
        """Whether back ends are loaded at run time.

        The processor then gets its best variant, and a GPU's needs its driver only to be used.
        On Arm, the variants need a newer compiler than most systems have.
        """
        wanted = self.portable or self.backend in ("cuda", "vulkan")
        return wanted and (platform.system(), platform.machine()) == ("Linux", "x86_64") and _compiles_every_variant()

    def cmake_flags(self) -> list[str]:
        flags = [
            "-DLLAVA_BUILD=OFF",
            f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={Path(__file__).with_name('engine.cmake')}",
            f"-DEDGEKIT_BACKEND={self.backend}",
            *backends.BACKENDS[self.backend].cmake_flags,
        ]
        if self.portable:
            flags += ("-DEDGEKIT_PORTABLE=ON", "-DGGML_OPENMP=OFF")  # a laptop may lack OpenMP's library
        if self.portable or self.modular:
            flags.append("-DGGML_NATIVE=OFF")
        if self.modular:
            flags += ("-DGGML_BACKEND_DL=ON", "-DGGML_CPU_ALL_VARIANTS=ON")
        if self.backend == "cuda" and (architectures := self._cuda_architectures()):
            flags.append(f"-DCMAKE_CUDA_ARCHITECTURES={architectures}")
        return flags

    def variables(self) -> dict[str, str]:
        """The build's environment. The user's own CMAKE_ARGS come last, and so win."""
        variables = {"CMAKE_BUILD_PARALLEL_LEVEL": str(compile_jobs()), **os.environ}
        variables["CMAKE_ARGS"] = f"{shlex.join(self.cmake_flags())} {os.environ.get('CMAKE_ARGS', '')}"
        if self.backend == "cuda":
            variables["CUDACXX"] = backends.nvcc()
            variables.setdefault("CUDAToolkit_ROOT", str(backends.cuda_root()))  # or CMake mixes two toolkits
        if not (self.portable or self.modular) and _has_amx():
            variables |= {name: f"{_NO_AMX} {os.environ.get(name, '')}".strip() for name in ("CFLAGS", "CXXFLAGS")}
        return variables

    def cautions(self) -> list[str]:
        found = []
        if self.backend == "cuda" and backends.cuda_release() == backends.MISCOMPILING_CUDA:
            found.append(
                f"CUDA {backends.MISCOMPILING_CUDA} is reported to turn IQ2 and IQ3 models' output into gibberish. "
                "To use another release, set CUDACXX to its nvcc."
            )
        if self.backend == "cuda" and not self._cuda_architectures():
            found.append(
                "This compiles for every common NVIDIA GPU, which takes several times as long. "
                "To name one, set CUDAARCHS, such as to 86-real for an RTX 3050."
            )
        return found

    def minutes(self) -> int:
        variants = _VARIANTS_CORE_MINUTES if self.modular else 0
        return 1 + (backends.BACKENDS[self.backend].core_minutes + variants) // compile_jobs()

    def _cuda_architectures(self) -> str:
        # CMake reads CUDAARCHS itself, but only after ggml has set a default.
        return os.environ.get("CUDAARCHS") or ("" if self.portable else backends.cuda_architectures())


def requirement_among(dependencies: Iterable[str]) -> str:
    return next(line for line in dependencies if line.startswith(ENGINE)).partition(";")[0]


def compile_wheel(pip: Pip, requirement: str, build: Build, folder: Path) -> None:
    backends.check_tools(build.backend)
    for caution in build.cautions():
        pip.say(caution)
    kind = "a portable engine" if build.portable else "llama.cpp"
    title = f"Compiling {kind} for {build.backend}; this takes about {build.minutes()} minutes"
    arguments = ["wheel", "--no-deps", "--no-cache-dir", "--no-binary", ENGINE, "--wheel-dir", str(folder), requirement]
    others = "" if build.backend == "cpu" else ", or choose the cpu back end"
    next_step = f"Correct that{others}. docs/install.md tells how to skip the compile."
    pip.run(title, arguments, next_step, build.variables())


def compile_and_install(pip: Pip, requirement: str, backend: str) -> None:
    """Replace the installed engine. It stays as it was if the build fails."""
    with TemporaryDirectory() as folder:
        compile_wheel(pip, requirement, Build(backend), Path(folder))
        _install(pip, next(Path(folder).glob("*.whl")))


def install_prebuilt(pip: Pip, requirement: str, wheels: str) -> None:
    """Replace the installed engine with one from an index, a folder or a wheel's file."""
    if "://" in wheels:
        place = ["--no-index", "--find-links", wheels] if wheels.endswith(".whl") else ["--index-url", wheels]
    else:
        place = ["--no-index", "--find-links", _checked_place(Path(wheels).expanduser()).absolute().as_uri()]
    with TemporaryDirectory() as folder:
        download = ["download", "--no-deps", "--only-binary", ENGINE, "--dest", folder, *place, requirement]
        next_step = f"Check that {wheels} has a wheel of {requirement} for this system."
        pip.run("Fetching the engine", download, next_step, os.environ | {"PIP_FIND_LINKS": folder})
        _install(pip, next(Path(folder).glob("*.whl")))


def installed_backend(packages: Path) -> str | None:
    """The back end of the engine in a site-packages folder, by the libraries that are really there."""
    libraries = [path.name for path in packages.glob("llama_cpp/lib/*")]
    return backends.backend_of(libraries) if libraries else None


def compile_jobs() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, memory // _BYTES_PER_COMPILER))


def _checked_place(path: Path) -> Path:
    if not path.exists():
        raise RefusedError(f"{path} does not exist. Give an engine's wheel, a folder with one, or an index's URL.")
    alike = defaultdict(list)  # wheels that differ only in their build tag, which names the back end
    for wheel in sorted(path.glob("llama_cpp_python-*.whl")):
        alike[wheel.name.split("-")[1], wheel.name.split("-")[-1]].append(wheel.name)
    if len(names := max(alike.values(), key=len, default=[])) > 1:
        raise RefusedError(f"{path} has several engines: {', '.join(names)}. Give the file of one.")
    return path


def _install(pip: Pip, wheel: Path) -> None:
    # A wheel's name does not say which glibc it needs.
    next_step = "That engine does not start here, so nothing was changed. Compile one on this machine instead."
    argv = [str(pip.python), "-I", "-c", _TRY_WHEEL, str(wheel), str(wheel.parent)]
    pip.run_program("Checking that it starts", argv, next_step)
    replace = ["install", "--force-reinstall", "--no-deps", "--no-index", str(wheel)]
    pip.run("Installing the engine", replace, "Check the free disk space.")


def _compiles_every_variant() -> bool:
    """GCC does from release 11 on."""
    return bool(backends.output(*backends.compiler(), "-mavxvnni", "-dM", "-E", "-x", "c++", os.devnull))


def _has_amx() -> bool:
    """Whether a native build would use the matrix instructions of recent Xeons."""
    macros = backends.output(*backends.compiler(), "-march=native", "-dM", "-E", "-x", "c++", os.devnull)
    return "__AMX_TILE__" in macros
