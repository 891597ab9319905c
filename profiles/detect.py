"""Describe this machine as a profile. The caller supplies the GPUs that the engine can use."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgekit.profiles.host import Card, Host
from edgekit.profiles.library import builtin_profiles, generic_profiles
from edgekit.profiles.profile import THIS_MACHINE, Gpu, Profile
from edgekit.system.display import GIB, counted, memory_size

_MAX_KEPT_FREE = GIB  # for the project's own tests and the rest of the desktop
_MAX_THREADS = 16  # memory is saturated long before this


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


def describe(host: Host, devices: Sequence[EngineDevice]) -> Profile:
    """This machine's profile. Read `host` before the engine starts: the GPU memory lost since is the driver's."""
    host_bytes = host.free_bytes - min(_MAX_KEPT_FREE, host.free_bytes // 8)
    cpu = f"{host.cpu}, {counted(host.cores, 'core')}"
    host_bandwidth = _nearest_generic(None, host_bytes).host_bandwidth
    device = _best_device(devices)
    gpu = _gpu(device, host, host_bandwidth) if device else None
    if gpu and gpu.unified:
        host_bandwidth = gpu.bandwidth
    in_use = f"{gpu.name} with {memory_size(gpu.memory_bytes)} free" if gpu else "no GPU in use"
    warnings: tuple[str, ...] = ()
    if unused := unused_card(host, devices):
        warnings = (f"{unused_reason(unused)} In the edgekit folder, run `{rebuild_command(unused)}`.",)
    return Profile(
        THIS_MACHINE,
        f"{cpu}, {memory_size(host.free_bytes)} of RAM free, {in_use}",
        host_bytes,
        host_bandwidth,
        min(host.cores, _MAX_THREADS),
        gpu,
        warnings,
        host.processor,
        "measured",
        cpu,
    )


def unused_card(host: Host, devices: Sequence[EngineDevice]) -> Card | None:
    """The GPU that another build of the engine would make use of."""
    if any(not device.integrated for device in devices):
        return None
    return next((card for card in host.cards if not devices or card.backend == "cuda"), None)


def unused_reason(card: Card) -> str:
    if not card.has_driver:
        return f"This machine has {card.name}, but NVIDIA's driver does not answer. Install it and restart."
    return f"This machine has {card.name}, but the engine was built without {card.backend} or cannot reach its driver."


def rebuild_command(card: Card) -> str:
    return f"make setup BACKEND={card.backend}"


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
    driver = 0 if device.integrated else max(0, (card.free_bytes or 0) - device.free_bytes)
    return Gpu(
        device.backend,
        device.free_bytes + driver,
        host_bandwidth if device.integrated and not metal else card.bandwidth or similar.bandwidth,
        metal or device.integrated,
        device.name,
        device.description,
        driver,
        known.prefill_tps if known else None,
        device.toolkit,
    )


def _nearest_generic(backend: str | None, budget_bytes: int) -> Profile:
    """The generic profile of nearest size. It supplies the memory bandwidth, which only NVML reports."""
    alike = [p for p in generic_profiles().values() if (p.gpu.backend if p.gpu else None) == backend]
    return min(alike, key=lambda profile: abs(profile.budget_bytes - budget_bytes))
