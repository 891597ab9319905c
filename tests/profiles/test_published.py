"""The memory and speed models against what users of real devices have published."""

from dataclasses import replace

import pytest

from edgekit.model import catalog
from edgekit.model.estimated_shape import published_shape
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import builtin_profiles, named_profile
from edgekit.profiles.planner import plan_shape
from edgekit.system.display import GIB, MIB
from tests.benchmarks import plans
from tests.standins.twin import SHAPES, Shape, Type, write_twin

LLAMA_2_7B = Shape("llama", 32, 4096, 11008, 32, 32, 128, 32000, tied=False)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A twin of a published model, its layers scaled to the published size of its weights."""

    def make(name, weight_bytes):
        shape, kind = (LLAMA_2_7B, Type.Q4_0) if name == "llama-2-7b" else (SHAPES[name], Type.Q4_K)
        write_twin(path := tmp_path_factory.mktemp("twin") / "a.gguf", shape, kind, Type.Q6_K, None)
        twin = read_shape(read_header(path))
        extra = round(weight_bytes - twin.weight_bytes) // len(twin.layers)
        return replace(twin, layers=tuple(replace(one, weight_bytes=one.weight_bytes + extra) for one in twin.layers))

    return make


def plan_for(shape, profile, context, kv_type="f16"):
    return plan_shape(shape, named_profile(profile), Overrides(context, 33, kv_type, 512))


def uncapped(plan):
    """Compute on the device, for a program that reserves scores for a whole micro-batch; edgekit reserves one row."""
    return max(plan.device.compute, 512 * plan.shape.vocabulary * 4)


def test_cuda_at_12k(model):
    plan = plan_for(model("frognano", 2572.86 * MIB), "gpu-8gb", 12_288)
    assert (plan.device.kv / MIB, plan.device.recurrent / MIB) == (384, 50.25)
    assert (plan.device.total - plan.device.overhead) / MIB == pytest.approx(2572.86 + 384 + 50.25 + 86.02, rel=0.005)
    assert plan.host.compute / MIB == pytest.approx(32.02, abs=0.1)


def test_cuda_at_4k_against_nvidia_smi(model):
    plan = plan_for(model("frognano", 2573 * MIB), "gpu-8gb", 4096)
    assert 3313 <= (plan.device.total - plan.device.compute + uncapped(plan)) / MIB <= 3313 * 1.05


def test_cuda_at_128k_with_a_quantized_cache(model):
    plan = plan_for(model("frognano", 3141.27 * MIB), "gpu-8gb", 131_072, "q8_0")
    assert (plan.device.kv / MIB, 4 * plan.device.recurrent / MIB) == (2176, 201)  # that server ran four sequences
    assert 690.28 <= plan.device.compute / MIB <= 690.28 * 1.05


def test_metal_reserves_room_to_unpack_even_an_f16_cache(model):
    """ggml_metal_op_flash_attn_ext_extra_kv_f16, in the engine's source."""
    shape = model("frognano", 2573 * MIB)
    metal, cuda = (plan_for(shape, name, 131_072).device.compute for name in ("apple-16gb", "gpu-8gb"))
    assert metal - cuda >= 512 * MIB


def test_metal_at_16k(model):
    plan = plan_for(model("frognano", 3352 * MIB), "apple-16gb", 16_384)
    assert (plan.device.kv + plan.device.recurrent) / MIB == pytest.approx(562, abs=0.5)
    buffers = plan.ram_bytes - plan.device.overhead - plan.host.overhead - plan.device.compute + uncapped(plan)
    assert buffers / MIB == pytest.approx(3352 + 562 + 526 + 72, rel=0.05)


@pytest.mark.parametrize(
    ("name", "weight_bytes", "profile", "gpu_layers", "prefill", "decode"),
    [
        ("llama-2-7b", 3.56 * GIB, "gtx-1650", 30, None, 22),
        ("llama-2-7b", 3.56 * GIB, "rtx-3060-laptop", 33, 2311, 75.2),
        ("llama-2-7b", 3.56 * GIB, "rtx-4050-laptop", 33, 1726, 43.7),
        ("llama-2-7b", 3.56 * GIB, "rtx-4060-laptop", 33, None, 59.5),
        ("llama-2-7b", 3.56 * GIB, "rx-7600", 33, 1199, 47.7),
        ("llama-2-7b", 3.56 * GIB, "apple-m1-16gb", 33, 118, 14.2),
        ("llama-2-7b", 3.56 * GIB, "apple-m2-16gb", 33, 180, 21.9),
        ("llama-2-7b", 3.56 * GIB, "apple-m3-16gb", 33, 187, 21.3),
        ("llama-2-7b", 3.56 * GIB, "apple-m4-16gb", 33, 221, 24.1),
        ("llama-2-7b", 3.56 * GIB, "apple-m5-16gb", 33, 723, 31.9),
        ("frognano", 3141 * MIB, "rtx-4060-laptop", 33, None, 55),
        ("frognano", 3141 * MIB, "gpu-8gb", 33, 1795, 55),
        ("fastcontext", 2.49e9, "apple-m1-8gb", 37, 231, 22.3),
        ("frognano", 2.8 * GIB, "apple-m4-16gb", 33, 324, 24.4),
    ],
)
def test_predicted_ranges_contain_published_speeds(model, name, weight_bytes, profile, gpu_layers, prefill, decode):
    plan = plan_shape(model(name, weight_bytes), named_profile(profile), Overrides(512, gpu_layers))
    assert plan.decode_tps[0] <= decode <= plan.decode_tps[1]
    assert prefill is None or plan.predicted_prefill[0] <= prefill <= plan.predicted_prefill[1]


@pytest.mark.parametrize("entry", catalog.entries().values(), ids=catalog.entries())
def test_no_range_is_wider_than_1_6(entry):
    for profile in builtin_profiles().values():
        for file_type in (min(entry.files), max(entry.files)):
            low, high = plan_shape(published_shape(entry, file_type), profile, Overrides()).decode_tps
            assert low < high <= 1.6 * low


@pytest.mark.parametrize("name", ["frognano", "nanbeige"])
def test_a_catalog_model_has_its_twins_dimensions(twin_shapes, name):
    entry, twin = catalog.entries()[name], twin_shapes[name]
    shape = published_shape(entry, "IQ2_M")
    assert [replace(one, weight_bytes=0) for one in shape.layers] == [
        replace(one, weight_bytes=0) for one in twin.layers
    ]
    for fact in ("parameters", "hidden", "feed_forward", "heads", "head_size", "vocabulary", "tied", "loops"):
        assert getattr(shape, fact) == getattr(twin, fact)
    assert shape.weight_bytes / 1e9 == pytest.approx(entry.files["IQ2_M"] - entry.dimensions.unloaded_gb, abs=0.01)


def test_the_table_in_the_docs_is_current():
    assert plans.PAGE.read_text("utf-8") == plans.page(), "run `python -m tests.benchmarks.plans`"
