"""A later try does not read its prompt again, though other prompts came in between."""

from contextlib import closing
from dataclasses import replace
from threading import Event

import pytest

from edgekit.engine import retries
from edgekit.engine.engine import Engine
from edgekit.engine.protocol import Generate
from edgekit.model.catalog import Sampling
from edgekit.model.header import read_header
from edgekit.profiles.layout import Overrides
from edgekit.system.display import GIB
from tests.support import plan_here

pytestmark = pytest.mark.slow
LENGTH = 60


@pytest.fixture(scope="module", params=["random_hybrid", "smollm2"])
def engine(request):
    path = request.getfixturevalue(request.param)
    with Engine(path, plan_here(read_header(path), Overrides(512, threads=1))) as running:
        yield running


@pytest.fixture
def states(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "_MIN_PREFILL_SECONDS", 0)
    list(engine.generate(Generate([1], 0, Sampling()), Event()))
    with closing(retries.RetryStates(engine, tmp_path, GIB)) as kept:
        yield kept


def reply(states, piece, **changes):
    prompt = range(10 + piece, 10 + piece + LENGTH)
    request = Generate(list(prompt), 8, Sampling(0), stop_at_eos=False, checkpoint_at=LENGTH - 1, later_seeds=(1,))
    *_, generation = states.generate(replace(request, **changes), Event())
    return generation


def test_pieces_that_take_turns_are_each_read_once(states, tmp_path):
    first, again, last = ([reply(states, piece) for piece in (0, 1, 2)] for _ in range(3))
    assert [one.prompt_tokens_evaluated for one in (*first, *again, *last)] == [LENGTH] * 3 + [1] * 6
    assert [one.tokens for one in last] == [one.tokens for one in again]
    assert [one.tokens[0] for one in again] == [one.tokens[0] for one in first]
    states.close()
    assert not list(tmp_path.iterdir())


def test_nothing_is_written_unless_a_try_may_come_back(states, tmp_path):
    for piece, later_seeds in ((0, (1, 2)), (0, (2,)), (0, ()), (1, ()), (2, (1,))):
        reply(states, piece, later_seeds=later_seeds)
    assert not list(tmp_path.iterdir())


def test_a_prompt_that_was_quick_to_read_is_not_saved(states, monkeypatch):
    monkeypatch.setattr(retries, "_MIN_PREFILL_SECONDS", 1e6)
    assert [reply(states, piece).prompt_tokens_evaluated for piece in (0, 1, 0)] == [LENGTH] * 3


def test_the_least_recently_used_makes_room(states, tmp_path):
    for piece in (0, 1, 2, 3, 4, 5, 0, 6, 7):
        reply(states, piece)
    assert len(list(tmp_path.iterdir())) == 6
    assert [reply(states, piece).prompt_tokens_evaluated for piece in (0, 1)] == [1, LENGTH]


def test_without_room_on_disk_the_prompt_is_read_again(engine, states, tmp_path):
    with closing(retries.RetryStates(engine, tmp_path, max_bytes=0)) as none:
        assert [reply(none, piece).prompt_tokens_evaluated for piece in (0, 1, 0)] == [LENGTH] * 3
