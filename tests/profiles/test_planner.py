import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.model import catalog
from edgekit.model.estimated_shape import published_shape
from edgekit.model.shape import Layer, ModelShape
from edgekit.profiles import growth
from edgekit.profiles.advice import recommended_type, runners_up, what_would_fit
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import builtin_profiles, named_profile
from edgekit.profiles.planner import USEFUL_CONTEXT, after_failure, plan_shape
from edgekit.profiles.profile import Gpu, Profile
from edgekit.system.display import GIB, MIB
from edgekit.system.errors import RefusedError

FROGNANO = catalog.entries()["frognano"]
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


def with_gpu(name, **changes):
    profile = named_profile(name)
    return replace(profile, gpu=replace(profile.gpu, **changes))


@given(shapes, profiles)
def test_a_plan_that_fits_is_within_every_budget(shape, profile):
    plan = plan_shape(shape, profile, Overrides()).as_json()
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
    before = plan_shape(shape, profile, Overrides())
    after = plan_shape(shape, replace(profile, host_bytes=profile.host_bytes + extra, gpu=gpu), Overrides())

    def worth(plan):
        return (min(plan.layout.context, USEFUL_CONTEXT), plan.layout.gpu_layers) if plan.fits else ()

    assert worth(after) >= worth(before)


@given(shapes, profiles, st.integers(1, 8), st.integers(1, 512))
def test_pinned_values_are_kept(shape, profile, blocks, ubatch):
    plan = plan_shape(shape, profile, Overrides(context=256 * blocks, kv_type="f16", ubatch=ubatch, threads=3))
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
        plan = plan_shape(twin_shapes[name], named_profile("cpu-16gb"), Overrides(context=32768, kv_type=kv_type))
        assert plan.host.kv == mib * MIB


@given(shapes, profiles)
def test_risky_settings_are_never_chosen_unasked(shape, profile):
    plan = plan_shape(shape, profile, Overrides())
    for chosen in (plan, *runners_up(plan)):
        assert chosen.layout.kv_type in ("f16", "q8_0")
        assert chosen.layout.flash_attention
    assert plan_shape(shape, profile, Overrides(flash_attention=False)).layout.kv_type == "f16"


@given(shapes, profiles)
def test_no_runner_up_is_worse_in_every_way(shape, profile):
    plan = plan_shape(shape, profile, Overrides())
    for other in runners_up(plan):
        ours, theirs = plan.layout, other.layout
        assert other.fits
        assert theirs.context > ours.context or theirs.gpu_layers > ours.gpu_layers or theirs.kv_type < ours.kv_type


@pytest.mark.slow
@given(shapes, profiles, st.booleans())
def test_replanning_after_failures_shrinks_and_comes_to_an_end(shape, profile, of_ram):
    plan = plan_shape(shape, profile, Overrides())
    for _ in range(60):
        if not (smaller := after_failure(plan, of_ram=of_ram)).fits:
            return
        on_a_card = plan.layout.gpu_layers and not (of_ram or profile.gpu.unified)
        assert smaller.device.total < plan.device.total if on_a_card else smaller.ram_bytes < plan.ram_bytes
        assert smaller.layout.context <= plan.layout.context
        plan = smaller
    pytest.fail("it went on replanning")


@pytest.mark.parametrize(
    ("file_type", "profile", "context"), [("IQ2_M", "gpu-4gb", 65_536), ("Q4_K_M", "gpu-8gb", 131_072)]
)
def test_frognano_reaches_its_target_contexts_fully_offloaded(file_type, profile, context):
    plan = plan_shape(published_shape(FROGNANO, file_type), named_profile(profile), Overrides())
    assert (plan.fits, plan.layout.gpu_layers, plan.engine_gpu_layers) == (True, 33, 34)
    assert context <= plan.layout.context <= FROGNANO.evaluated_context


def test_the_order_of_preference():
    def chosen(mib):
        layout = plan_shape(
            published_shape(FROGNANO, "Q4_K_M"), with_gpu("gpu-8gb", memory_bytes=mib * MIB), Overrides()
        ).layout
        return layout.gpu_layers == 33, layout.context, layout.kv_type

    assert chosen(7815) == (True, 131_072, "f16")
    assert chosen(6000) == (True, 131_072, "q8_0")
    offloaded, context, kv_type = chosen(4000)
    assert (offloaded, kv_type) == (True, "q8_0")
    assert USEFUL_CONTEXT < context < 131_072
    assert chosen(3000)[:2] == (False, pytest.approx(USEFUL_CONTEXT + 4096, abs=4096))


def test_a_cpu_takes_a_quantized_cache_only_to_reach_a_useful_context():
    shape, profile = published_shape(FROGNANO, "Q4_K_M"), named_profile("cpu-8gb")
    roomy = plan_shape(shape, profile, Overrides())
    assert (roomy.layout.kv_type, 32_768 < roomy.layout.context < 131_072) == ("f16", True)
    assert "q8_0 cache would hold more" in roomy.reasons[-1]
    spare = profile.host_bytes - plan_shape(shape, profile, Overrides(USEFUL_CONTEXT, kv_type="f16")).ram_bytes
    tight = plan_shape(shape, profile.less(host_bytes=spare + MIB), Overrides())
    assert (tight.layout.kv_type, tight.layout.context > USEFUL_CONTEXT) == ("q8_0", True)
    assert plan_shape(shape, profile, Overrides(100_000)).layout.kv_type == "q8_0"


@pytest.mark.parametrize(("kv_type", "risk"), [("q8_0/f16", "20-fold"), ("q4_0", "tool use")])
def test_a_risky_cache_can_be_asked_for_and_is_warned_of(twin_shapes, kv_type, risk):
    plan = plan_shape(twin_shapes["frognano"], named_profile("gpu-8gb"), Overrides(kv_type=kv_type))
    assert plan.layout.kv_type == kv_type
    assert risk in plan.warnings[0]


@pytest.mark.parametrize(
    ("toolkit", "file_type", "warned"),
    [("13.2", "IQ2_M", True), ("13.2", "IQ3_XXS", True), ("13.2", "Q4_K_M", False), ("13.0", "IQ2_M", False)],
)
def test_low_bit_tensors_on_cuda_13_2_are_warned_of(toolkit, file_type, warned):
    plan = plan_shape(published_shape(FROGNANO, file_type), with_gpu("gpu-4gb", toolkit=toolkit), Overrides())
    assert any("gibberish" in warning for warning in plan.warnings) == warned


@pytest.mark.parametrize(
    ("profile", "file_type"),
    [
        (named_profile("gpu-8gb"), "Q4_K_M"),
        (named_profile("cpu-8gb"), "Q4_K_M"),
        (named_profile("gpu-4gb").with_reserve(GIB), "IQ2_M"),
        (named_profile("gpu-4gb").with_reserve(500 * MIB), "Q3_K_M"),
        (named_profile("gpu-4gb").with_reserve(3 * GIB), "IQ2_M"),
    ],
)
def test_the_recommended_file_leaves_room_to_work(profile, file_type):
    assert recommended_type(FROGNANO, profile) == file_type


def test_the_advice_when_nothing_fits_is_true(twin_shapes):
    shape, profile = twin_shapes["nanbeige"], named_profile("cpu-8gb")
    plan = plan_shape(shape, profile, Overrides(context=65_536))
    advice = " ".join(what_would_fit(plan))
    offered = int(re.search(r"--ctx (\d+)", advice)[1])
    assert not plan.fits
    assert plan_shape(shape, profile, Overrides(context=offered)).fits
    assert not plan_shape(shape, profile, Overrides(context=offered + 1024)).fits
    assert plan_shape(shape, profile.less(host_bytes=-plan.shortfall_bytes), plan.overrides).fits
    assert "cpu-16gb" in advice
    assert "apple-8gb" not in advice


@pytest.mark.parametrize("name", builtin_profiles())
def test_two_bit_frognano_gets_a_long_context_on_every_profile(twin_shapes, name):
    plan = plan_shape(twin_shapes["frognano"], named_profile(name.upper()), Overrides())
    assert plan.fits
    assert plan.layout.context >= 32768
    assert plan.layout.gpu_layers == (33 if plan.profile.gpu else 0)


def test_a_model_that_cannot_fit_says_by_how_much(twin_shapes):
    plan = plan_shape(twin_shapes["nanbeige"], replace(named_profile("cpu-8gb"), host_bytes=GIB), Overrides())
    assert not plan.fits
    assert f"{(plan.host.total - GIB) / MIB:,.0f} MiB more" in plan.reasons[0]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (Overrides(context=10**6), "trained on"),
        (Overrides(gpu_layers=3), "no usable GPU"),
        (Overrides(kv_type="q8_0", flash_attention=False), "without flash attention"),
        (Overrides(kv_type="f16/q4_0", flash_attention=False), "without flash attention"),
    ],
)
def test_impossible_pins_are_refused(twin_shapes, overrides, cause):
    with pytest.raises(RefusedError, match=cause):
        plan_shape(twin_shapes["frognano"], named_profile("cpu-8gb"), overrides)


@given(shapes, profiles, st.sampled_from([None, 2048]))
def test_each_step_fits_and_trades_speed_for_context(shape, profile, below_longest):
    context = max(256, shape.trained_context - below_longest) if below_longest else None
    plan = plan_shape(shape, profile, Overrides(context))
    steps = growth.steps(plan)
    assert steps[-1 if context else 0] is plan
    assert steps[-1].layout.context <= shape.trained_context
    for before, step in pairwise(steps):
        assert (before.fits, step.fits, step.layout.kv_type) == (True, True, before.layout.kv_type)
        assert before.layout.context < step.layout.context
        assert before.layout.gpu_layers >= step.layout.gpu_layers


@pytest.mark.parametrize("context", [None, 131_072])
def test_frognano_starts_at_full_speed_on_4_gb_and_reaches_its_whole_context(context):
    steps = growth.steps(plan_shape(published_shape(FROGNANO, "IQ2_M"), named_profile("gpu-4gb"), Overrides(context)))
    assert (steps[0].fully_offloaded, steps[0].layout.context > 80_000, steps[-1].layout.context) == (
        True,
        True,
        131_072,
    )
    lows = [low for low, _ in growth.decode_ranges(steps)]
    assert lows == sorted(set(lows), reverse=True)
    assert lows[-1] < steps[-1].predicted_decode[0]  # which is for an empty cache


@pytest.mark.parametrize(
    ("device", "overrides"),
    [
        ("gpu-4gb", Overrides(context=32_768)),
        ("gpu-4gb", Overrides(gpu_layers=33)),
        ("apple-8gb", Overrides()),
        ("cpu-8gb", Overrides()),
    ],
)
def test_a_plan_stays_where_there_is_nothing_to_trade_or_the_user_fixed_it(device, overrides):
    plan = plan_shape(published_shape(FROGNANO, "IQ2_M"), named_profile(device), overrides)
    assert growth.steps(plan) == [plan]


@given(shapes, profiles, st.sampled_from([None, 256]))
def test_more_sequences_take_only_spare_memory_and_a_state_each(shape, profile, context):
    plan = plan_shape(shape, profile, Overrides(context))
    wider = plan.with_sequences()
    assert (wider.layout, wider.fits, wider.with_sequences()) == (plan.layout, plan.fits, wider)
    state = sum(layer.state_bytes for layer in shape.layers)
    assert wider.device.recurrent + wider.host.recurrent == wider.sequences * state


@pytest.mark.parametrize(("context", "sequences"), [(8192, 4), (None, 1)])
def test_frognano_gives_no_context_up_for_more_sequences(context, sequences):
    plan = plan_shape(published_shape(FROGNANO, "IQ2_M"), named_profile("gpu-4gb"), Overrides(context))
    assert plan.with_sequences().sequences == sequences
