"""Intervals, comparisons and stored results."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.evaluation import results
from edgekit.evaluation.method import EvalMethod
from edgekit.evaluation.uncertainty import sign_test, wilson_interval
from edgekit.system.errors import RefusedError

VERSION_1 = """{"version":1,"attempts":{"abc/0":{"task":"a","seed":0,"solved":true,"reward":1.0,"ending":"finished",
"steps":2,"prompt_tokens":900,"generated_tokens":40,"tool_calls":1,"malformed_calls":0,"seconds":0.5,"context":8192,
"sandbox":"bwrap","changed":["a.py"],"set_aside":[]}}}"""


@given(st.integers(1, 500).flatmap(lambda tasks: st.tuples(st.integers(0, tasks), st.just(tasks))))
def test_each_end_of_the_interval_is_just_1_96_of_its_own_standard_errors_away(score):
    solved, tasks = score
    low, high = wilson_interval(rate := solved / tasks, tasks)
    assert 0 <= low < high <= 1
    for end in (low, high):
        assert (rate - end) ** 2 == pytest.approx(1.959964**2 * end * (1 - end) / tasks, abs=1e-7)


def test_the_sign_test():
    assert [sign_test(*split) for split in ((0, 0), (3, 3), (5, 0), (1, 9))] == [1, 1, 2 / 2**5, 22 / 2**10]
    assert 0.5 < sign_test(1000, 1010) < 1


@pytest.fixture
def stored():
    """The file that a first attempt makes."""
    cost = dict.fromkeys(results.Cost.__struct_fields__, 1)
    attempt = results.Attempt("b", 0, False, 0, "stuck", 256, "bwrap", (), (), **cost)
    results.ResultStore("model", EvalMethod(50)).add("def", attempt)
    (path,) = results.folder().iterdir()
    return path


def test_results_hold_only_for_the_same_model_task_seed_and_method(stored):
    stored.write_text(VERSION_1)
    same = results.ResultStore("model", EvalMethod(50, attempts=3))
    assert same.find("abc", 0).changed == ("a.py",)
    others = [results.ResultStore("other", EvalMethod(50)), results.ResultStore("model", EvalMethod(49))]
    assert [same.find("abc", 1), same.find("abd", 0), *(other.find("abc", 0) for other in others)] == [None] * 4


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("", "damaged"), (VERSION_1[:90], "damaged"), ("[]", "damaged"), ('{"version":2}', "Update")],
)
def test_an_unreadable_file_is_refused_and_kept(stored, content, complaint):
    stored.write_text(content)
    with pytest.raises(RefusedError, match=complaint):
        results.ResultStore("model", EvalMethod(50))
    assert stored.read_text() == content
