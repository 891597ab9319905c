"""Describe this machine as a profile. The caller supplies the GPUs that the engine can use."""

import math
import os
import platform
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import pynvml

from edgekit.display import GIB, counted, memory_size
from edgekit.profiles.profile import Gpu, Profile, generic_profiles

_CGROUP = Path("/sys/fs/cgroup")
_MOST_KEPT_FREE = GIB  # for the project's own tests and the rest of the desktop
_MOST_THREADS = 16  # memory is saturated long before this


@dataclass(frozen=True)
class EngineDevice:
    name: str
    description: str
    backend: str
    free_bytes: int
    integrated: bool
    pci_id: str = ""
    toolkit: str = ""  # the version of CUDA


@dataclass(frozen=True)
class Host:
    free_bytes: int
    cores: int
    fitted_gpu: tuple[str, str] | None = None  # its name and back end, known without the engine


def read_host() -> Host:
    free, cores = within_container_limits(_CGROUP, psutil.virtual_memory().available, _cores())
    return Host(free, cores, _fitted_gpu())


def describe(host: Host, devices: Sequence[EngineDevice]) -> Profile:
    host_bytes = host.free_bytes - min(_MOST_KEPT_FREE, host.free_bytes // 8)
    description = f"{counted(host.cores, 'core')}, {memory_size(host.free_bytes)} of RAM free"
    device = max(devices, key=lambda d: (not d.integrated, d.free_bytes), default=None)
    host_bandwidth = _nearest_generic(None, host_bytes).host_bandwidth
    gpu, warnings = None, []
    if device:
        description += f", {device.description} with {memory_size(device.free_bytes)} free"
        gpu = _gpu(device, host_bandwidth)
    else:
        description += ", no GPU in use"
        if host.fitted_gpu:
            name, backend = host.fitted_gpu
            warnings.append(
                f"This machine has {name}, but the engine was built without {backend}. "
                f"In the edgekit folder, run `make setup BACKEND={backend}`."
            )
    threads = min(host.cores, _MOST_THREADS)
    return Profile("this machine", description, host_bytes, host_bandwidth, threads, gpu, tuple(warnings))


def within_container_limits(cgroup: Path, free_bytes: int, cores: int) -> tuple[int, int]:
    """psutil reports the whole machine, even in a container that may use only part of it."""

    def fields(name: str) -> list[str]:
        return (cgroup / name).read_text().split() if (cgroup / name).exists() else ["max"]

    if (limit := fields("memory.max")[0]) != "max":
        usage = fields("memory.stat")
        free_bytes = min(free_bytes, int(limit) - int(usage[usage.index("anon") + 1]))
    if (quota := fields("cpu.max"))[0] != "max":
        cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return free_bytes, cores


def _gpu(device: EngineDevice, host_bandwidth: float) -> Gpu:
    metal = device.backend == "metal"
    peer = _nearest_generic("metal" if metal else "cuda", device.free_bytes).gpu
    assert peer is not None
    bandwidth = host_bandwidth if device.integrated and not metal else peer.bandwidth
    return Gpu(device.backend, device.free_bytes, bandwidth, metal or device.integrated, device.name)


def _nearest_generic(backend: str | None, budget_bytes: int) -> Profile:
    """No portable call reports memory bandwidth, so it is assumed from a device of like size."""
    alike = [p for p in generic_profiles().values() if (p.gpu.backend if p.gpu else None) == backend]
    return min(alike, key=lambda profile: abs(profile.budget_bytes - budget_bytes))


def _is_apple_silicon() -> bool:
    return (platform.system(), platform.machine()) == ("Darwin", "arm64")


def _cores() -> int:
    if _is_apple_silicon():  # efficiency cores would hold the others back
        return int(subprocess.check_output(["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]))
    physical = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(physical, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else physical


def _fitted_gpu() -> tuple[str, str] | None:
    if _is_apple_silicon():
        return "an Apple GPU", "metal"
    try:
        pynvml.nvmlInit()
        name = pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))
        pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return None
    return f"an {name}", "cuda"
