"""Sizes and devices on full-size twins. Nothing here reads a weight."""

from dataclasses import replace

import pytest

from edgekit.engine.memory_probe import MemoryProbe
from edgekit.model.shape import read_shape
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import named_profile
from edgekit.profiles.planner import for_most_context, plan_shape
from edgekit.quant.job import QuantizeOptions, prepare
from edgekit.quant.targets import DeviceTarget, TypeTarget, parse_size
from edgekit.system.errors import RefusedError
from tests.standins.twin import SHAPES, Type, write_twin


@pytest.fixture(scope="module")
def allocators(tmp_path_factory):
    folder = tmp_path_factory.mktemp("f16")
    for name in ("frognano", "nanbeige"):
        write_twin(folder / name, SHAPES[name], Type.F16, Type.F16, None)
    with (
        prepare(str(folder / "frognano"), folder / "out", [], QuantizeOptions()) as frognano,
        prepare(str(folder / "nanbeige"), folder / "out", [], QuantizeOptions()) as nanbeige,
    ):
        yield {"frognano": frognano.allocator, "nanbeige": nanbeige.allocator}


def planned(allocator, target, fast=False):
    recipe = allocator.recipe(target, fast=fast)
    return recipe, allocator.file(allocator.layout_for(recipe))


def test_frognanos_iq2_m_takes_94_percent_of_stock(allocators):
    stock, ours = (planned(allocators["frognano"], TypeTarget("IQ2_M"), fast)[1].file_bytes for fast in (True, False))
    assert stock == pytest.approx(1.735e9, rel=0.003)
    assert 0.935 * stock < ours <= 0.94 * stock


@pytest.mark.parametrize("size", ["1.2GB", "1.65GB", "2.5GiB", "4.3GB"])
def test_a_size_is_met_within_two_percent_below(allocators, size):
    target = parse_size(size)
    assert 0.98 * target.size <= planned(allocators["frognano"], target)[1].file_bytes <= target.size


def test_sizes_at_either_end(allocators):
    with pytest.raises(RefusedError, match=r"at least 1\.\d\d GB"):
        planned(allocators["frognano"], parse_size("900MB"))
    recipe, _ = planned(allocators["frognano"], parse_size("9GB"))
    assert (recipe.file_type, recipe.is_stock) == ("Q8_0", True)


def test_fast_takes_the_largest_stock_type_within_a_size(allocators):
    assert planned(allocators["frognano"], parse_size("1.75GB"), fast=True)[0].file_type == "IQ2_M"


@pytest.mark.parametrize(
    ("model", "device"),
    [("frognano", "gpu-4gb"), ("frognano", "cpu-8gb"), ("frognano", "apple-8gb"), ("nanbeige", "gpu-6gb")],
)
def test_a_file_for_a_device_gets_its_context_and_little_more(allocators, model, device):
    recipe, file = planned(allocators[model], DeviceTarget(named_profile(device)))
    shape, profile = read_shape(file), named_profile(device)
    plan = plan_shape(shape, profile, for_most_context(shape, profile, Overrides()))
    needs_flag = plan_shape(shape, profile, Overrides()).layout.context < 32768
    assert needs_flag == ("Run it with --ctx 32768." in " ".join(recipe.notes)) == (profile.gpu is None)
    assert plan.fits
    assert plan.fully_offloaded or plan.profile.gpu is None
    assert 32768 <= plan.layout.context < 40000
    assert 8 * file.file_bytes / file.parameters > 3.5
    sizes = [row.file_bytes for row in recipe.trade_offs]
    assert len(sizes) > 1
    assert sizes == sorted(sizes, reverse=True)


def test_a_context_that_cannot_fit_is_refused_with_one_that_can(allocators):
    with pytest.raises(RefusedError, match=r"32,768 tokens of context on gpu-4gb\. With --ctx \d+") as refusal:
        planned(allocators["nanbeige"], DeviceTarget(named_profile("gpu-4gb")))
    offered = int(str(refusal.value).partition("--ctx ")[2].partition(",")[0])
    recipe, file = planned(allocators["nanbeige"], DeviceTarget(named_profile("gpu-4gb"), offered))
    assert 8 * file.file_bytes / file.parameters > 2.95
    assert recipe.notes == ()


def test_a_context_that_forces_two_bits_comes_with_a_warning(allocators):
    recipe, _ = planned(allocators["frognano"], DeviceTarget(named_profile("gpu-4gb"), 90_000))
    assert "under 3 bits a weight" in recipe.notes[0]
    assert "With --ctx" in recipe.notes[0]


@pytest.mark.parametrize(("buffer", "factor"), [("kv", 1.5), ("host_compute", 5)])
def test_a_file_for_a_device_leaves_room_for_what_only_the_engine_knows(tmp_path, monkeypatch, buffer, factor):
    """Two models differ only in their architecture's name. The engine is made to need more than the planner expects."""
    dry_load, loads = MemoryProbe.dry_load, []

    def needing_more(probe, load):
        loads.append(load)
        buffers = dry_load(probe, load)
        return replace(buffers, **{buffer: round(factor * getattr(buffers, buffer))})

    def budget(architecture):
        shape = replace(SHAPES["fastcontext"], arch=architecture, layers=4, vocab=2000)
        write_twin(path := tmp_path / architecture, shape, Type.F16, Type.F16, None)
        device = DeviceTarget(replace(named_profile("cpu-8gb"), host_bytes=750 * 10**6))
        with prepare(str(path), tmp_path / "out", [device], QuantizeOptions()) as job:
            return job.recipes[tmp_path / "out"].budget

    monkeypatch.setattr(MemoryProbe, "dry_load", needing_more)
    modelled = budget("qwen3")
    assert loads == []
    assert 80e6 < modelled - budget("maincoder") < 160e6


@pytest.mark.parametrize("model", ["frognano", "nanbeige"])
@pytest.mark.parametrize("name", ["IQ2_M", "IQ3_XXS", "Q4_K_M"])
def test_a_layout_for_speed_keeps_its_size_and_gains_more_than_it_costs(allocators, model, name):
    allocator = allocators[model]
    recipe = allocator.recipe(TypeTarget(name), fast=False, prefer="speed")
    assert 0.98 * recipe.budget <= allocator.file(allocator.layout_for(recipe)).file_bytes <= recipe.budget
    both = allocator.speed_trade_off(recipe)
    assert both.speed_tps[0] / both.quality_tps[0] >= both.kl_ratio - 0.01
    assert name == "Q4_K_M" or both.speed_tps[0] > 1.3 * both.quality_tps[0]


@pytest.mark.parametrize(
    ("device", "prefer", "weighs_speed"),
    [("cpu-8gb", None, True), ("cpu-8gb", "quality", False), ("gpu-4gb", None, False), ("apple-8gb", "speed", True)],
)
def test_a_device_decides_whether_speed_counts_unless_the_user_does(allocators, device, prefer, weighs_speed):
    recipe = allocators["nanbeige"].recipe(DeviceTarget(named_profile(device), 16_384), fast=False, prefer=prefer)
    assert (recipe.speed_on is not None) == weighs_speed


@pytest.mark.parametrize(
    ("target", "warns"), [(TypeTarget("IQ2_S"), True), (parse_size("1.4GB"), True), (TypeTarget("Q4_K_M"), False)]
)
def test_low_bits_are_warned_of_for_a_type_and_a_size(allocators, target, warns):
    assert any("costs much quality" in note for note in planned(allocators["frognano"], target)[0].notes) == warns
