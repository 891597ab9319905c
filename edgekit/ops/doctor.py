"""Check this machine's setup, and give the command that fixes each problem."""

import importlib.metadata
import platform
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import gguf

from edgekit.engine import agreement
from edgekit.engine.crash import EngineError
from edgekit.engine.memory_probe import MemoryProbe
from edgekit.engine.process import read_engine
from edgekit.engine.protocol import Load
from edgekit.install.backends import MISCOMPILING_CUDA
from edgekit.model import catalog, hub, random_model, store
from edgekit.model.header import read_header
from edgekit.model.shape import MODELLED_ARCHITECTURES
from edgekit.profiles import detect, measurements
from edgekit.profiles.host import Host, read_host
from edgekit.profiles.profile import Gpu
from edgekit.sandbox.interpreter import own_environment
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.probe import probe_sandboxes, run_self_test
from edgekit.sandbox.settings import read_settings
from edgekit.system import storage
from edgekit.system.display import file_size, memory_size
from edgekit.system.errors import RefusedError

_REBUILD = "edgekit engine install"
_WORKSPACE_BYTES = 10**9


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None


def run_checks() -> Iterator[Check]:
    try:
        host, (devices, build) = read_host(), read_engine()
        with MemoryProbe() as probe:
            architectures = check_architectures(probe)
    except EngineError as error:
        yield Check("engine", "failed", str(error), _REBUILD)
    else:
        variant = f", as {build.cpu_variant}" if build.cpu_variant else ""
        yield Check("engine", "ok", f"llama-cpp-python {_engine_version()} for {build.backend}, on {host.cpu}{variant}")
        yield check_gpu(host, devices, build)
        if gpu := detect.describe(host, devices).gpu:
            yield check_logits(gpu, host.cores)
        yield architectures
    yield from _check_sandbox()
    if shutil.which("git"):
        yield Check("git", "ok", "installed")
    else:
        yield Check("git", "failed", "The agent needs git to make patches.", _install_command("git"))
    yield _check_measurements()
    yield (model := _check_model())
    download = 0 if model.status == "ok" else catalog.entries()[catalog.DEFAULT_MODEL].download_bytes("Q4_K_M")
    yield check_disk("state", storage.home(), _WORKSPACE_BYTES, "EDGEKIT_HOME")
    yield check_disk("downloads", hub.cache_folder(), download, "HF_HUB_CACHE")


def check_gpu(host: Host, devices: tuple[detect.EngineDevice, ...], build: detect.EngineBuild) -> Check:
    if problem := detect.gpu_problem(host, devices, build):
        return Check("GPU", "warning", problem.reason, _driver_command() if problem.lacks_driver else problem.command)
    machine = detect.describe(host, devices, build)
    gpu = machine.gpu
    if gpu is None:
        return Check("GPU", "ok", "none found, so models run on the CPU")
    if gpu.toolkit == MISCOMPILING_CUDA:
        detail = f"CUDA {gpu.toolkit} is reported to turn IQ2 and IQ3 models' output into gibberish. Install another."
        return Check("GPU", "warning", detail, f"CUDACXX=/usr/local/cuda-13.0/bin/nvcc {_REBUILD} cuda")
    backend = f"{gpu.backend} {gpu.toolkit}".strip()
    detail = f"{gpu.name} through {backend}, {memory_size(gpu.memory_bytes)} free"
    return Check("GPU", "warning" if machine.warnings else "ok", ". ".join((detail, *machine.warnings)))


def check_logits(gpu: Gpu, threads: int) -> Check:
    """Run a small random model on the GPU and on the CPU: a bad driver or build gives gibberish, not an error."""
    advice, fix = "Update the GPU's driver, or do without the GPU.", f"{_REBUILD} cpu"
    with tempfile.TemporaryDirectory() as folder:
        random_model.write_random_model(path := Path(folder, "random.gguf"))
        load = Load(path, 256, threads, ubatch=128, kv_type="q8_0", device=gpu.device, gpu_layers=99, mmap=False)
        try:
            error = agreement.logit_error(load, range(0, random_model.VOCABULARY, 7))
        except EngineError as failure:
            return Check("GPU logits", "failed", f"A small model does not run on the GPU. {failure}")
    if error > agreement.MAX_ERROR:
        return Check("GPU logits", "failed", f"They differ from the CPU's by {error:.0%}. {advice}", fix)
    return Check("GPU logits", "ok", f"within {error:.1%} of the CPU's, on a small random model")


def check_architectures(probe: MemoryProbe, names: tuple[str, ...] = MODELLED_ARCHITECTURES) -> Check:
    if unknown := [name for name in names if not _is_supported(probe, name)]:
        return Check("architectures", "failed", f"The engine does not know {', '.join(unknown)}.", _REBUILD)
    return Check("architectures", "ok", ", ".join(names))


def check_disk(purpose: str, folder: Path, needed: int, variable: str) -> Check:
    name, fix = f"{purpose} disk", f"export {variable}=/a/folder/with/room"
    if not storage.can_write_in(folder):
        return Check(name, "failed", f"{folder} cannot be written to.", fix)
    free = shutil.disk_usage(storage.nearest_existing(folder)).free
    if free < needed:
        return Check(name, "warning", f"{folder} has {file_size(free)} free; allow {file_size(needed)}.", fix)
    return Check(name, "ok", f"{file_size(free)} free for {folder}")


def _is_supported(probe: MemoryProbe, architecture: str) -> bool:
    """Try to load an empty model. llama.cpp has no API that lists architectures, but rejects unknown ones first."""
    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(path := Path(folder, "empty.gguf"), architecture)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        try:
            probe.dry_load(Load(path, context=256, threads=1, ubatch=8))
        except EngineError as error:
            if not str(error).startswith("llama.cpp could not load"):
                raise
            return "unknown model architecture" not in str(error)
    return True


def _check_sandbox() -> list[Check]:
    if not storage.can_write_in(storage.home()):
        return [Check("sandbox", "warning", "It cannot be tried without a folder for edgekit's state.")]
    failures = []
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder).resolve()
        try:
            policy = SandboxPolicy.for_repository(project, read_settings(project), own_environment())
        except RefusedError as error:
            return [Check("sandbox", "failed", str(error))]
        for name, failure in probe_sandboxes(policy):
            if not failure:
                return list(_check_commands(name, policy))
            failures.append(failure)
    lacks_bubblewrap = platform.system() == "Linux" and not shutil.which("bwrap")
    fix = _install_command("bubblewrap") if lacks_bubblewrap else next((one.fix for one in failures if one.fix), None)
    return [Check("sandbox", "failed", " ".join(failure.reason for failure in failures), fix)]


def _check_commands(name: str, policy: SandboxPolicy) -> Iterator[Check]:
    needs, guards, warnings = run_self_test(name, policy)
    title = "bubblewrap" if name == "bwrap" else name.title()
    if leaks := [f"{one.name}: {one.failure}" for one in guards if one.failure]:
        yield Check("sandbox", "failed", f"{title} does not protect {'; '.join(leaks)}. Do not run the agent in it.")
    else:
        yield Check(
            "sandbox", "ok", f"{title} runs, and keeps commands from {' and '.join(one.name for one in guards)}"
        )
    if problems := [*(f"In the sandbox, {one.name} fails: {one.failure}." for one in needs if one.failure), *warnings]:
        yield Check("commands", "warning", " ".join(problems))
    else:
        yield Check("commands", "ok", ", ".join(one.name for one in needs))


def _check_model() -> Check:
    pull = f"edgekit pull {catalog.DEFAULT_MODEL}"
    try:
        header = read_header(store.resolve(None))
    except store.NotInstalledError as error:
        if store.installed_models() or store.override_warnings() or store.saved_default():
            return Check("model", "warning", str(error))
        return Check("model", "warning", "None is installed.", pull)
    except RefusedError as error:
        return Check("model", "failed", str(error), pull)
    return Check("model", "ok", f"{header.name} {header.file_type} at {header.path}")


def _check_measurements() -> Check:
    try:
        count = len(measurements.saved().measurements)
    except RefusedError as error:
        return Check("measurements", "failed", str(error), shlex.join(["rm", str(measurements.store_path())]))
    return Check("measurements", "ok", f"{count} saved")


def _driver_command() -> str:
    return "sudo ubuntu-drivers install" if shutil.which("ubuntu-drivers") else _install_command("nvidia-driver")


def _install_command(package: str) -> str:
    managers = {
        "apt": "sudo apt install",
        "dnf": "sudo dnf install",
        "pacman": "sudo pacman -S",
        "brew": "brew install",
    }
    return f"{next((line for tool, line in managers.items() if shutil.which(tool)), managers['apt'])} {package}"


def _engine_version() -> str:
    return next((found.version for found in importlib.metadata.distributions(name="llama-cpp-python")), "")
