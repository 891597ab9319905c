"""Describe this machine as a profile. The caller supplies the GPUs that the engine can use."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgekit.profiles.host import Card, Host
from edgekit.profiles.library import builtin_profiles, generic_profiles
from edgekit.profiles.profile import THIS_MACHINE, Gpu, Profile
from edgekit.system import config
from edgekit.system.display import GIB, counted, memory_size
from edgekit.system.errors import RefusedError
from edgekit.system.units import read_size

_MAX_KEPT_FREE = GIB  # for the project's own tests and the rest of the desktop
_MAX_THREADS = 16  # memory is saturated long before this
_SOFTWARE = re.compile("llvmpipe|lavapipe|swiftshader|basic render", re.IGNORECASE)
_WSL_SPILL = (
    "Under WSL2, a full GPU gives no error: the driver moves memory to RAM, and decoding becomes several times "
    "slower. If that happens, close other programs that use the GPU, or add --reserve 1GiB."
)


@dataclass(frozen=True)
class EngineDevice:
    """A GPU as ggml reports it."""

    name: str
    description: str
    backend: str
    free_bytes: int  # once the engine is running on it; for Metal, of its working set
    integrated: bool
    pci_id: str = ""
    toolkit: str = ""  # the version of CUDA


@dataclass(frozen=True)
class EngineBuild:
    backend: str = "cpu"
    load_error: str = ""  # why that back end's library does not load
    cpu_variant: str = ""  # of a portable engine


@dataclass(frozen=True)
class GpuProblem:
    reason: str
    command: str | None = None  # that mends it
    lacks_driver: bool = False


def describe(host: Host, devices: Sequence[EngineDevice], build: EngineBuild | None = None) -> Profile:
    """This machine's profile. Read `host` before the engine starts: the GPU memory lost since is the driver's."""
    device = _best_device(_usable(devices))
    host_bytes = host.free_bytes - min(_MAX_KEPT_FREE, host.free_bytes // 8)
    ram = f"{memory_size(host.free_bytes)} of RAM free"
    # What macOS calls available leaves out all that it would compress or evict. Metal's limit allows for that.
    limit = device.free_bytes if device and device.backend == "metal" else host.total_bytes * 2 // 3
    if host.system == "macos" and limit > host_bytes:
        host_bytes, ram = limit, f"{memory_size(limit)} of RAM usable"
    cpu = f"{host.cpu}, {counted(host.cores, 'core')}"
    host_bandwidth = _nearest_generic(None, host_bytes).host_bandwidth
    gpu = _gpu(device, host, host_bandwidth) if device else None
    if gpu and gpu.unified:
        host_bandwidth = gpu.bandwidth
    in_use = f"{gpu.name} with {memory_size(gpu.memory_bytes)} free" if gpu else "no GPU in use"
    warnings = [_WSL_SPILL] if gpu and not gpu.unified and host.system == "wsl" else []
    if problem := gpu_problem(host, devices, build or EngineBuild()):
        warnings.append(f"{problem.reason} Run `{problem.command}`." if problem.command else problem.reason)
    return Profile(
        THIS_MACHINE,
        f"{cpu}, {ram}, {in_use}",
        host_bytes,
        host_bandwidth,
        min(host.cores, _MAX_THREADS),
        gpu,
        tuple(warnings),
        host.processor,
        "measured",
        cpu,
    )


def with_settings(machine: Profile) -> Profile:
    """The profile with the user's own figures from the config's [memory], which may be above the detected ones."""
    sizes, gpu = given_memory(), machine.gpu
    if gpu and gpu.unified:  # one pool, so one figure stands for both
        sizes = {key: size or sizes["ram"] or sizes["gpu"] for key, size in sizes.items()}
    given = [f"{memory_size(sizes['ram'])} of RAM"] if sizes["ram"] else []
    if gpu and sizes["gpu"]:
        gpu = replace(gpu, memory_bytes=sizes["gpu"])
        given.append(f"{memory_size(sizes['gpu'])} on the GPU")
    description = f"{machine.description}; your settings say {' and '.join(given)}" if given else machine.description
    return replace(machine, description=description, host_bytes=sizes["ram"] or machine.host_bytes, gpu=gpu)


def given_memory() -> dict[str, int]:
    """The sizes in the config's [memory]; 0 for one that is not set."""
    settings = config.settings()
    return {key: _size(f"memory.{key}", settings) for key in ("ram", "gpu")}


def gpu_problem(host: Host, devices: Sequence[EngineDevice], build: EngineBuild) -> GpuProblem | None:
    """Why the engine does not use a GPU that the machine has, or that it was built for."""
    devices = _usable(devices)
    if any(not device.integrated for device in devices):
        return None
    card = next((card for card in host.cards if not devices or card.backend == "cuda"), None)
    if card and not card.has_driver:
        reason = f"This machine has {card.name}, but NVIDIA's driver does not answer. Install it and restart."
        return GpuProblem(reason, lacks_driver=True)
    # Vulkan serves every maker's cards, except under WSL2.
    if card and build.backend != card.backend and (build.backend != "vulkan" or host.system == "wsl"):
        reason = f"This machine has {card.name}, but the engine was built without {card.backend}."
        return GpuProblem(reason, f"edgekit engine install {card.backend}")
    if build.backend == "cpu" or (devices and not card):
        return None
    library = build.load_error.partition(":")[0]
    cause, next_step = "it finds no GPU to use", "Install or update the GPU's driver."
    if library.startswith(("libcudart", "libcublas")):
        cause, next_step = f"{library} is missing", "docs/install.md tells how to add edgekit's `cuda` extra."
        if not card:
            cause, next_step = f"it finds no NVIDIA driver, and {cause}", f"Install the driver first. {next_step}"
    elif build.load_error:
        cause = f"its driver does not load ({build.load_error})"
    place = "the integrated GPU" if devices else "the CPU"
    return GpuProblem(f"The engine is built for {build.backend}, but {cause}, so models run on {place}. {next_step}")


def _usable(devices: Sequence[EngineDevice]) -> list[EngineDevice]:
    """Leave out GPUs that the CPU emulates, which are far slower than the CPU itself. Only tests want one."""
    is_testing = os.environ.get("EDGEKIT_SOFTWARE_GPU") == "1"
    return [device for device in devices if is_testing or not _SOFTWARE.search(device.description)]


def _size(key: str, settings: dict[str, config.Setting]) -> int:
    try:
        return read_size(str(settings[key].value)) if key in settings else 0
    except RefusedError as error:
        raise RefusedError(f"{settings[key].source} has a mistake in {key}: {error}") from None


def _best_device(devices: Sequence[EngineDevice]) -> EngineDevice | None:
    """Discrete before integrated, then the most free memory. A card's own back end is faster than Vulkan."""
    native = {device.pci_id for device in devices if device.backend != "vulkan" and device.pci_id}
    distinct = [device for device in devices if device.backend != "vulkan" or device.pci_id not in native]
    return max(distinct, key=lambda device: (not device.integrated, device.free_bytes), default=None)


def _gpu(device: EngineDevice, host: Host, host_bandwidth: float) -> Gpu:
    metal = device.backend == "metal"
    card = next((card for card in host.cards if card.pci_id and card.pci_id == device.pci_id), Card("", ""))
    known = next((p.gpu for p in builtin_profiles().values() if p.gpu and p.gpu.is_product(device.description)), None)
    similar = known or _nearest_generic("metal" if metal else "cuda", device.free_bytes).gpu
    assert similar is not None
    # CUDA may report more than NVML, as it does under WSL2, by counting memory that Windows could page out.
    free = device.free_bytes if device.integrated or card.free_bytes is None else card.free_bytes
    return Gpu(
        device.backend,
        free,
        host_bandwidth if device.integrated and not metal else card.bandwidth or similar.bandwidth,
        metal or device.integrated,
        device.name,
        device.description,
        max(0, free - device.free_bytes),
        known.prefill_tps if known else None,
        device.toolkit,
    )


def _nearest_generic(backend: str | None, budget_bytes: int) -> Profile:
    """The generic profile of nearest size. It supplies the memory bandwidth, which only NVML reports."""
    alike = [p for p in generic_profiles().values() if (p.gpu.backend if p.gpu else None) == backend]
    return min(alike, key=lambda profile: abs(profile.budget_bytes - budget_bytes))
