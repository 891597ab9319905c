from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.display import GIB, MIB
from edgekit.errors import RefusedError
from edgekit.model.header import read_header
from edgekit.model.shape import Layer, ModelShape, read_shape
from edgekit.profiles.planner import USEFUL_CONTEXT, Pins, plan_shape
from edgekit.profiles.profile import Gpu, Profile, generic_profiles, named_profile

layers = st.builds(Layer, st.integers(MIB, 150 * MIB), st.sampled_from([0, 512, 2048]), st.integers(0, 2 * MIB))
shapes = st.builds(
    ModelShape,
    layers=st.lists(layers, min_size=1, max_size=40).map(tuple),
    loops=st.just(1),
    unloaded_blocks=st.just(0),
    embedding_bytes=st.integers(MIB, 600 * MIB),
    output_bytes=st.integers(MIB, 600 * MIB),
    parameters=st.integers(10**8, 10**10),
    hidden=st.integers(256, 4096),
    feed_forward=st.integers(256, 12288),
    head_size=st.sampled_from([48, 128]),
    vocabulary=st.integers(1000, 250_000),
    trained_context=st.sampled_from([2048, 8192, 40960, 262144]),
)
budgets = st.integers(100 * MIB, 16 * GIB)
gpus = st.builds(Gpu, st.sampled_from(["cuda", "metal"]), budgets, st.just(200), st.booleans())
profiles = st.builds(Profile, st.just("p"), st.just(""), budgets, st.just(30), st.integers(1, 8), st.none() | gpus)


@pytest.fixture(scope="module")
def twin_shapes(twins):
    return {name: read_shape(read_header(path)) for name, path in twins.items()}


@given(shapes, profiles)
def test_a_plan_that_fits_is_within_every_budget(shape, profile):
    plan = plan_shape(shape, profile, Pins()).as_json()
    device, host, gpu = plan["device"]["total"], plan["host"]["total"], profile.gpu
    within = (
        device <= (gpu.memory_bytes if gpu else 0)
        and host + (device if gpu and gpu.unified else 0) <= profile.host_bytes
    )
    assert plan["fits"] == within
    assert 0 < plan["context"] <= shape.trained_context
    assert 0 <= plan["gpu_layers"] <= len(shape.layers) + 1
    assert plan["decode_tps"][0] <= plan["decode_tps"][1]
    assert plan["kv_type"] == "f16" or shape.head_size % 32 == 0


@given(shapes, profiles, st.integers(1, 4 * GIB))
def test_more_memory_never_gives_a_worse_plan(shape, profile, extra):
    gpu = profile.gpu and replace(profile.gpu, memory_bytes=profile.gpu.memory_bytes + extra)
    before = plan_shape(shape, profile, Pins())
    after = plan_shape(shape, replace(profile, host_bytes=profile.host_bytes + extra, gpu=gpu), Pins())

    def worth(plan):
        return (min(plan.layout.context, USEFUL_CONTEXT), plan.layout.gpu_layers) if plan.fits else ()

    assert worth(after) >= worth(before)


@given(shapes, profiles, st.integers(1, 8), st.integers(1, 512))
def test_pinned_values_are_kept(shape, profile, blocks, ubatch):
    plan = plan_shape(shape, profile, Pins(context=256 * blocks, kv_type="f16", ubatch=ubatch, threads=3))
    assert (plan.layout.context, plan.layout.kv_type, plan.layout.ubatch, plan.threads) == (
        256 * blocks,
        "f16",
        ubatch,
        3,
    )


@pytest.mark.parametrize(
    ("name", "f16", "q8_0"), [("frognano", 1024, 544), ("nanbeige", 5632, 2992), ("fastcontext", 4608, 2448)]
)
def test_the_cache_at_32k_is_what_llama_cpp_allocates(twin_shapes, name, f16, q8_0):
    for kv_type, mib in {"f16": f16, "q8_0": q8_0}.items():
        plan = plan_shape(twin_shapes[name], named_profile("cpu-16gb"), Pins(context=32768, kv_type=kv_type))
        assert plan.host.kv == mib * MIB


def test_gpu_buffers_match_a_published_cuda_log(twin_shapes):
    pins = Pins(context=12288, kv_type="f16", ubatch=512)
    plan = plan_shape(twin_shapes["frognano"], named_profile("gpu-8gb"), pins)
    assert (plan.device.kv / MIB, plan.device.recurrent / MIB) == (384, 50.25)
    assert plan.device.compute / MIB == pytest.approx(86.02, abs=6)
    assert plan.host.compute / MIB == pytest.approx(32.02, abs=0.1)


@pytest.mark.parametrize("name", generic_profiles())
def test_two_bit_frognano_gets_a_long_context_on_every_generic_profile(twin_shapes, name):
    plan = plan_shape(twin_shapes["frognano"], named_profile(name.upper()), Pins())
    assert plan.fits
    assert plan.layout.context >= 32768
    assert plan.layout.gpu_layers == (33 if plan.profile.gpu else 0)


def test_a_model_that_cannot_fit_says_by_how_much(twin_shapes):
    plan = plan_shape(twin_shapes["nanbeige"], replace(named_profile("cpu-8gb"), host_bytes=GIB), Pins())
    assert not plan.fits
    assert f"{(plan.host.total - GIB) / MIB:,.0f} MiB more" in plan.reasons[0]


@pytest.mark.parametrize(
    ("pins", "cause"), [(Pins(context=10**6), "trained on"), (Pins(gpu_layers=3), "no usable GPU")]
)
def test_impossible_pins_are_refused(twin_shapes, pins, cause):
    with pytest.raises(RefusedError, match=cause):
        plan_shape(twin_shapes["frognano"], named_profile("cpu-8gb"), pins)
