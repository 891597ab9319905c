"""What a session does with the time before its first reply, and with a context that it outgrows."""

from dataclasses import replace
from threading import Event

import pytest

from edgekit.agent import events
from edgekit.profiles import growth
from tests.agent.support import DONE, SOURCE, calling, context_ids, of_kind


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
    def two_steps(plan):
        return [replace(plan, layout=replace(plan.layout, context=2048)), plan]

    monkeypatch.setattr(growth, "steps", two_steps)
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
