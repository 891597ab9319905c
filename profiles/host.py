"""Read this machine's RAM, cores and GPUs from the operating system, without the engine."""

import math
import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil
import pynvml

from edgekit.profiles.profile import Processor
from edgekit.system.windows import WSL_LIBRARIES, load_wsl_library

_ROOT = Path("/")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_PCI_VENDORS = {"0x1002": "an AMD GPU", "0x8086": "an Intel GPU"}


@dataclass(frozen=True)
class Card:
    """An installed GPU, whether or not the engine can use it."""

    name: str
    backend: str  # the build that would use it
    pci_id: str = ""
    free_bytes: int | None = None
    bandwidth: float | None = None  # GB/s
    has_driver: bool = True


@dataclass(frozen=True)
class Host:
    free_bytes: int
    cores: int  # physical; only the fast ones, since the slowest thread sets the pace
    cards: tuple[Card, ...] = ()
    cpu: str = "CPU"
    processor: Processor = "x86"
    system: Literal["linux", "macos", "wsl"] = "linux"
    total_bytes: int = 0


def read_host(root: Path = _ROOT) -> Host:
    memory = psutil.virtual_memory()
    processor: Processor = "arm" if platform.machine() in ("arm64", "aarch64") else "x86"
    if platform.system() == "Darwin":
        cores = int(_sysctl("hw.physicalcpu" if processor == "x86" else "hw.perflevel0.physicalcpu"))
        gpus = (Card("an Apple GPU", "metal"),) if processor == "arm" else ()
        return Host(
            memory.available, cores, gpus, _sysctl("machdep.cpu.brand_string"), processor, "macos", memory.total
        )
    free, cores = within_container_limits(root, memory.available, performance_cores(root, os.sched_getaffinity(0)))
    cards = (*(_nvidia_cards() or driverless_cards(root)), *other_cards(root))
    is_wsl = "microsoft" in _read(root / "proc/sys/kernel/osrelease").lower()
    return Host(free, cores, cards, _cpu_name(root), processor, "wsl" if is_wsl else "linux", memory.total)


def performance_cores(root: Path, allowed: set[int]) -> int:
    cpus = root / "sys/devices/system/cpu"
    fast = allowed & _cpu_list(_read(root / "sys/devices/cpu_core/cpus"))  # Intel's P-cores
    if not fast:  # Arm's big cores have the highest capacity
        capacity = {cpu: int(_read(cpus / f"cpu{cpu}/cpu_capacity") or 1) for cpu in allowed}
        fast = {cpu for cpu in allowed if capacity[cpu] >= 0.7 * max(capacity.values())}
    return len({_read(cpus / f"cpu{cpu}/topology/thread_siblings_list") or cpu for cpu in fast})


def within_container_limits(root: Path, free_bytes: int, cores: int) -> tuple[int, int]:
    """Cap free memory and cores by the cgroup limits, which psutil ignores."""
    for group in _control_groups(root):
        limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if limit.isdecimal():
            used = re.search(r"^(?:anon|total_rss) (\d+)", _read(group / "memory.stat"), re.MULTILINE)
            free_bytes = min(free_bytes, max(0, int(limit) - int(used[1] if used else 0)))
        quota = _read(group / "cpu.max").split() or [_read(group / f"cpu.cfs_{x}_us") for x in ("quota", "period")]
        if quota[0].isdecimal():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return free_bytes, cores


def driverless_cards(root: Path) -> Iterator[Card]:
    """The NVIDIA GPUs on the PCI bus, for when NVML does not answer. WSL2 shows only the driver's files."""
    if (root / WSL_LIBRARIES.relative_to("/") / "libcuda.so.1").exists():
        yield Card("an NVIDIA GPU", "cuda")
    for device in root.glob("sys/bus/pci/devices/*"):
        if _read(device / "vendor") == _NVIDIA and _read(device / "class").startswith(_DISPLAY_CLASS):
            yield Card("an NVIDIA GPU", "cuda", has_driver=False)


def other_cards(root: Path) -> Iterator[Card]:
    vendors = {_read(path) for path in root.glob("sys/class/drm/renderD*/device/vendor")}
    return (Card(name, "vulkan") for vendor, name in _PCI_VENDORS.items() if vendor in vendors)


def _control_groups(root: Path) -> Iterator[Path]:
    """The folders of this process's cgroups (v1 or v2) and of their ancestors."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for group in (Path(path), *Path(path).parents):
            yield root / "sys/fs/cgroup" / controllers / group.relative_to("/")


def _nvidia_cards() -> list[Card]:
    load_wsl_library("libnvidia-ml.so.1")
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:  # no driver
        return []
    cards = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        with suppress(pynvml.NVMLError):  # a card that does not answer cannot be planned for
            cards.append(_nvidia_card(pynvml.nvmlDeviceGetHandleByIndex(index)))
    pynvml.nvmlShutdown()
    return cards


def _nvidia_card(handle: object) -> Card:
    free, bandwidth = None, None
    with suppress(pynvml.NVMLError):  # each is unsupported on some cards and drivers
        free = pynvml.nvmlDeviceGetMemoryInfo(handle).free
    with suppress(pynvml.NVMLError):
        megahertz = pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_MEM)
        bandwidth = round(2 * megahertz * pynvml.nvmlDeviceGetMemoryBusWidth(handle) / 8 / 1000)
    pci_id = pynvml.nvmlDeviceGetPciInfo(handle).busId.lower()[-12:]  # as ggml writes it: 0000:01:00.0
    return Card(f"an {pynvml.nvmlDeviceGetName(handle)}", "cuda", pci_id, free, bandwidth)


def _cpu_name(root: Path) -> str:
    found = re.search(r"^model name\s*: (.+)", _read(root / "proc/cpuinfo"), re.MULTILINE)
    return " ".join(found[1].split()) if found else platform.machine()


def _cpu_list(text: str) -> set[int]:
    """Parse a kernel CPU list, such as 0-7,16."""
    spans = [span.split("-") for span in text.split(",") if span]
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def _read(path: Path) -> str:
    """The file's text; empty if this kernel or container has no such file."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _sysctl(name: str) -> str:
    return subprocess.check_output(["/usr/sbin/sysctl", "-n", name], text=True).strip()
