"""A compacted context as tokens."""

from edgekit.agent import events
from tests.agent.support import DONE, SOURCE, calling, context_ids, context_text, first_read, of_kind, work

TASK = "Rename every helper, and keep the public names."


def test_after_a_compaction_the_system_prompt_comes_from_its_saved_state(open_session, repository):
    (repository / "big.py").write_text(SOURCE)
    with open_session(context=4096, checklist=True) as session:
        stream = session.do(TASK, calling("Checklist", steps="- [ ] rename"), *work(18), DONE)
        text, tokens = context_text(session), context_ids(session)
    compactions = of_kind(stream, events.Compacted)
    assert len(compactions) >= 2
    assert all(first_read(stream[stream.index(one) :]) < one.tokens_after - 800 for one in compactions)
    assert (text.count("[<|im_start|>]system"), text.count(TASK)) == (1, 1)
    conversation = text.partition(TASK)[2]
    assert conversation.count("[<tool_call>]") == conversation.count("[<tool_response>]")

    with open_session(context=4096, resume=stream[-1].session) as session:
        assert context_ids(session) == tokens


def test_a_compaction_puts_no_empty_reply_after_the_task(open_session):
    with open_session(max_steps=1) as session:
        session.do(TASK, calling("Glob", pattern="*"))
        session.history.wants_compaction = True
        session.do(None, DONE)
        assert f"{TASK}\n\n[" in context_text(session)
