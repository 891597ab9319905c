"""Fill a folder with wheels for a laptop: download edgekit's dependencies, and compile a portable engine."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from packaging.utils import canonicalize_name

from edgekit import bootstrap
from edgekit.bundle.engine_wheel import ENGINE
from edgekit.bundle.target import this_system, version_tuple
from edgekit.bundle.wheelhouse import Wheelhouse, own_extras, own_requirements, read_wheelhouse, unmet_in, wheels_in
from edgekit.system import storage
from edgekit.system.errors import EdgekitError, RefusedError

# Each is set explicitly, because ggml's defaults change with SOURCE_DATE_EPOCH.
_X86_EXTENSIONS = ("SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C")
PROCESSORS = {"avx2": _X86_EXTENSIONS, "sse4": _X86_EXTENSIONS[:1]}
_LOG = "pip.log"
_BUILD_ERROR = re.compile(r"CMake Error|: (?:fatal )?error: ")
_SHOWN_LINES = 8


def portable_flags(backend: str, processor: str) -> str:
    """CMake flags for a build that is not tuned to this machine, and does not need the OpenMP library."""
    flags = ["-DLLAVA_BUILD=OFF", "-DGGML_NATIVE=OFF", "-DGGML_OPENMP=OFF", bootstrap.BACKENDS[backend].cmake_flags]
    if this_system()[1] == "x86_64":
        flags += (f"-DGGML_{name}={'ON' if name in PROCESSORS[processor] else 'OFF'}" for name in _X86_EXTENSIONS)
    return " ".join(flags)


def build_wheelhouse(
    folder: Path,
    backend: str | None,
    processor: str | None,
    pythons: Sequence[str],
    extras: Sequence[str],
    say: Callable[[str], None],
) -> Wheelhouse:
    """Fill `folder` with wheels. The engine is compiled only if the folder has none."""
    if unknown := [extra for extra in extras if extra not in own_extras()]:
        raise RefusedError(f"edgekit has no extra {unknown[0]}. Choose from {', '.join(own_extras())}.")
    if not storage.can_write_in(folder):
        raise RefusedError(f"{folder} is not a folder that you can write to. Choose another.")
    if not find_spec("pip"):
        raise RefusedError(f"This Python has no pip. Run `{sys.executable} -m ensurepip`, and try again.")
    engines = [wheel.path for wheel in wheels_in(folder) if wheel.name == ENGINE]
    if engines and (backend or processor):
        raise RefusedError(f"{engines[0]} is there already. To compile another engine, delete it or use a new folder.")
    backend = backend or ("metal" if this_system() == ("macOS", "arm64") else "cpu")
    if not engines:
        _check_can_compile(backend)
    folder.mkdir(parents=True, exist_ok=True)
    requirements = {
        canonicalize_name(req.name): f"{req.name}[{','.join(req.extras)}]{req.specifier}"
        for req in own_requirements()
        if not req.marker or any(req.marker.evaluate({"extra": extra}) for extra in ("", *extras))
    }
    engine = requirements[canonicalize_name(ENGINE)]
    if not engines:
        say(f"Compiling a portable engine for {backend}. This takes 16 core-minutes or more, once for this folder.")
        build = ["wheel", "--no-deps", "--no-cache-dir", "--no-binary", ENGINE, "--wheel-dir", str(folder), engine]
        flags = f"{portable_flags(backend, processor or 'avx2')} {os.environ.get('CMAKE_ARGS', '')}"
        variables = {"CMAKE_BUILD_PARALLEL_LEVEL": str(bootstrap.compile_jobs()), **os.environ, "CMAKE_ARGS": flags}
        _pip(folder, "compile the engine", build, variables)
        engines = [wheel.path for wheel in wheels_in(folder) if wheel.name == ENGINE]
    # Give the engine by path, or pip might prefer a wheel that was compiled for this processor.
    requirements[canonicalize_name(ENGINE)] = str(engines[0].absolute())
    for python in pythons or [f"{sys.version_info.major}.{sys.version_info.minor}"]:
        say(f"Downloading the other wheels for Python {python}.")
        _download(folder, python, list(requirements.values()), extras)
    return read_wheelhouse(folder)


def _download(folder: Path, python: str, requirements: list[str], extras: Sequence[str]) -> None:
    """Run `pip download` until nothing is missing: pip evaluates markers for this Python, not the target's."""
    download = ["download", "--only-binary", ":all:", "--python-version", python, "--dest", str(folder)]
    requested: set[str] = set()
    while requirements:
        _pip(folder, f"download the wheels for Python {python}", [*download, *requirements], os.environ)
        requested.update(requirements)
        requirements = [req for req in unmet_in(folder, version_tuple(python)[1], extras) if req not in requested]


def _check_can_compile(backend: str) -> None:
    if backend == "metal" and this_system()[0] != "macOS":
        raise RefusedError("Only a Mac compiles for Metal. Run this command on one, and bring the folder back.")
    try:
        bootstrap.check_compilers(backend)
    except bootstrap.SetupError as error:
        raise RefusedError(str(error).replace("BACKEND=", "--backend ")) from None


def _pip(folder: Path, goal: str, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
    argv, log = [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", *arguments], folder / _LOG
    with log.open("wb") as file:
        failed = subprocess.run(argv, env=variables, stdin=subprocess.DEVNULL, stdout=file, stderr=file).returncode
    if failed:
        lines = log.read_text("utf-8", "replace").splitlines()
        # pip's last lines only say that a build failed; the compiler's come earlier.
        first = next((number for number, line in enumerate(lines) if _BUILD_ERROR.search(line)), None)
        cause = "\n".join(lines[-_SHOWN_LINES:] if first is None else lines[first : first + _SHOWN_LINES])
        next_step = "Check your connection and the options" if first is None else "Correct that"
        raise EdgekitError(f"pip could not {goal}:\n{cause}\nThe whole log is in {log}. {next_step}, and try again.")
    log.unlink()
