"""The gguf package's dequantizer is the oracle for the bytes that edgekit packs."""

import gguf
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from edgekit.quant.allocation import ERRORS
from edgekit.quant.rounding.formats import FORMATS
from edgekit.quant.rounding.gptq import round_rows
from edgekit.quant.rounding.hessian import from_importance
from edgekit.quant.rounding.statistics import Statistics

COLUMNS = 512
every_format = pytest.mark.parametrize("name", FORMATS)


def errors(weights, name, feedback):
    return weights - gguf.dequantize(round_rows(weights, FORMATS[name], feedback), gguf.GGMLQuantizationType[name])


def from_inputs(rows):
    statistics = Statistics(rows.shape[1])
    if len(rows):
        statistics.add(rows)
    return statistics.hessian()


@pytest.fixture(scope="module")
def weights():
    return np.random.default_rng(0).standard_t(8, (96, COLUMNS)).astype(np.float32) * 0.02


@pytest.fixture(scope="module")
def inputs():
    """(calibration, held out), with correlated columns of unequal size."""
    random = np.random.default_rng(1)
    mixing = random.normal(size=(COLUMNS, COLUMNS)) * np.arange(1, COLUMNS + 1)[:, None] ** -0.7
    rows = random.normal(size=(6000, COLUMNS)) @ mixing * random.lognormal(0, 0.5, COLUMNS)
    return np.split(rows.astype(np.float32), [5000])


@every_format
def test_the_fields_fill_the_block_exactly(name):
    places = np.concatenate([field.ravel() for field in FORMATS[name].fields.values()])
    assert sorted(places) == list(range(8 * gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]][1]))


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(FORMATS.keys() & ERRORS.keys()))
def test_each_type_errs_as_much_as_the_layout_search_assumes(name, weights):
    share = np.square(errors(weights, name, from_importance(np.ones(COLUMNS)))).sum() / np.square(weights).sum()
    assert share == pytest.approx(ERRORS[name], rel=0.08)


@pytest.mark.slow
@every_format
def test_feedback_lowers_the_output_error_on_held_out_inputs(name, weights, inputs):
    seen, unseen = inputs
    covariance = seen.T @ seen / len(seen)
    plain, weighted, fed = (
        np.square(errors(weights, name, feedback) @ unseen.T).sum()
        for feedback in (
            from_importance(np.ones(COLUMNS)),
            from_importance(covariance.diagonal()),
            from_inputs(seen),
        )
    )
    assert weighted < plain
    assert fed < 0.5 * weighted


@pytest.mark.slow
@every_format
@settings(max_examples=8, phases=[Phase.generate])
@given(seed=st.integers(0, 1000), scale=st.sampled_from([1e-2, 1.0, 300.0]), tokens=st.sampled_from([0, 3, 300]))
def test_zeros_outliers_and_degenerate_inputs_round_sanely(name, seed, scale, tokens):
    random = np.random.default_rng(seed)
    weights = (random.normal(size=(6, 256)) * scale).astype(np.float32)
    weights[0], weights[1, 32:], weights[2], weights[3, 7] = 0, 0, np.abs(weights[2]), 50 * scale
    seen = (random.normal(size=(tokens, 256)) * random.choice([0, 1, 1, 1000], 256)).astype(np.float32)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        wrong = errors(weights, name, from_inputs(seen))
    assert not wrong[0].any()
    usage = np.linalg.norm(seen, axis=0) if tokens else 1
    assert np.linalg.norm(wrong * usage) < 0.7 * np.linalg.norm(weights * usage)


def test_fitted_weights_make_up_for_inputs_that_went_wrong(weights, inputs):
    distortion = np.eye(COLUMNS) + 0.3 * np.random.default_rng(2).normal(size=(COLUMNS, COLUMNS)) / COLUMNS**0.5
    (seen, unseen), (wrong, wrong_unseen) = inputs, (np.float32(rows @ distortion) for rows in inputs)
    statistics = Statistics(COLUMNS)
    for part in np.split(np.arange(len(seen)), 4):
        statistics.add(wrong[part], seen[part] @ weights.T)

    fitted = statistics.fit(weights, statistics.hessian())

    before, after = (np.square(wrong_unseen @ each.T - unseen @ weights.T).sum() for each in (weights, fitted))
    assert after < 0.3 * before


def test_weights_that_already_give_the_targets_are_kept(weights, inputs):
    statistics = Statistics(COLUMNS)
    statistics.add(inputs[0][:100], inputs[0][:100] @ weights.T)
    assert statistics.fit(weights, statistics.hessian()) == pytest.approx(weights, abs=1e-4)


def with_sinks(rows, sink):
    """As if each chunk of 500 tokens began with it."""
    statistics = Statistics(COLUMNS)
    for chunk in np.split(rows, len(rows) // 500):
        statistics.add(np.vstack([sink, chunk]), sinks={0: "first"})
    return statistics.hessian()


@pytest.mark.parametrize("name", ["IQ2_XXS", "IQ2_S", "Q3_K"])
@pytest.mark.parametrize("massive", [0, 3000], ids=["faint", "one massive column"])
def test_an_attention_sink_stays_almost_exact_at_little_cost_to_other_tokens(name, massive, weights, inputs):
    seen, unseen = inputs
    sink = 0.2 * seen.std(axis=0) * np.random.default_rng(3).normal(size=COLUMNS).astype(np.float32)
    sink[77] += massive * seen.std()

    plain, kept = (errors(weights, name, hessian) for hessian in (from_inputs(seen), with_sinks(seen, sink)))

    assert np.square(kept @ sink).sum() < 0.15 * np.square(plain @ sink).sum()
    assert np.square(kept @ unseen.T).sum() < 1.3 * np.square(plain @ unseen.T).sum()


def test_a_fit_gives_a_sink_its_target_and_leaves_the_other_tokens_theirs(weights, inputs):
    seen, statistics = inputs[0], Statistics(COLUMNS)
    sink = np.random.default_rng(3).normal(size=COLUMNS).astype(np.float32) * seen.std()
    wanted = 1.2 * weights @ sink
    statistics.add(np.vstack([sink, seen]), np.vstack([wanted, seen @ weights.T]), {0: "first"})

    fitted = statistics.fit(weights, statistics.hessian())

    assert np.linalg.norm(fitted @ sink - wanted) < 1e-3 * np.linalg.norm(wanted)
    assert np.linalg.norm((fitted - weights) @ seen.T) < 0.02 * np.linalg.norm(weights @ seen.T)
