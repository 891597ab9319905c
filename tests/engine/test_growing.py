"""A conversation moves from plan to plan with its cache. Here the steps differ only in their context."""

from dataclasses import replace
from threading import Event
from unittest import mock

import pytest

from edgekit.engine import growing
from edgekit.engine.crash import EngineMemoryError
from edgekit.engine.engine import Engine
from edgekit.engine.growing import GrowingEngine
from edgekit.engine.protocol import Generate
from edgekit.engine.reasoning import ReasoningTags
from edgekit.model.catalog import Sampling
from edgekit.model.header import read_header
from edgekit.profiles.layout import Overrides
from edgekit.system.display import GIB
from tests.support import plan_here

pytestmark = pytest.mark.slow
PROMPT = tuple(range(10, 190))


@pytest.fixture(scope="module")
def steps(random_hybrid):
    largest = plan_here(read_header(random_hybrid), Overrides(1024, threads=1))
    return [replace(largest, layout=replace(largest.layout, context=context)) for context in (256, 512, 1024)]


@pytest.fixture(scope="module")
def fixed(random_hybrid, steps):
    with Engine(random_hybrid, steps[-1]) as engine:
        yield engine


@pytest.fixture
def engine(random_hybrid, steps, tmp_path):
    with GrowingEngine(random_hybrid, steps, tmp_path, GIB) as running:
        yield running


def reply(engine, prompt, max_tokens, **fields):
    request = Generate(prompt, max_tokens, Sampling(0), **{"stop_at_eos": False} | fields)
    *updates, generation = engine.generate(request, Event())
    return generation, "".join(update for update in updates if isinstance(update, str))


def test_a_reply_goes_on_through_two_moves_and_no_token_is_read_again(engine, fixed, tmp_path):
    assert (engine.plan.layout.context, engine.loaded.context) == (256, 1024)
    (ours, text), (expected, expected_text) = (reply(each, PROMPT, 400) for each in (engine, fixed))
    assert (ours.tokens, ours.finish, text) == (expected.tokens, "length", expected_text)
    assert (ours.prompt_tokens_evaluated, ours.tokens_decoded) == (len(PROMPT), 399)
    assert (engine.plan.layout.context, list(tmp_path.iterdir())) == (1024, [])
    assert "--ctx 256" in engine.take_notices()[-1]


def test_a_grammar_and_a_thinking_budget_hold_across_a_move(engine):
    tags = ReasoningTags("<<<<", ">>>>", ">>>>")
    fields = {"grammar": 'root ::= "begin" [0-9]{120} "end"', "stop_at_eos": True, "reasoning_tags": tags}
    for budget in (20, 100):  # the first move comes in the answer, and then in the reasoning
        prompt = PROMPT if budget == 20 else tuple(range(10, 440))
        generation, text = reply(engine, prompt, 400, starts_in_reasoning=True, thinking_budget=budget, **fields)
        answer = text.rpartition(">>>>")[2]
        assert (generation.finish, answer[:5], answer[-3:], len(answer)) == ("stop", "begin", "end", 128)
        assert list(generation.tokens[budget:][: len(closing := engine.tokenize((">>>>",)))]) == closing
    assert engine.plan.layout.context == 1024


def test_a_prompt_that_drops_the_last_reply_is_not_read_again(engine):
    reply(engine, PROMPT, 10)
    generation, _ = reply(engine, (*PROMPT, *[5] * 400), 1)
    assert (generation.prompt_tokens_evaluated, engine.plan.layout.context) == (400, 1024)


def test_without_room_for_the_cache_the_prompt_is_read_again(random_hybrid, steps, tmp_path):
    with GrowingEngine(random_hybrid, steps, tmp_path, max_bytes=0) as engine:
        reply(engine, PROMPT, 1)
        assert reply(engine, PROMPT * 2, 1)[0].prompt_tokens_evaluated == 2 * len(PROMPT)


@pytest.mark.parametrize(("load_seconds", "context"), [(1e-9, 256), (1e9, 1024)])
def test_short_requests_go_back_once_that_would_have_paid(random_hybrid, steps, tmp_path, load_seconds, context):
    slow = replace(steps[-1], profile=replace(steps[-1].profile, host_bandwidth=0.001))
    with GrowingEngine(random_hybrid, [steps[0], slow], tmp_path, GIB) as engine:
        engine.load_seconds = load_seconds
        reply(engine, PROMPT * 2, 1)
        first, _ = reply(engine, PROMPT[:50], 10)
        assert engine.plan.layout.context == 1024
        second, _ = reply(engine, (*PROMPT[:50], *first.tokens), 10)
        assert (engine.plan.layout.context, second.prompt_tokens_evaluated) == (context, 1)


def test_if_no_larger_step_loads_the_context_ends_and_the_cache_stays(engine, monkeypatch):
    monkeypatch.setattr(growing, "_confirmed", mock.Mock(side_effect=EngineMemoryError("Full.", of_ram=False)))
    generation, _ = reply(engine, (*PROMPT, *[5] * 20), 400)
    assert (generation.finish, len(generation.tokens), engine.loaded.context) == ("length", 56, 256)
    assert "the context ends at 256 tokens" in engine.take_notices()[-1]


def test_a_failed_move_before_a_reply_keeps_the_cache(engine, monkeypatch):
    reply(engine, PROMPT, 1)
    monkeypatch.setattr(growing, "_confirmed", mock.Mock(side_effect=EngineMemoryError("Full.", of_ram=True)))
    generation, _ = reply(engine, (*PROMPT, *[5] * 40), 400)
    assert (generation.prompt_tokens_evaluated, len(generation.tokens)) == (40, 36)


def test_a_stop_comes_before_a_move(engine):
    (stop := Event()).set()
    *_, generation = engine.generate(Generate(PROMPT * 2, 5, Sampling()), stop)
    assert (generation.finish, engine.plan.layout.context) == ("cancelled", 256)
