"""A model loaded from a plan."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Self

from edgekit.engine.process import EngineError, EngineProcess
from edgekit.engine.protocol import Generate, Generation, ListDevices, Load, Loaded, Logits, Tokenize, Update
from edgekit.errors import EdgekitError
from edgekit.model.header import Header
from edgekit.model.shape import read_shape
from edgekit.profiles import detect
from edgekit.profiles.planner import Pins, Plan, plan_shape
from edgekit.profiles.profile import Profile
from edgekit.progress import OnProgress, unreported


def this_machine() -> Profile:
    with EngineProcess() as process:
        devices = process.call(ListDevices())
    return detect.describe(detect.read_host(), devices)


def load_test(path: Path) -> None:
    """Raise `EngineError` unless llama.cpp loads the file and computes finite scores with it."""
    with EngineProcess() as process:
        process.call(Load(path, context=256, threads=detect.read_host().cores, ubatch=8))
        process.call(Logits(tuple(process.call(Tokenize(("def main():",))))))


def load_request(path: Path, plan: Plan) -> Load:
    layout, gpu = plan.layout, plan.profile.gpu
    return Load(
        path.absolute(),
        context=layout.context,
        threads=plan.threads,
        ubatch=layout.ubatch,
        kv_type=layout.kv_type,
        device=gpu.device if gpu and layout.gpu_layers else None,
        # llama.cpp spends part of this count on MTP blocks, though it does not load them.
        gpu_layers=layout.gpu_layers + (plan.shape.unloaded_blocks if layout.gpu_layers > 1 else 0),
        mmap=plan.load_mode == "mmap",
    )


def study_request(header: Header, context: int, ubatch: int) -> Load:
    """How to load a model whose every score is wanted: mapped, with as many layers on the GPU as fit."""
    machine, shape = this_machine(), read_shape(header)
    gpu = machine.gpu and replace(machine.gpu, memory_bytes=machine.gpu.memory_bytes - 4 * ubatch * shape.vocabulary)
    # Mapped weights need not all be in RAM at once.
    roomy = replace(machine, gpu=gpu, host_bytes=machine.host_bytes + header.file_bytes)
    plan = plan_shape(shape, roomy, Pins(min(context, shape.trained_context), kv_type="f16", ubatch=ubatch))
    return replace(load_request(header.path, plan), context=context, mmap=True, study=True)


class Engine:
    """After a crash, the next request starts a new process and loads the model again."""

    def __init__(self, path: Path, plan: Plan, on_progress: OnProgress = unreported) -> None:
        if not plan.fits:
            raise EdgekitError(" ".join((*plan.reasons, *plan.profile.warnings)))
        self._load = load_request(path, plan)
        self._killed = False
        self.loaded = self._start(on_progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    def tokenize(self, pieces: tuple[str, ...]) -> list[int]:
        return self._running().call(Tokenize(pieces))

    def generate(self, request: Generate, stop: Event) -> Iterator[Update | Generation]:
        return self._running().stream(request, stop)

    def kill(self) -> None:
        """End the engine for good, from any thread, without waiting for a micro-batch."""
        self._killed = True
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.close()

    def _running(self) -> EngineProcess:
        if self._killed:
            raise EngineError("The engine has been shut down.")
        if not self._process.alive:
            self._process.close()
            self._start(unreported)
        return self._process

    def _start(self, on_progress: OnProgress) -> Loaded:
        self._process = EngineProcess()
        try:
            return self._process.call(self._load, on_progress)
        except BaseException:
            self._process.close()
            raise
