"""Plans for calibration and scoring."""

from dataclasses import replace

import pytest

from edgekit.model import catalog
from edgekit.model.estimated_shape import published_shape
from edgekit.profiles.instrumented import plan_instrumented
from edgekit.profiles.library import named_profile
from edgekit.system.display import GIB, MIB

Q8, Q4 = (published_shape(catalog.entries()["frognano"], kind) for kind in ("Q8_0", "Q4_K_M"))


@pytest.mark.parametrize(("device", "layers"), [("gpu-8gb", {33}), ("gpu-4gb", range(5, 33)), ("cpu-8gb", {0})])
def test_as_much_is_offloaded_as_fits(device, layers):
    assert plan_instrumented(Q8, named_profile(device), 512, 512)[0].layout.gpu_layers in layers


def test_cublas_gets_room_for_its_copies():
    cuda = named_profile("gpu-8gb")
    vulkan = replace(cuda, gpu=replace(cuda.gpu, backend="vulkan"))
    left_by_cuda, left_by_vulkan = (plan_instrumented(Q8, one, 512, 512)[1].budget_bytes for one in (cuda, vulkan))
    assert left_by_vulkan - left_by_cuda > 512 * Q8.vocabulary * 2 + 400 * MIB


@pytest.mark.parametrize("device", ["apple-8gb", "apple-16gb"])
def test_two_models_on_a_mac_share_one_pool(device):
    mac = named_profile(device)
    base, left = plan_instrumented(Q8, mac, 512, 64)
    quantized, _ = plan_instrumented(Q4, left, 512, 64)
    wired = sum(plan.ram_bytes for plan in (base, quantized) if plan.layout.gpu_layers)
    assert Q8.weight_bytes < wired <= mac.host_bytes
    assert quantized.fully_offloaded == (device == "apple-16gb")


def test_a_model_larger_than_a_macs_memory_is_mapped_and_left_to_the_cpu():
    layout = plan_instrumented(Q8, named_profile("apple-8gb").less(host_bytes=2 * GIB), 512, 512)[0].layout
    assert (layout.gpu_layers, layout.load_mode) == (0, "mmap")
