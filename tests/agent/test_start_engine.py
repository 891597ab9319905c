"""What a session does with the time before its first reply, and with a context that it outgrows."""

from dataclasses import replace
from threading import Event
from unittest import mock

import pytest

from edgekit.agent import events
from edgekit.chat.backend import GenerationSettings, Request
from edgekit.chat.messages import SystemMessage, UserMessage
from edgekit.engine import growing
from edgekit.engine.crash import EngineMemoryError
from edgekit.engine.engine import Engine
from edgekit.engine.protocol import Generation
from edgekit.profiles import growth
from edgekit.profiles.layout import Overrides
from edgekit.system.errors import RefusedError
from tests.agent.support import DONE, SOURCE, calling, context_ids, of_kind


def with_context(plan, context):
    return replace(plan, layout=replace(plan.layout, context=context))


def reads(stream):
    """How many tokens each prefill had before it."""
    return [event.total for event in of_kind(stream, events.Prefill) if not event.done]


def assert_each_token_was_read_once(session, stream):
    steps = of_kind(stream, events.Step)
    assert sum(step.prompt_tokens_evaluated + step.generated_tokens for step in steps) == pytest.approx(
        len(context_ids(session)), abs=len(steps)
    )


def test_the_system_prompt_is_read_before_the_first_message_and_still_counted(open_session):
    with open_session() as session:
        session.read_ahead(Event())
        stream = session.do("Go.", DONE)
        assert max(reads(stream)) < 20
        assert_each_token_was_read_once(session, stream)


def test_reading_ahead_gives_way_at_once(open_session):
    with open_session() as session:
        (stop := Event()).set()
        session.read_ahead(stop)
        stream = session.do("Go.", DONE)
        assert max(reads(stream)) > 200
        assert_each_token_was_read_once(session, stream)


def test_the_system_prompt_is_read_while_the_first_tests_run(open_session, home):
    """The tests end only once the prompt's state is on disk."""
    waiting = f"for n in $(seq 300); do ls {home}/prompts/*.state && exit; sleep 0.1; done; exit 1"
    with open_session(test=waiting) as session:
        (before,) = of_kind(session.do("Go.", DONE), events.TestsBefore)
    assert before.outcome == "passed"


def test_a_conversation_moves_to_a_larger_plan_in_place_of_a_compaction(open_session, repository, monkeypatch):
    monkeypatch.setattr(growth, "steps", lambda plan: [with_context(plan, 2048), plan])
    (repository / "big.py").write_text(SOURCE)
    with open_session() as session:
        assert (session.plan.layout.context, session.backend.context) == (2048, 16_384)
        stream = session.do("Go.", calling("Read", file_path="big.py"), DONE)
        assert_each_token_was_read_once(session, stream)
        assert (session.plan.layout.context, of_kind(stream, events.Compacted)) == (16_384, [])
    assert (stream[0].plan["context"], [step["context"] for step in stream[0].plan["steps"]]) == (
        16_384,
        [2048, 16_384],
    )
    assert "To stay on the fastest, give --ctx 2048." in session.warnings[-1]


def test_a_conversation_is_compacted_if_the_larger_plan_cannot_load(open_session, repository, monkeypatch):
    monkeypatch.setattr(growth, "steps", lambda plan: [with_context(plan, 2048), plan])
    (repository / "big.py").write_text(SOURCE)
    with open_session() as session:
        monkeypatch.setattr(growing, "_confirmed", mock.Mock(side_effect=EngineMemoryError("Full.", of_ram=True)))
        stream = session.do("Go.", calling("Read", file_path="big.py"), DONE)
    assert (stream[-1].reason, len(of_kind(stream, events.Compacted))) == ("finished", 1)
    assert "the context ends at 2,048 tokens" in session.warnings[-1]


@pytest.mark.parametrize(
    ("chosen", "sequences"), [({}, 1), ({"strategy": "guided"}, 4), ({"strategy": "guided", "tries": 1}, 1)]
)
def test_room_for_parallel_tries_is_taken_only_for_guided_ones(open_session, chosen, sequences):
    with open_session(**chosen) as session:
        assert session.plan.sequences == sequences


def test_a_load_that_runs_out_of_memory_first_gives_up_its_parallel_tries(open_session, monkeypatch):
    start = Engine._start

    def tight(engine, on_progress, plan):
        if plan.sequences > 1:
            raise EngineMemoryError("Full.", of_ram=True)
        return start(engine, on_progress, plan)

    monkeypatch.setattr(Engine, "_start", tight)
    with open_session(strategy="guided") as session:
        assert (session.plan.sequences, session.plan.layout.context) == (1, 16_384)
        assert not any("Memory ran out" in warning for warning in session.warnings)


def test_what_was_decoded_past_the_wanted_code_block_is_not_part_of_the_answer(open_session):
    pieces = ["```", "\nright\n", "```\n", "Or:\n", "```", "\nwro"]
    request = Request(
        [SystemMessage("s"), UserMessage("u")],
        settings=GenerationSettings(thinking=False),
        stop_when=lambda answer: answer.endswith("\n```"),
        ends_with_code=True,
    )
    with open_session() as session:
        session.backend.generate = lambda *_: iter([*pieces, Generation((1, 2), "length", 0, 0, 0, 0)])
        shown = "".join(delta.text for delta in session.backend.complete(request, Event()))
    assert shown.strip() == "```\nright\n```"


def test_a_retry_on_a_hybrid_reads_only_the_last_token_of_its_prompt(open_session, script):
    request = Request([SystemMessage("s"), UserMessage("u " * 50)], later_seeds=(2,), cache_key="guided")
    script.set(["One.", "Two."])
    with open_session() as session:
        made, generate = [], session.backend.generate
        session.backend.generate = lambda *given: (made.append(update) or update for update in generate(*given))
        for _ in range(2):
            list(session.backend.complete(request, Event()))
    assert made[-1].prompt_tokens_evaluated == 1


def test_mtp_needs_speculation_and_stays_behind_when_the_model_changes(open_session, make_speaker, fixing_parrot):
    model = make_speaker(mtp=True)
    with pytest.raises(RefusedError, match="needs --speculate"), open_session(model, mtp=True, speculate=False):
        pass
    with open_session(model, mtp=True) as session:
        assert (session.do("Go.", DONE)[-1].reason, bool(session.plan.shape.mtp_block)) == ("finished", True)
        session.reload(fixing_parrot, Overrides(8192))
        assert (session.plan.shape.mtp_block, "no longer used" in session.warnings[-1]) == (None, True)
