"""Sizes and devices on full-size twins. Nothing here reads a weight."""

import pytest

from edgekit.errors import RefusedError
from edgekit.model.shape import read_shape
from edgekit.profiles.layout import Pins
from edgekit.profiles.library import named_profile
from edgekit.profiles.planner import plan_shape
from edgekit.quant.job import Settings, prepare
from edgekit.quant.wishes import ByDevice, ByType, parse_size
from tests.standins.twin import SHAPES, Type, write_twin


@pytest.fixture(scope="module")
def sizers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("f16")
    for name in ("frognano", "nanbeige"):
        write_twin(folder / name, SHAPES[name], Type.F16, Type.F16, None)
    with (
        prepare(str(folder / "frognano"), folder / "out", [], Settings()) as frognano,
        prepare(str(folder / "nanbeige"), folder / "out", [], Settings()) as nanbeige,
    ):
        yield {"frognano": frognano.sizer, "nanbeige": nanbeige.sizer}


def planned(sizer, wish, fast=False):
    goal = sizer.goal(wish, fast=fast)
    return goal, sizer.file(sizer.layout_for(goal))


def test_frognanos_iq2_m_takes_94_percent_of_stock(sizers):
    stock, ours = (planned(sizers["frognano"], ByType("IQ2_M"), fast)[1].file_bytes for fast in (True, False))
    assert stock == pytest.approx(1.735e9, rel=0.003)
    assert 0.935 * stock < ours <= 0.94 * stock


@pytest.mark.parametrize("size", ["1.2GB", "1.65GB", "2.5GiB", "4.3GB"])
def test_a_size_is_met_within_two_percent_below(sizers, size):
    wish = parse_size(size)
    assert 0.98 * wish.size <= planned(sizers["frognano"], wish)[1].file_bytes <= wish.size


def test_sizes_at_either_end(sizers):
    with pytest.raises(RefusedError, match=r"at least 1\.\d\d GB"):
        planned(sizers["frognano"], parse_size("900MB"))
    goal, _ = planned(sizers["frognano"], parse_size("9GB"))
    assert (goal.file_type, goal.is_stock) == ("Q8_0", True)


def test_fast_takes_the_largest_stock_type_within_a_size(sizers):
    assert planned(sizers["frognano"], parse_size("1.75GB"), fast=True)[0].file_type == "IQ2_M"


@pytest.mark.parametrize(
    ("model", "device"),
    [("frognano", "gpu-4gb"), ("frognano", "cpu-8gb"), ("frognano", "apple-8gb"), ("nanbeige", "gpu-6gb")],
)
def test_a_file_for_a_device_gets_its_context_and_little_more(sizers, model, device):
    goal, file = planned(sizers[model], ByDevice(named_profile(device)))
    plan = plan_shape(read_shape(file), named_profile(device), Pins())
    assert plan.fits
    assert plan.fully_offloaded or plan.profile.gpu is None
    assert 32768 <= plan.layout.context < 40000
    assert 8 * file.file_bytes / file.parameters > 3.5
    sizes = [row.file_bytes for row in goal.trade_offs]
    assert len(sizes) > 1
    assert sizes == sorted(sizes, reverse=True)


def test_a_context_that_cannot_fit_is_refused_with_one_that_can(sizers):
    with pytest.raises(RefusedError, match=r"32,768 tokens of context on gpu-4gb\. With --ctx \d+") as refusal:
        planned(sizers["nanbeige"], ByDevice(named_profile("gpu-4gb")))
    offered = int(str(refusal.value).partition("--ctx ")[2].partition(",")[0])
    goal, file = planned(sizers["nanbeige"], ByDevice(named_profile("gpu-4gb"), offered))
    assert 8 * file.file_bytes / file.parameters > 2.95
    assert goal.notes == ()


def test_a_context_that_forces_two_bits_comes_with_a_warning(sizers):
    goal, _ = planned(sizers["frognano"], ByDevice(named_profile("gpu-4gb"), 90_000))
    assert "under 3 bits a weight" in goal.notes[0]
    assert "With --ctx" in goal.notes[0]
