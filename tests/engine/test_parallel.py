"""Later tries that are decoded in parallel say what they would have said alone."""

import random
import time
from dataclasses import replace
from threading import Event

import pytest

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import DecodeAhead, Generate, Load, Logits, SaveState, StateFile, Tokenize
from edgekit.engine.speculative.draft_length import DraftPolicy
from edgekit.model.catalog import Sampling
from edgekit.quant.convert import convert
from tests.standins.scripted import reckless_engines

pytestmark = pytest.mark.slow
SEEDS = (1, 2, 3, 4)
PROMPT = tuple(random.Random(0).choices(range(10, 500), k=40))
REQUEST = Generate(PROMPT, 60, Sampling(0.8), stop_at_eos=False, speculate=True)


@pytest.fixture(scope="module", params=["hybrid", "attention"])
def model(request, random_hybrid, tmp_path_factory):
    from tests.standins.checkpoints import save_dense  # slow to import

    if request.param == "hybrid":
        return random_hybrid
    save_dense((folder := tmp_path_factory.mktemp("llama")) / "checkpoint")
    return convert(str(folder / "checkpoint"), folder / "f32.gguf", file_type="F32").header.path


def start(path, context=512, sequences=4):
    with reckless_engines():
        process = EngineProcess()
    process.call(Load(path, context, threads=1, ubatch=32, sequences=sequences))
    return process


def tries(request):
    """As the backend makes them: only the last asks for no checkpoint."""
    *earlier, last = (replace(request, seed=seed, later_seeds=SEEDS[at + 1 :]) for at, seed in enumerate(SEEDS))
    return [*(replace(one, checkpoint_at=len(one.prompt) - 1) for one in earlier), last]


def said(process, request):
    *updates, generation = process.stream(request, Event())
    return "".join(update for update in updates if isinstance(update, str)), generation


def alone(model, request):
    with start(model, sequences=1) as process:
        replies = [said(process, replace(request, seed=seed, speculate=False)) for seed in SEEDS]
    assert len({text for text, _ in replies}) == len(SEEDS)
    return [(text, generation.tokens, generation.finish) for text, generation in replies]


def assert_as_alone(replies, model, request):
    assert [(text, one.tokens, one.finish) for text, one in replies] == alone(model, request)


@pytest.mark.parametrize(
    "changes",
    [{}, {"starts_in_reasoning": True, "thinking_budget": 9}, {"grammar": "root ::= [a-z ]+"}],
    ids=["plain", "reasoning", "grammar"],
)
def test_later_tries_are_the_same_and_mostly_decoded_beside_the_first(model, changes):
    request = replace(REQUEST, **changes)
    with start(model) as process:
        replies = [said(process, one) for one in tries(request)]
    assert_as_alone(replies, model, request)
    assert sum(generation.tokens_decoded for _, generation in replies[1:]) < 2 * REQUEST.max_tokens
    assert sum(generation.prompt_tokens_evaluated for _, generation in replies[1:]) < 12


def test_another_prompt_in_between_loses_their_cache_but_not_their_text(model, tmp_path):
    with start(model) as process:
        replies, file = [], StateFile(tmp_path / "a.state", 2**30)
        for request in tries(REQUEST):  # as RetryStates sends them
            replies.append(said(process, replace(request, saved_states=(file.path,) if replies else ())))
            assert len(replies) > 1 or process.call(SaveState(file, PROMPT))
            process.call(replace(REQUEST, prompt=PROMPT[::-1], max_tokens=512 - len(PROMPT)))
    assert_as_alone(replies, model, REQUEST)
    assert replies[1][1].tokens_decoded < REQUEST.max_tokens - 10


def test_those_that_lost_their_cache_go_on_beside_the_next_try(model):
    first, *later = tries(REQUEST)
    with start(model) as process:
        for count, _ in enumerate(process.stream(first, stop := Event())):
            if count == 5:
                stop.set()
        process.call(Logits(PROMPT[::-1]))
        replies = [said(process, request) for request in later]
    assert [generation.tokens for _, generation in replies] == [tokens for _, tokens, _ in alone(model, REQUEST)[1:]]
    assert sum(generation.prompt_tokens_evaluated for _, generation in replies[1:]) <= 2


def test_only_as_many_are_begun_as_the_cache_has_room_for(model):
    request = replace(REQUEST, max_tokens=100)
    with start(model, context=256) as process:
        replies = [said(process, one) for one in tries(request)]
    assert_as_alone(replies, model, request)
    assert [generation.tokens_decoded < 90 for _, generation in replies[:3]] == [False, True, False]


def test_they_go_on_between_requests_only_while_that_is_asked_for(model):
    request, stop = replace(REQUEST, max_tokens=110), Event()
    first, second, third, _ = tries(request)

    def cancelled_early(one):
        for count, update in enumerate(process.stream(one, stop)):  # noqa: B007 (the last is the result)
            if count == 3:
                stop.set()
        return update

    with start(model) as process:
        assert cancelled_early(first).finish == "cancelled"
        time.sleep(0.5)
        assert process.call(second).tokens_decoded > 0
        process.call(DecodeAhead(is_on=True))
        for _ in range(request.max_tokens):  # each pause is time for at least a token
            time.sleep(0.02)
            process.call(Tokenize(("a",)))
        ahead = process.call(third)
    assert (ahead.tokens, ahead.tokens_decoded, ahead.prompt_tokens_evaluated) == (alone(model, request)[2][1], 0, 0)


def test_a_state_saved_among_them_holds_the_main_sequence_alone(model, tmp_path):
    file = StateFile(tmp_path / "a.state", 2**30)
    with start(model) as process:
        *_, second = map(process.call, tries(REQUEST)[:2])
        assert process.call(SaveState(file))
    text = (*PROMPT, *second.tokens, 5, 6)
    with start(model, sequences=1) as process:
        restored = process.call(Generate(text[:-1], 0, Sampling(), saved_states=(file.path,)))
        scores = process.call(Logits(text)).copy()
        process.call(Logits((1, 2)))
        assert scores == pytest.approx(process.call(Logits(text)), abs=0.02)
    assert restored.prompt_tokens_evaluated <= 2


def test_a_later_try_pauses_after_its_code_block(smollm2):
    with start(smollm2) as process:
        prompt = tuple(process.call(Tokenize(("Say:\n",))))
        grammar = r'root ::= "```\n" [a-z]{3} "\n```" "\n" [a-z ]{200}'
        request = Generate(prompt, 50, Sampling(), grammar=grammar, speculate=True, ends_with_code=True)
        first, second, *_ = map(process.call, tries(request))
    assert min(len(first.tokens), len(second.tokens)) > 30
    assert 3 <= len(second.tokens) - second.tokens_decoded <= 8


@pytest.mark.parametrize(
    ("cost", "chance", "pays"), [(0.05, 0.25, True), (0.15, 0.25, False), (0.15, 0.4, True), (0.45, 0.4, False)]
)
def test_they_join_a_batch_only_if_they_cost_less_than_they_are_likely_to_save(cost, chance, pays):
    policy = DraftPolicy()
    policy.begin_turn(chance)
    assert not policy.parallel_pays(3)
    policy.record_batch(1, 0.1)
    for _ in range(2):
        policy.costs.record(4, 0.1 * (1 + 3 * cost))
    assert policy.parallel_pays(3) == pays
