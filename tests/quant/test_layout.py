import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.model.header import Tensor
from edgekit.quant import allocation
from edgekit.quant.targets import parse_size
from edgekit.system.errors import RefusedError

tensors = st.builds(
    lambda columns, rows: Tensor("t", (columns, rows), "F16", 0, 2 * columns * rows),
    st.sampled_from([256, 1024, 576, 100]),
    st.integers(32, 2048),
)
ladders = st.builds(allocation.type_options, tensors, st.none() | st.floats(1e-3, 1e3))


def budget_at(options, share):
    least, most = (sum(ladder[end].size for ladder in options.values()) for end in (0, -1))
    return round(least + share * (most - least))


def error_of(choices):
    return sum(choice.error for choice in choices)


@given(st.lists(ladders, min_size=1, max_size=30), st.floats(0, 1))
def test_the_budget_is_kept_and_no_step_that_fits_is_left(ladders, share):
    options = dict(enumerate(ladders))
    budget = budget_at(options, share)
    chosen = allocation.allocate(options, budget)
    left = budget - allocation.total_size(chosen)
    assert left >= 0
    for name, choice in chosen.items():
        assert all(other.size - choice.size > left for other in options[name] if other.size > choice.size)


@given(st.lists(st.floats(0.1, 10), min_size=4, max_size=4), st.floats(0, 1))
def test_the_search_is_near_the_best_of_all_layouts(sensitivities, share):
    rows = (1024, 64, 64, 64)  # an embedding, and some layers
    options = {
        n: allocation.type_options(Tensor("t", (256, rows[n]), "F16", 0, 0), s) for n, s in enumerate(sensitivities)
    }
    budget = budget_at(options, share)
    fitting = (each for each in itertools.product(*options.values()) if sum(c.size for c in each) <= budget)
    assert error_of(allocation.allocate(options, budget).values()) <= 1.3 * min(map(error_of, fitting))


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("1.65GB", 1_650_000_000),
        (" 1.65 gb", 1_650_000_000),
        ("1650MB", 1_650_000_000),
        ("1.5GiB", 3 * 2**29),
        (".5kB", 500),
    ],
)
def test_sizes_are_read_as_people_write_them(text, size):
    assert parse_size(text).size == size


@pytest.mark.parametrize("text", ["1.65", "1,65GB", "1,650MB", "2G", "-1GB", "GB", "1e9B"])
def test_an_ambiguous_size_is_refused(text):
    with pytest.raises(RefusedError, match=r"as in 1\.65GB"):
        parse_size(text)
