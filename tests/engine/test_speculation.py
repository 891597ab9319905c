"""Speculation may change the speed, never the text."""

import random
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Generate, Load, Logits, SaveState, StateFile, Tokenize
from edgekit.engine.reasoning import ReasoningTracker
from edgekit.engine.speculative.draft_length import DraftPolicy
from edgekit.engine.speculative.drafter import Region
from edgekit.engine.speculative.lookup import LookupDrafter, NgramIndex
from edgekit.engine.speculative.markup import MarkupDrafter
from edgekit.model.catalog import Sampling
from tests.standins.scripted import reckless_engines
from tests.support import PROJECT


def start(path):
    with reckless_engines():
        process = EngineProcess()
    process.call(Load(path, context=2048, threads=2, ubatch=32))
    return process


def assert_same_but_for_a_tie(process, prompt, plain, speculative):
    for at, (ours, theirs) in enumerate(zip(speculative.tokens, plain.tokens, strict=True)):
        if ours != theirs:
            scores = process.call(Logits((*prompt, *plain.tokens[:at])))
            assert abs(scores[ours] - scores[theirs]) < 0.02
            return


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("temperature", [0, 0.8])
def test_a_random_hybrid_says_the_same_though_its_drafts_are_rejected(random_hybrid, seed, temperature):
    """With one seed, equal scores give equal samples, so equal text shows that the distribution is unchanged."""
    rng = random.Random(seed)
    prompt = tuple(rng.choices(range(10, 500), k=40))
    request = {"max_tokens": 96, "sampling": Sampling(temperature), "seed": seed, "stop_at_eos": False}
    with start(random_hybrid) as process:
        plain = process.call(Generate(prompt, **request))
        # Some drafts are to be right, so that a rollback lands in the middle of a batch.
        flawed = [token if rng.random() < 0.85 else 7 for token in plain.tokens]
        process.call(Generate((*prompt[-2:], *flawed), 1, Sampling(), speculate=True))
        speculative = process.call(Generate(prompt, **request, speculate=True))
        following = (*prompt, *speculative.tokens, 5)
        after_speculating = process.call(Logits(following)).copy()
        process.call(Logits((1, 2)))
        assert after_speculating == pytest.approx(process.call(Logits(following)), abs=0.02)
    assert speculative.tokens == plain.tokens
    assert 20 < speculative.accepted < speculative.drafted - 20


def test_smollm2s_greedy_text_is_the_same(smollm2):
    code = (PROJECT / "docs/sample/stats.py").read_text()
    with start(smollm2) as process:
        prompt = tuple(process.call(Tokenize((f"# old.py\n{code}\n# new.py, with one change\n{code[:30]}",))))
        plain, speculative = (
            process.call(Generate(prompt, 120, Sampling(0), stop_at_eos=False, speculate=on)) for on in (False, True)
        )
        assert_same_but_for_a_tie(process, prompt, plain, speculative)
    assert 20 < speculative.accepted <= speculative.drafted


@pytest.mark.slow
def test_a_cancel_among_drafts_leaves_the_cache_a_prefix(random_hybrid):
    prompt, stop = tuple(range(10, 50)), Event()
    request = Generate(prompt, 1500, Sampling(0), stop_at_eos=False, speculate=True)
    with start(random_hybrid) as process:
        process.call(request)
        for count, cancelled in enumerate(process.stream(request, stop)):  # noqa: B007 (the last is the result)
            if count == 30:
                stop.set()
        following = process.call(Generate((*prompt, *cancelled.tokens, 5), 1, Sampling()))
    assert (cancelled.finish, cancelled.accepted > 0, following.prompt_tokens_evaluated) == ("cancelled", True, 2)


@pytest.mark.slow
def test_a_saved_state_gives_the_scores_that_reading_gives(random_hybrid, tmp_path):
    prompt, file = tuple(range(10, 300)), StateFile(tmp_path / "a.state", 2**30)
    with start(random_hybrid) as process:
        process.call(Logits(prompt[:-5]))
        assert not process.call(SaveState(StateFile(file.path, 1000)))
        assert process.call(SaveState(file))
        expected = process.call(Logits(prompt)).copy()
    with start(random_hybrid) as process:
        restored = process.call(Generate(prompt[:-1], 1, Sampling(), saved_states=(tmp_path / "none", file.path)))
        assert process.call(Logits(prompt)) == pytest.approx(expected, abs=0.01)
        other = process.call(Generate((9, *prompt), 1, Sampling(), saved_states=(file.path,)))
    assert (restored.prompt_tokens_evaluated, other.prompt_tokens_evaluated) == (4, len(prompt) + 1)


@given(st.lists(st.integers(0, 3), max_size=60), st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_a_draft_follows_an_earlier_place_that_ends_like_the_text(read, appended):
    index, text = NgramIndex(), read + appended
    index.extend(read)
    for token in appended:
        index.append(token)
    draft, length = index.continuation(3), index.match_length
    ends = [end for end in range(2, len(text)) if text[end - 2 : end] == text[-2:]]
    assert bool(draft) == bool(ends)
    assert not draft or any(text[end - length : end] == text[-length:] and text[end : end + 3] == draft for end in ends)


def request_with(prompt=(0,), **fields):
    return Generate(prompt, 99, Sampling(), **fields)


def test_markup_is_drafted_where_the_schema_leaves_no_choice():
    drafter, drafts = MarkupDrafter(lambda text: list(map(int, text))), []
    drafter.begin(request_with(call_markup=(("1234", "895", "897"), ("1264", "89"))))
    for token in (0, 1, 2, 3, 4, 0, 8, 0, 8, 9, 5, 8, 9, 7, 8):
        drafter.append(token)
        drafts.append(draft.tokens if (draft := drafter.draft(9)) else [])
    assert drafts == [[], [2], [], [4], [], [], [9, 5], [], [9, 5], [5], [], [9, 7], [7], [], []]


def test_lookup_drafts_from_the_prompt_and_from_the_lookup_texts():
    drafter = LookupDrafter(lambda text: list(text.encode()), lambda token: bytes([token]), context_size=99)
    for reply, expected in ((b"ab", b"cd"), (b"wx", b"yz"), (b"qq", b"")):
        drafter.begin(request_with(tuple(b"abcd."), lookup_texts=("wxyz",)))
        for token in reply:
            drafter.append(token)
        assert (bytes(draft.tokens) if (draft := drafter.draft(2)) else b"") == expected


def test_the_old_code_is_drafted_from_its_start_and_again_after_a_changed_line():
    def words(text):
        return [vocabulary.setdefault(word, len(vocabulary)) for word in text.split()]

    vocabulary, drafts = {}, []
    drafter = LookupDrafter(words, lambda token: list(vocabulary)[token].encode(), context_size=99)
    drafter.begin(
        request_with(words("``` py a b c ; d e f ; ``` ``` py test ```"), lookup_texts=("``` py a b c ; d e f ; ```",))
    )
    for written in ("Here: ``` py", "a x y ; d"):
        for token in words(written):
            drafter.append(token)
        drafts.append(drafter.draft(2))
    assert [draft.tokens for draft in drafts] == [words("a b"), words("e f")]
    assert {region for draft in drafts for region in draft.regions} == {Region.CODE}


def speed_up(extra, rate, turns=6, length=100):
    """On a made-up machine, where each further token of a batch costs `extra` steps, and there is always a draft."""
    policy, rng, spent = DraftPolicy(), random.Random(0), []
    for _ in range(turns):
        policy.begin_turn()
        position, pending, cost = 0, 1, 0
        while position < length:
            count = policy.draft_length([Region.MID_LINE] * 15, 20, pending, is_recurrent=True)
            cost += (seconds := 1 + extra * (pending + count - 1))
            policy.record_batch(pending + count, seconds)
            accepted = 0
            while (hit := rng.random() < rate) and accepted < count:
                accepted += 1
            for index in range(accepted + 1):
                policy.record_prediction(Region.MID_LINE, 20, correct=index < accepted or hit)
                policy.record_token(accepted=index < accepted)
            lost = (pending + accepted) * (accepted < count)
            position, pending = position + accepted + 1, lost + 1
        spent.append(position / cost)
    return spent


@pytest.mark.parametrize("extra", [0.05, 0.4, 0.7])
@pytest.mark.parametrize("rate", [0, 0.3, 0.6, 0.9])
def test_no_turn_loses_more_than_its_budget(extra, rate):
    assert min(speed_up(extra, rate)) > 0.95


@pytest.mark.parametrize(("extra", "least"), [(0.05, 5), (0.35, 2), (1.0, 0.95)])
def test_right_drafts_are_used_where_batches_are_cheap(extra, least):
    assert speed_up(extra, rate=1)[-1] > least


@given(st.lists(st.sampled_from(["<think>", "</think>", "<thi", "nk>", "</", "think>", " ", "\n", "x"])), st.booleans())
def test_the_reasoning_tracker_agrees_with_the_whole_text(pieces, opened):
    tracker, text = ReasoningTracker(opened), "".join(pieces)
    for piece in pieces:
        tracker.feed(piece)
    assert tracker.is_open == ((opened or text.lstrip().startswith("<think>")) and "</think>" not in text)
