"""Ask the engine what a load would allocate, without loading any weights."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from math import ceil
from pathlib import Path

from edgekit.engine.load_request import load_request
from edgekit.engine.machine import this_machine
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import DryLoad, Load
from edgekit.model.header import Header
from edgekit.model.shape import ModelShape, read_shape
from edgekit.profiles.memory import Buffers
from edgekit.profiles.plan import Plan
from edgekit.profiles.profile import Profile

_SAMPLED_CONTEXT = 8192


class MemoryProbe(AbstractContextManager["MemoryProbe", None]):
    """One engine process that loads no weights, started on first use."""

    def __init__(self) -> None:
        self._measured: dict[Load, Buffers] = {}  # a search for a file's size asks for the same load many times

    def __exit__(self, *_exception: object) -> None:
        if "_process" in vars(self):
            self._process.close()

    @cached_property
    def _process(self) -> EngineProcess:
        return EngineProcess()

    @cached_property
    def machine(self) -> Profile:
        return this_machine()

    def dry_load(self, load: Load) -> Buffers:
        if load not in self._measured:
            if not self._process.alive:  # the last plan was too large even to be sized
                vars(self).pop("_process").close()
            self._measured[load] = self._process.call(DryLoad(load))
        return self._measured[load]

    def shape(self, header: Header) -> ModelShape:
        """The model's shape. A cache that edgekit does not model is sized by the engine, and split evenly by layer."""
        shape = read_shape(header)
        if shape.is_modelled:
            return shape
        buffers = self.dry_load(Load(header.path.absolute(), _SAMPLED_CONTEXT, threads=1, ubatch=8))
        count = len(shape.layers)
        values, state = ceil(buffers.kv / (2 * _SAMPLED_CONTEXT * count)), buffers.recurrent // count
        layers = tuple(replace(layer, cache_values=values, state_bytes=state) for layer in shape.layers)
        return replace(shape, layers=layers)

    def measure(self, path: Path, plan: Plan) -> Plan:
        """The plan with measured buffers. A GPU's compute buffers are measured only if ours has the same backend."""
        load, target = load_request(path, plan), plan.profile.gpu
        if not (plan.layout.gpu_layers and target):
            return plan.with_buffers(self.dry_load(load), placed=True)
        local = self.machine.gpu
        if local and local.backend == target.backend:
            return plan.with_buffers(self.dry_load(replace(load, device=local.device)), placed=True)
        checked = plan.with_buffers(self.dry_load(replace(load, gpu_layers=0)), placed=False)
        note = f"The engine confirmed the cache and the state. Checking compute buffers needs a {target.backend} GPU."
        return replace(checked, notes=(*plan.notes, note))
