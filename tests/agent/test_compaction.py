from hypothesis import given
from hypothesis import strategies as st

from edgekit.agent import events, records
from edgekit.agent.compaction import compact
from edgekit.agent.tools.registry import SYSTEM_PROMPT
from edgekit.agent.turn import Turn
from tests.agent.support import DONE, SOURCE, calling, calls_and_results, count_tokens, of_kind, work

TASK = "Rename every helper, and keep the public names."


def test_a_150_step_run_completes_in_16k_with_rare_large_compactions(scripted_session, repository):
    (repository / "big.py").write_text(SOURCE)
    plan = calling("Checklist", steps="- [x] look\n- [ ] rename the helpers")
    with scripted_session(checklist=True) as session:
        stream = session.do(TASK, plan, *work(148), DONE)
        text, last = session.backend.last_prompt, session.backend.requests[-1]
    done, compactions = stream[-1], of_kind(stream, events.Compacted)
    assert (done.reason, done.steps) == ("finished", 150)
    assert 2 <= len(compactions) <= 7
    assert all(one.tokens_before > 11_000 and one.tokens_after < 5200 for one in compactions)
    assert not any(result.is_error for result in of_kind(stream, events.ToolResult))
    assert (text.count(SYSTEM_PROMPT), text.count(TASK)) == (1, 1)
    assert "- [ ] rename the helpers" in text
    assert "big.py  +" in text
    made, answered = calls_and_results(last)
    assert made == answered != []


def test_a_follow_up_that_overflows_keeps_what_it_follows(scripted_session, repository):
    (repository / "big.py").write_text(SOURCE)
    with scripted_session(context=4096) as session:
        session.do(TASK, *work(4), DONE)
        stream = session.do("Go on. " + "Really. " * 500, *work(12), DONE)
        text = session.backend.last_prompt
    assert (stream[-1].reason, text.count(TASK), text.count("Really.")) == ("finished", 1, 500)
    assert of_kind(stream, events.Compacted)


def test_a_long_task_in_a_small_window_still_makes_progress(scripted_session, repository):
    (repository / "big.py").write_text(SOURCE)
    with scripted_session(context=4096, grep=False) as session:
        stream = session.do("word " * 2300, *work(9), DONE)
    assert stream[-1].reason == "finished"


def test_go_on_does_not_demote_the_task_that_it_interrupts():
    answer, task = records.Reply("", "Done.", (), (), in_reasoning=False), "Do this. " * 400
    steps = [Turn(None, [records.Task("First.")]), Turn(answer, [records.Task(task)])]
    steps += [step(n, 500, 1) for n in range(60)]
    steps[4].inputs.append(records.Task("Use tabs."))
    steps[-1].inputs.append(records.Task("go on"))
    head, *_, last = compact(steps, "", 1000, count_tokens)
    assert (head.tasks(), last) == ([task, "Use tabs."], steps[-1])
    assert "First." in head.inputs[0].text


def step(number, size, calls):
    made = tuple(events.ToolCall("Bash", {"command": f"c{number}"}) for _ in range(calls))
    reply = records.Reply("think " * size, f"call {number}", made, (), in_reasoning=False)
    return Turn(reply, [records.Result("out " * size, is_error=False) for _ in made])


@given(
    sizes=st.lists(st.tuples(st.integers(40, 600), st.integers(1, 3)), min_size=1, max_size=40),
    budget=st.integers(200, 8000),
)
def test_what_is_kept(sizes, budget):
    steps = [Turn(None, [records.Task(TASK)]), *(step(n, *size) for n, size in enumerate(sizes))]
    head, *kept = compacted = compact(steps, "a.py +1 -1", budget, count_tokens)

    assert compacted == compact(steps, "a.py +1 -1", budget, count_tokens)
    assert (head.tasks(), "a.py +1 -1" in head.inputs[-1].text, kept[-1]) == ([TASK], True, steps[-1])
    assert all(len(one.inputs) == len(one.reply.calls) for one in kept)
    assert [one.reply.text for one in kept] == [one.reply.text for one in steps[-len(kept) :]]
    whole = [one in steps for one in kept]
    assert whole == sorted(whole)  # output goes from the oldest step on
    texts = [
        text for one in kept for text in (one.reply.reasoning, one.reply.text, *(said.output for said in one.inputs))
    ]
    assert len(kept) == 1 or sum(map(count_tokens, texts)) <= budget
