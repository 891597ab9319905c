"""`make setup`: create .venv, and build the engine for this machine's hardware.

It runs before anything is installed, so it uses only the standard library.
"""

import argparse
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

_ENGINE = "llama-cpp-python"
_BYTES_PER_COMPILER = 2**31
_CPU_BUILD_CORE_MINUTES = 16
# GCC 12 optimizes llama.cpp's AMX tile configuration away (GCC bug 114098), and the first prompt then crashes.
_NO_AMX = "-mno-amx-tile -mno-amx-int8 -mno-amx-bf16"


@dataclass(frozen=True)
class GgmlBackend:
    cmake_flags: str
    tool: str | None = None  # needed to compile it
    package: str = ""  # where that tool comes from
    slowdown: int = 1  # compile time relative to the CPU build, roughly


BACKENDS = {
    "cuda": GgmlBackend("-DGGML_CUDA=ON", "nvcc", "NVIDIA's CUDA toolkit", 4),
    "metal": GgmlBackend("-DGGML_METAL=ON"),
    "vulkan": GgmlBackend("-DGGML_VULKAN=ON", "glslc", "the packages glslc, libvulkan-dev and spirv-headers", 2),
    "cpu": GgmlBackend("-DGGML_METAL=OFF"),
}


class SetupError(Exception):
    pass


def detect_backend(say: Callable[[str], None]) -> str:
    """Choose a GPU backend if both a working GPU and its compiler are present, else the CPU."""
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "metal"
    usable = {
        "cuda": "GPU 0:" in _output("nvidia-smi", "-L"),
        "vulkan": bool(re.search("DEVICE_TYPE_(DISCRETE|INTEGRATED)_GPU", _output("vulkaninfo", "--summary"))),
    }
    for name in [name for name, is_usable in usable.items() if is_usable]:
        backend = BACKENDS[name]
        if shutil.which(str(backend.tool)):
            return name
        say(
            f"This machine's GPU could use {name}, but {backend.tool} is missing. "
            f"Install {backend.package}, then run `make setup BACKEND={name}`."
        )
    return "cpu"


def check_compilers(name: str) -> None:
    if not any(_output(*compiler.split(), "--version") for compiler in (os.environ.get("CXX") or "c++", "clang++")):
        install = "xcode-select --install" if platform.system() == "Darwin" else "sudo apt install build-essential"
        raise SetupError(f"There is no C++ compiler. Run `{install}`, or use a prebuilt wheel (see docs/install.md).")
    backend = BACKENDS[name]
    if backend.tool and not shutil.which(backend.tool):
        raise SetupError(f"The {name} build needs {backend.tool}. Install {backend.package}, or use BACKEND=cpu.")


def has_amx() -> bool:
    """Whether a native build would use the matrix instructions of recent Xeons."""
    compiler = (os.environ.get("CXX") or "c++").split()
    return "__AMX_TILE__" in _output(*compiler, "-march=native", "-dM", "-E", "-x", "c++", os.devnull)


def compile_jobs() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, memory // _BYTES_PER_COMPILER))


def missing_programs() -> Iterator[str]:
    if not shutil.which("git"):
        yield "git is not installed, and the agent needs it to make patches."
    if platform.system() == "Linux" and not shutil.which("bwrap"):  # macOS comes with Seatbelt
        yield "bubblewrap is not installed, so there is no sandbox. Run `sudo apt install bubblewrap`."


class ProjectVenv:
    """The project's .venv. It records the finished steps, so that a second run skips them."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._folder = project / ".venv"
        self._record = self._folder / "edgekit-setup.json"
        self._log = self._folder / "edgekit-setup.log"
        self._variables = dict(os.environ)
        self._done: dict[str, str] = json.loads(self._record.read_bytes()) if self._record.exists() else {}

    def create(self) -> None:
        if not (self._folder / "bin" / "pip").exists():
            self._folder.mkdir(exist_ok=True)
            next_step = "On Debian or Ubuntu, run `sudo apt install python3-venv`."
            self._run("Creating .venv", [sys.executable, "-m", "venv", str(self._folder)], next_step)

    def install_engine(self, backend_name: str | None, wheels: str | None) -> None:
        dependencies = tomllib.loads((self._project / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
        requirement = next(line for line in dependencies if line.startswith(_ENGINE))
        # The last choice of backend or wheels stays until the user gives another.
        built_from = self._done.get("built_from")
        if self._done.get("engine") == requirement and (wheels or backend_name or built_from) == built_from:
            return
        replace = ("--no-cache-dir", "--force-reinstall", "--no-deps", requirement)
        if wheels:
            place = (
                ("--extra-index-url", wheels) if "://" in wheels else ("--find-links", str(Path(wheels).expanduser()))
            )
            next_step = f"Check that {wheels} has a wheel of {requirement} for this system, or leave out WHEELS."
            self._pip("Installing the prebuilt engine", ["--only-binary", _ENGINE, *place, *replace], next_step)
        else:
            backend_name = backend_name or (built_from if built_from in BACKENDS else None) or detect_backend(print)
            self._compile(backend_name, ["--no-binary", _ENGINE, *replace])
        self._record_done(engine=requirement, built_from=str(wheels or backend_name))

    def install_project(self, extra: str | None) -> None:
        step = f"project[{extra}]" if extra else "project"
        state = hashlib.sha256((self._project / "pyproject.toml").read_bytes()).hexdigest()
        if self._done.get(step) != state:
            title = f"Installing the {extra} tools" if extra else "Installing edgekit"
            self._pip(title, ["--editable", f".[{extra}]" if extra else "."], "Check your connection, and try again.")
            self._record_done(**{step: state})

    def _compile(self, name: str, arguments: Sequence[str]) -> None:
        check_compilers(name)
        jobs = compile_jobs()
        backend = BACKENDS[name]
        self._variables["CMAKE_ARGS"] = f"-DLLAVA_BUILD=OFF {backend.cmake_flags} {os.environ.get('CMAKE_ARGS', '')}"
        if has_amx():
            for flags in ("CFLAGS", "CXXFLAGS"):
                self._variables[flags] = f"{_NO_AMX} {os.environ.get(flags, '')}".strip()
        self._variables.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(jobs))
        minutes = 1 + _CPU_BUILD_CORE_MINUTES * backend.slowdown // jobs
        others = "" if name == "cpu" else ", or try `make setup BACKEND=cpu`"
        title = f"Compiling llama.cpp for {name}; this takes about {minutes} minutes, once"
        self._pip(title, arguments, f"Correct that{others}. docs/install.md also tells how to skip the compile.")

    def _pip(self, title: str, arguments: Sequence[str], next_step: str) -> None:
        pip = [str(self._folder / "bin" / "python"), "-m", "pip", "--disable-pip-version-check"]
        self._run(title, [*pip, "install", *arguments], next_step)

    def _run(self, title: str, argv: Sequence[str], next_step: str) -> None:
        print(f"{title}... ", end="", flush=True)
        started = monotonic()
        with self._log.open("wb") as log:
            failed = subprocess.run(argv, cwd=self._project, env=self._variables, stdout=log, stderr=log).returncode
        if failed:
            tail = "\n".join(self._log.read_text("utf-8", "replace").splitlines()[-20:])
            raise SetupError(f"failed.\n{tail}\n\nThe whole log is in {self._log}. {next_step}")
        print(f"done in {monotonic() - started:.0f} s.")

    def _record_done(self, **steps: str) -> None:
        self._done |= steps
        partial = self._record.with_suffix(".partial")
        partial.write_text(json.dumps(self._done), "utf-8")
        partial.replace(self._record)


def _output(*argv: str) -> str:
    """Return a program's output, or "" if it is missing or fails."""
    try:
        return subprocess.run(argv, capture_output=True, check=True, timeout=30, errors="replace").stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def main(project: Path, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="make setup", description=__doc__)
    parser.add_argument("--backend", type=str.lower, default="", help=", ".join(BACKENDS))
    parser.add_argument("--wheels", default="", help="an index or a folder with a prebuilt engine")
    parser.add_argument("extras", nargs="*")
    options = parser.parse_args(arguments)
    try:
        if options.backend and options.backend not in BACKENDS:
            raise SetupError(f"There is no backend {options.backend}. Choose from {', '.join(BACKENDS)}.")
        for warning in missing_programs():
            print(warning)
        environment = ProjectVenv(project)
        environment.create()
        environment.install_engine(options.backend, options.wheels)
        for extra in (None, *options.extras):
            environment.install_project(extra)
    except SetupError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted. Run it again to go on.")


if __name__ == "__main__":
    # Where NVIDIA's installer puts nvcc, without adding it to the path.
    os.environ["PATH"] += f"{os.pathsep}/usr/local/cuda/bin"
    main(Path(__file__).resolve().parent.parent, sys.argv[1:])
