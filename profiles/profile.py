"""A device as the planner sees it."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

from edgekit.system.display import memory_size
from edgekit.system.errors import RefusedError

THIS_MACHINE = "this machine"
Processor = Literal["x86", "arm"]
DataSource = Literal["reported", "measured"]


@dataclass(frozen=True)
class Gpu:
    backend: str
    memory_bytes: int  # free before the engine starts
    bandwidth: float  # GB/s
    unified: bool = False  # its memory is the host's
    device: str | None = None  # the engine's name for it, on this machine
    name: str = ""  # the product's; a generic profile has none
    driver_bytes: int = 0  # what the driver takes for any process that uses it
    prefill_tps: float | None = None  # for Llama-2-7B Q4_0, the figure that people publish
    toolkit: str = ""  # the version of CUDA that the engine runs on

    def is_product(self, description: str) -> bool:
        """Whether a driver's description names this GPU: `RTX 4060` is `GeForce RTX 4060`, but not `RTX 4060 Ti`."""
        plain = re.sub(r"\s*\(.*?\)", "", description).lower()  # drivers add their own name in brackets
        return bool(self.name) and f" {plain}".endswith(f" {self.name.lower()}")


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    host_bytes: int  # RAM free for the model
    host_bandwidth: float  # GB/s
    threads: int
    gpu: Gpu | None = None
    warnings: tuple[str, ...] = ()
    processor: Processor = "x86"
    source: DataSource = "reported"
    cpu: str = ""  # the product and its cores, where this is one real machine

    @property
    def budget_bytes(self) -> int:
        """The memory that decides how large a model runs at full speed."""
        return self.gpu.memory_bytes if self.gpu else self.host_bytes

    def less(self, *, gpu_bytes: int = 0, host_bytes: int = 0) -> Self:
        """The same device with this much less memory free."""
        gpu = self.gpu and replace(self.gpu, memory_bytes=max(0, self.gpu.memory_bytes - gpu_bytes))
        return replace(self, gpu=gpu, host_bytes=max(0, self.host_bytes - host_bytes))

    def with_reserve(self, size: int) -> Self:
        """Apply --reserve: keep this much free on the GPU, or in RAM if there is no GPU or it shares the RAM."""
        if not size:
            return self
        if size >= self.budget_bytes:
            raise RefusedError(
                f"--reserve {memory_size(size)} leaves nothing of the {memory_size(self.budget_bytes)} "
                f"on {self.name}. Reserve less."
            )
        smaller = self.less(gpu_bytes=size, host_bytes=0 if self.gpu and not self.gpu.unified else size)
        return replace(smaller, description=f"{self.description}; {memory_size(size)} held back")
