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

from edgekit.engine.memory_probe import MemoryProbe
from edgekit.engine.process import EngineError, list_devices
from edgekit.engine.protocol import Load
from edgekit.model import catalog, hub, store
from edgekit.model.header import read_header
from edgekit.model.shape import MODELLED_ARCHITECTURES
from edgekit.profiles import detect, measurements
from edgekit.profiles.host import Host, read_host
from edgekit.profiles.plan import MISCOMPILING_CUDA
from edgekit.sandbox.interpreter import own_environment
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.probe import probe_sandboxes
from edgekit.sandbox.settings import read_settings
from edgekit.system import storage
from edgekit.system.display import file_size, memory_size
from edgekit.system.errors import RefusedError

_REBUILD = "rm -r .venv && make setup"
_WORKSPACE_BYTES = 10**9


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None


def run_checks() -> Iterator[Check]:
    try:
        host, devices = read_host(), list_devices()
        with MemoryProbe() as probe:
            architectures = check_architectures(probe)
    except EngineError as error:
        yield Check("engine", "failed", str(error), _REBUILD)
    else:
        yield Check("engine", "ok", f"llama-cpp-python {_engine_version()} on {host.cpu}")
        yield from (check_gpu(host, devices), architectures)
    yield _check_sandbox()
    if shutil.which("git"):
        yield Check("git", "ok", "installed")
    else:
        yield Check("git", "failed", "The agent needs git to make patches.", _install_command("git"))
    yield _check_measurements()
    yield (model := _check_model())
    download = 0 if model.status == "ok" else catalog.entries()[catalog.DEFAULT_MODEL].download_bytes("Q4_K_M")
    yield check_disk("state", storage.home(), _WORKSPACE_BYTES, "EDGEKIT_HOME")
    yield check_disk("downloads", hub.cache_folder(), download, "HF_HUB_CACHE")


def check_gpu(host: Host, devices: tuple[detect.EngineDevice, ...]) -> Check:
    if card := detect.unused_card(host, devices):
        fix = detect.rebuild_command(card) if card.has_driver else _driver_command()
        return Check("GPU", "warning", detect.unused_reason(card), fix)
    gpu = detect.describe(host, devices).gpu
    if gpu is None:
        return Check("GPU", "ok", "none found, so models run on the CPU")
    if gpu.toolkit == MISCOMPILING_CUDA:
        detail = f"CUDA {gpu.toolkit} is reported to turn IQ2 and IQ3 models' output into gibberish. Install another."
        return Check("GPU", "warning", detail, f"export CUDACXX=/usr/local/cuda-13.0/bin/nvcc; {_REBUILD} BACKEND=cuda")
    backend = f"{gpu.backend} {gpu.toolkit}".strip()
    return Check("GPU", "ok", f"{gpu.name} through {backend}, {memory_size(gpu.memory_bytes)} free")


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


def _check_sandbox() -> Check:
    if not storage.can_write_in(storage.home()):
        return Check("sandbox", "warning", "It cannot be tried without a folder for edgekit's state.")
    failures = []
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder).resolve()
        try:
            policy = SandboxPolicy(project, read_settings(project), own_environment(), False, (), ())
        except RefusedError as error:
            return Check("sandbox", "failed", str(error))
        for name, failure in probe_sandboxes(policy):
            if not failure:
                return Check("sandbox", "ok", f"{'bubblewrap' if name == 'bwrap' else name.title()} runs")
            failures.append(failure)
    lacks_bubblewrap = platform.system() == "Linux" and not shutil.which("bwrap")
    fix = _install_command("bubblewrap") if lacks_bubblewrap else next((one.fix for one in failures if one.fix), None)
    return Check("sandbox", "failed", " ".join(failure.reason for failure in failures), fix)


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
