"""Measure memory: the buffers that a load would allocate, and the most that this process has used."""

import re
import resource
import sys
from collections import defaultdict
from pathlib import Path

from edgekit.engine.native import devices, log
from edgekit.engine.native.context import Context
from edgekit.engine.native.model import Model
from edgekit.engine.protocol import Load, PeakMemory
from edgekit.profiles.memory import Buffers
from edgekit.system.display import MIB

_TOTAL = re.compile(r"^llama_(kv_cache|memory_recurrent)\w*: size = +([\d.]+) MiB", re.MULTILINE)
_COMPUTE = re.compile(r"(\S+) compute buffer size = +([\d.]+) MiB")


class DryLoader:
    """Sizes buffers without allocating them. Keeps the last model, as loading takes 30 times as long as sizing."""

    def __init__(self) -> None:
        self._last: tuple[object, Model] | None = None

    def buffers(self, request: Load) -> Buffers:
        placement = (request.path, request.device, request.gpu_layers, request.mmap)
        if self._last is None or self._last[0] != placement:
            self.close()
            self._last = placement, Model(request, allocate=False)
        lines: list[str] = []
        with log.listening(lines.append):
            Context(self._last[1], request).close()
        return parse_buffers("".join(lines))

    def close(self) -> None:
        if self._last:
            self._last[1].close()
        self._last = None


def parse_buffers(text: str) -> Buffers:
    """Parse buffer sizes from llama.cpp's log, since its C API does not give them."""
    totals: dict[str, float] = defaultdict(float)
    for kind, mib in _TOTAL.findall(text):
        totals[kind] += float(mib)
    compute = {name: float(mib) for name, mib in _COMPUTE.findall(text)}
    on_host = sum(mib for name, mib in compute.items() if name.startswith("CPU") or name.endswith("_Host"))
    sizes = totals["kv_cache"], totals["memory_recurrent"], sum(compute.values()) - on_host, on_host
    return Buffers(*(round(mib * MIB) for mib in sizes))


class PeakMemoryMeter:
    """ggml's pools on a GPU only grow, so what is in use at the end is the peak."""

    def __init__(self, device: str | None) -> None:
        self._device = device
        self._free_at_start = devices.free_bytes(device) if device else 0

    def peaks(self) -> PeakMemory:
        return PeakMemory(_peak_rss(), self._free_at_start - devices.free_bytes(self._device) if self._device else 0)


def _peak_rss() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage would count the memory of the parent that this process was forked from.
    status = Path("/proc/self/status").read_bytes().split()
    return int(status[status.index(b"VmHWM:") + 1]) * 1024
