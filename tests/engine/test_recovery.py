"""What follows when a GPU runs out of memory in mid-request. The engine's process is scripted."""

from pathlib import Path
from threading import Event

import pytest

from edgekit.engine import engine, instrumented
from edgekit.engine.crash import EngineMemoryError
from edgekit.engine.protocol import AllLogits, Generate, Load
from edgekit.model.catalog import Sampling
from edgekit.model.header import read_header
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import named_profile
from edgekit.profiles.planner import plan_shape

REQUEST = Generate((1, 2), 1, Sampling())
GPU_IS_FULL = EngineMemoryError("The GPU ran out of memory.", of_ram=False)


@pytest.fixture
def process(monkeypatch):
    class Scripted:
        """Answers a request with the next of `answers`, each a list of updates and errors; then with "done"."""

        answers, requests = [], []
        alive, busy = True, False

        def call(self, request, _on_progress=None):
            return list(self.stream(request, None))[-1]

        def stream(self, request, _stop):
            self.requests.append(request)
            for update in self.answers.pop(0) if self.answers and not isinstance(request, Load) else ["done"]:
                if isinstance(update, Exception):
                    raise update
                yield update

        def kill(self):
            self.alive = False

        close = kill

    for module in (engine, instrumented):
        monkeypatch.setattr(module, "EngineProcess", Scripted)
    return Scripted


def start(shape, device):
    return engine.Engine(Path("a.gguf"), plan_shape(shape, named_profile(device), Overrides()))


def test_a_prompt_is_read_again_with_less_on_the_gpu_and_the_same_context(process, twin_shapes):
    running = start(twin_shapes["frognano"], "gpu-4gb")
    first, process.answers = running.plan, [[GPU_IS_FULL]]
    assert list(running.generate(REQUEST, Event())) == ["done"]
    assert running.plan.layout.context == first.layout.context
    assert running.plan.device.total <= 0.82 * first.device.total
    assert (len(running.take_notices()), running.take_notices()) == (1, ())


@pytest.mark.parametrize(("device", "answer"), [("gpu-4gb", ["text", GPU_IS_FULL]), ("apple-8gb", [GPU_IS_FULL])])
def test_after_text_or_on_a_mac_the_error_stands_and_the_next_request_reloads(process, twin_shapes, device, answer):
    running = start(twin_shapes["frognano"], device)
    first, process.answers = running.plan, [answer]
    with pytest.raises(EngineMemoryError):
        list(running.generate(REQUEST, Event()))
    assert (list(running.generate(REQUEST, Event())), running.plan) == (["done"], first)
    assert [type(request) for request in process.requests] == [Load, Generate] * 2


def test_scoring_reads_the_window_again_after_a_reload(process, twins):
    first, second = AllLogits((1,), clear_cache=True), AllLogits((2,), clear_cache=False)
    running = instrumented.InstrumentedEngine(read_header(twins["frognano"]), named_profile("gpu-8gb"), 512, 64)
    process.answers = [["logits"], [GPU_IS_FULL]]
    assert [running.call(first), running.call(second)] == ["logits", "done"]
    assert process.requests[-3:] == [running.load, first, second]
    assert running.load.gpu_layers == 22
    process.answers = [[EngineMemoryError("Memory ran out.", of_ram=True)]]
    with pytest.raises(EngineMemoryError):  # more layers in RAM would not help
        running.call(first)
