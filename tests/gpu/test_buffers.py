"""Each planned buffer against what a real load allocates."""

import itertools
import pickle
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from edgekit.engine.load_request import load_request
from edgekit.engine.memory_probe import MemoryProbe
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.profiles.confirm import confirm
from edgekit.profiles.layout import Overrides
from edgekit.profiles.planner import plan_shape
from edgekit.system.display import MIB
from tests.standins.twin import SHAPES, SIZES, Shape, write_twin

# The software device leaves a tensor of over 128 MiB to the CPU, so these twins have a smaller output layer.
VOCABULARY = 40_000
ROUNDING = 0.02 * MIB  # of the log
LOAD = """
import pickle, sys
from edgekit.engine.native import context, library, log, model
log.capture()
library.load_backends()
load, tokens = pickle.load(sys.stdin.buffer)
with log.listening(sys.stdout.write):
    context.Context(model.Model(load), load).extend([0] * tokens)
"""
BUFFER = re.compile(r"(\S+) +(model|KV|RS|compute) buffer size = +([\d.]+) MiB")
PARTS = {"model": "weights", "KV": "kv", "RS": "recurrent", "compute": "compute"}


def load(path, plan, tokens=0):
    request = pickle.dumps((load_request(path, plan), tokens))
    done = subprocess.run([sys.executable, "-c", LOAD], input=request, capture_output=True, check=True)
    allocated = Counter()
    for place, kind, mib in BUFFER.findall(done.stdout.decode()):
        allocated["host" if re.search("^CPU|_Host$", place) else "device", PARTS[kind]] += float(mib) * MIB
    return allocated, done.stderr.decode()


@pytest.fixture(scope="module")
def probe():
    with MemoryProbe() as running:
        yield running


@pytest.fixture(scope="module", params=["frognano", "nanbeige", "fastcontext"])
def twin(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("twin") / "a.gguf"
    write_twin(path, replace(SHAPES[request.param], vocab=VOCABULARY), *SIZES["iq2"], None)
    return path, read_shape(read_header(path))


@pytest.mark.parametrize(("left_in_ram", "kv_type"), [(0, "f16"), (0, "q8_0"), (9, "q8_0"), (28, "f16")])
def test_each_buffer_of_a_plan_is_within_3_percent_and_never_under(machine, probe, twin, left_in_ram, kv_type):
    path, shape = twin
    overrides = Overrides(8192, shape.offloadable_layers - left_in_ram, kv_type, load_mode="read")
    plan = confirm(probe, path, plan_shape(shape, machine, overrides))
    allocated, _ = load(path, plan)
    assert allocated["device", "weights"] > 0
    for place, part in itertools.product(("device", "host"), PARTS.values()):
        planned, real = getattr(getattr(plan, place), part), allocated[place, part]
        assert real - ROUNDING <= planned <= 1.03 * real + ROUNDING, (place, part)


def test_compute_buffers_are_estimated_well_without_asking_the_engine(machine, probe, twin, vulkan):
    """With layers in RAM, their size depends on the gaps that the allocator happens to leave."""
    path, shape = twin
    grid = itertools.product((0, 1, 6, 28), (2048, 12_288, 40_960), ("f16", "q8_0"), (128, 256, 512))
    for left_in_ram, context, kv_type, ubatch in grid:
        plan = plan_shape(shape, machine, Overrides(context, shape.offloadable_layers - left_in_ram, kv_type, ubatch))
        real = probe.dry_load(load_request(path, plan))
        for planned, size in ((plan.device.compute, real.device_compute), (plan.host.compute, real.host_compute)):
            assert size - ROUNDING <= planned <= (size + 140 * MIB if left_in_ram else 1.03 * size), plan.layout


def test_a_cache_over_the_devices_limit_for_one_tensor_is_made_smaller(machine, vulkan, twins, monkeypatch):
    monkeypatch.setenv("GGML_VK_FORCE_MAX_BUFFER_SIZE", str(100 * MIB))
    shape = read_shape(read_header(twins["frognano"]))
    with MemoryProbe() as probe:
        plan = confirm(probe, twins["frognano"], plan_shape(shape, machine, Overrides()))
    assert (plan.fits, plan.fully_offloaded) == (True, True)
    assert 50 * MIB < plan.device.kv / 16 <= 100 * MIB  # keys and values of eight layers


def test_vulkans_scratch_for_a_quantized_cache_is_in_the_plan(machine, vulkan, tmp_path, monkeypatch):
    """It grows as the context fills, and llama.cpp's own figures leave it out."""
    write_twin(path := tmp_path / "a.gguf", Shape("qwen3", 1, 256, 256, 8, 8, 128, 512), *SIZES["q4"], None)
    shape, named = read_shape(read_header(path)), replace(machine, gpu=replace(machine.gpu, name="GTX 1650"))
    plain, quantized = (plan_shape(shape, named, Overrides(1024, 2, kind, 128)) for kind in ("f16", "q8_0"))
    monkeypatch.setenv("GGML_VK_MEMORY_LOGGER", "1")
    largest = max(map(int, re.findall(r"x_size: (\d+)", load(path, quantized, tokens=1024)[1])))
    assert quantized.device.overhead - plain.device.overhead == largest == 4 * MIB
