"""Models loaded for calibration and scoring: with every token's logits, and as many layers on the GPU as fit."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from edgekit.engine.crash import EngineMemoryError
from edgekit.engine.load_request import load_request
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import AllLogits, EngineRequest, Load, Result
from edgekit.model.header import Header
from edgekit.model.shape import read_shape
from edgekit.profiles.instrumented import plan_instrumented
from edgekit.profiles.profile import Profile
from edgekit.system.display import counted
from edgekit.system.progress import OnProgress, Progress, unreported


class InstrumentedEngine(AbstractContextManager["InstrumentedEngine", None]):
    """If the GPU's memory runs out, it loads the model again with fewer layers there, and repeats the request."""

    def __init__(
        self, header: Header, machine: Profile, context: int, ubatch: int, on_progress: OnProgress = unreported
    ) -> None:
        plan, self.memory_left = plan_instrumented(read_shape(header), machine, context, ubatch)
        self.load = replace(load_request(header.path, plan), context=context, instrumented=True, warmup_tokens=0)
        self._on_progress = on_progress
        self._is_unified = bool(machine.gpu and machine.gpu.unified)
        self._cached: list[AllLogits] = []  # the requests whose tokens the cache holds
        self._process = EngineProcess()
        try:
            self.loaded = self.call(self.load)
        except BaseException:
            self._process.close()
            raise

    def __exit__(self, *_exception: object) -> None:
        self._process.close()

    def call(self, request: EngineRequest[Result]) -> Result:
        if isinstance(request, AllLogits) and request.clear_cache:
            self._cached.clear()
        steps: list[EngineRequest[Any]] = [request]
        while True:
            try:
                results: list[Result] = [self._process.call(step) for step in steps]
                break
            except EngineMemoryError as error:
                if not self.load.gpu_layers or (error.of_ram and not self._is_unified):
                    raise
            self._offload_less()
            steps = [self.load] if isinstance(request, Load) else [self.load, *self._cached, request]
        if isinstance(request, AllLogits):
            self._cached.append(request)
        return results[-1]

    def _offload_less(self) -> None:
        # In one pool, only the CPU can do with less: it need not hold all of the mapped file at once.
        layers = 0 if self._is_unified else self.load.gpu_layers * 2 // 3
        device = self.load.device if layers else None
        self.load = replace(self.load, gpu_layers=layers, device=device, mmap=self.load.mmap or not layers)
        self._on_progress(Progress(f"Out of memory; going on with {counted(layers, 'layer')} on the GPU", 1, 1))
        self._process.close()
        self._process = EngineProcess()
