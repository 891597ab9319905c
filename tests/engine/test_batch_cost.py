"""Draft lengths follow the batch costs of the machine, whatever their curve."""

import pytest

from edgekit.engine.speculative.batch_cost import BatchCosts
from edgekit.engine.speculative.draft_length import DraftPolicy
from edgekit.engine.speculative.drafter import Region


def measured(steps, costs=None):
    costs = costs or BatchCosts()
    for size, cost in ({1: 1} | steps).items():
        costs.record(size, 0.1 * cost)
    return costs


def test_a_slow_large_batch_says_nothing_of_small_ones():
    assert measured({8: 6}).extra_steps(2) == measured({}).extra_steps(2)


def test_large_batches_get_a_try_whatever_small_ones_cost():
    assert measured({2: 1.05, 3: 1.1}).extra_steps(16) < 1
    assert measured({2: 2, 3: 3}).extra_steps(16) == measured({}).extra_steps(16)


def test_the_first_large_batch_must_be_affordable_at_the_rate_of_small_ones():
    slow = {2: 2, 3: 3}
    assert measured(slow).worst_extra_steps(16) > 9
    assert measured(slow | {16: 4}).worst_extra_steps(16) == pytest.approx(3)


def test_a_busy_moment_is_forgotten():
    costs = measured({2: 9, 3: 9, 16: 40})
    assert (costs.extra_steps(2) > 4, costs.extra_steps(16)) == (True, pytest.approx(39))
    for _ in range(3):
        costs.drift_to_prior()
    assert [costs.extra_steps(size) for size in (2, 16)] == [measured({}).extra_steps(size) for size in (2, 16)]


@pytest.mark.parametrize(("offered", "verified"), [(9, 6), (15, 15)])
def test_a_tile_is_filled_or_left_alone(offered, verified):
    """As K types cost on x86."""
    policy = DraftPolicy()
    measured({size: 0.6 + 0.4 * size if size < 8 else 6 for size in range(2, 17)}, policy.costs)
    policy.begin_turn()
    for _ in range(20):
        policy.record_token(accepted=True)
    assert policy.draft_length([Region.MID_LINE] * offered, 20, 1, is_recurrent=False) == verified


@pytest.mark.parametrize("pending", [1, 7])
def test_a_large_batch_is_chosen_where_it_costs_less_than_a_small_one(pending):
    policy = DraftPolicy()
    measured({2: 2, 3: 3, 16: 3}, policy.costs)
    policy.begin_turn()
    for _ in range(2):
        policy.record_token(accepted=True)
    assert policy.draft_length([Region.SCHEMA] * (16 - pending), 20, pending, is_recurrent=True) == 16 - pending
