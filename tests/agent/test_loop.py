"""Calls, faults, repeats, the checklist and the tests."""

from threading import Event

import pytest

from edgekit.agent import events
from edgekit.engine.crash import EngineError
from tests.agent.support import DONE, calling, calls_and_results, count_tokens, of_kind, outputs
from tests.standins.parrot import turn, xml_call
from tests.support import FIXED_LINE

UNITTEST = "python -m unittest"
FIX = calling("Edit", file_path="stats.py", old_string="    return ordered[middle]", new_string=FIXED_LINE)
NOTE = calling("Write", file_path="note.txt", content="a")
UNFINISHED = {
    "stuck": [calling("Glob", pattern="*")] * 4,
    "max_steps": [calling("Glob", pattern=f"*{n}") for n in range(4)],
    "error": [EngineError("The engine crashed.")],
}


def test_two_edits_of_one_file_in_one_turn_apply_in_order(scripted_session):
    edits = [xml_call("Edit", file_path="note.txt", old_string=old, new_string=new) for old, new in ("ab", "bc")]
    with scripted_session() as session:
        session.do("Go.", NOTE, turn("Both.", "\n".join(edits)), DONE)
        assert (session.copy.root / "note.txt").read_text() == "c"


def test_reasoning_alone_gets_a_bounded_nudge(scripted_session):
    with scripted_session() as session:
        stream = session.do("Go.", "<think>Hm.", "<think>Hm, hm.", "<think>Hm, hm, hm.")
    assert (stream[-1].reason, len(of_kind(stream, events.Notice))) == ("stuck", 3)


@pytest.mark.parametrize("between", [[], [calling("Glob", pattern="*.md")]], ids=["running", "in a cycle"])
def test_the_same_call_with_the_same_result_is_warned_of_and_then_stopped(scripted_session, between):
    timed = calling("Bash", command="echo done in 0.$RANDOM s")
    with scripted_session() as session:
        stream = session.do("Go.", *[timed, *between] * 3, timed)
        assert "same call three times" in session.backend.last_prompt
    assert stream[-1].reason == "stuck"


@pytest.mark.parametrize(
    ("repeated", "ending"),
    [
        (calling("Bash", command="false"), "stuck"),
        (calling("Read", file_path="absent.py"), "stuck"),
        (calling("Read", file_path="stats.py"), "max_steps"),  # its output was dropped, so it is needed again
    ],
    ids=["a failed command", "an error", "a success"],
)
def test_only_a_failing_call_keeps_its_count_across_a_compaction(scripted_session, repeated, ending):
    with scripted_session(max_steps=4) as session:
        session.backend.turns, stream = [repeated] * 4, []
        for event in session.ask("Go."):
            stream.append(event)
            if isinstance(event, events.ToolResult) and len(outputs(stream)) == 2:
                session.history.wants_compaction = True
    assert (len(of_kind(stream, events.Compacted)), stream[-1].reason) == (1, ending)


def test_each_result_carries_the_id_of_its_call(scripted_session):
    twice = turn("Twice.", xml_call("Glob", pattern="*") * 2)
    with scripted_session() as session:
        stream = session.do("Go.", twice, twice, calling("Read", file_path="absent.py"), DONE)
    ids = [call.id for call in of_kind(stream, events.ToolCall)]
    assert (len(set(ids)), all(ids)) == (5, True)
    assert [result.id for result in of_kind(stream, events.ToolResult)] == ids
    with scripted_session(resume=stream[-1].session) as session:
        session.do("More.", DONE)
        assert calls_and_results(session.backend.requests[-1]) == (ids, ids)


def test_a_malformed_call_is_followed_by_a_demand_for_a_call(scripted_session):
    with scripted_session() as session:
        session.do("Go.", calling("Glob", patern="*"), NOTE, DONE)
        assert [request.tool_choice for request in session.backend.requests] == ["auto", "required", "auto"]


def test_repeats_within_one_turn_count_once(scripted_session):
    with scripted_session() as session:
        assert session.do("Go.", turn("Hm.", xml_call("Glob", pattern="*") * 5), DONE)[-1].reason == "finished"


def test_test_edit_test_is_no_loop(scripted_session):
    rounds = [[calling("Bash", command="false"), calling("Write", file_path="a", content=n)] for n in range(5)]
    with scripted_session() as session:
        stream = session.do("Go.", *(one for pair in rounds for one in pair), DONE)
    assert (stream[-1].reason, of_kind(stream, events.Notice)) == ("finished", [])


@pytest.mark.parametrize("context", [4096, 16_384])
def test_output_caps_scale_with_the_window_for_a_call_and_for_a_turn(scripted_session, context):
    flood = [xml_call("Bash", command=f"seq {n} 200000") for n in range(6)]
    with scripted_session(context=context) as session:
        one, *six = outputs(session.do("Go.", turn("One.", flood[0]), turn("Six.", "\n".join(flood)), DONE))
        assert context / 9 < session.backend.count(one) <= context / 7
        assert sum(map(session.backend.count, six)) <= max(context / 4, 6 * count_tokens("1" * 250))
    assert all("200000" in output and "omitted" in output for output in (one, *six))


def test_failures_go_back_until_the_tests_pass(scripted_session):
    with scripted_session(test=UNITTEST) as session:
        *stream, changes, done = session.do("Go.", DONE, FIX, DONE)
        assert "AssertionError" in session.backend.last_prompt
    assert [result.outcome for result in of_kind(stream, events.TestResult)] == ["failed", "passed"]
    assert (changes.tests, done.reason) == (events.TestSummary(UNITTEST, "passed", "", ()), "finished")


def test_failures_go_back_three_times_at_most_and_unchanged_files_are_not_tested_again(scripted_session):
    with scripted_session(test=UNITTEST) as session:
        *stream, changes, done = session.do("Go.", DONE, DONE, NOTE, DONE, DONE)
    assert len(of_kind(stream, events.TestRun)) == 2
    assert (changes.tests.outcome, done.reason) == ("failed", "tests_failed")


def test_a_question_does_not_run_the_tests_again(scripted_session):
    with scripted_session(test=UNITTEST) as session:
        session.do("Go.", FIX, DONE)
        stream = session.do("Why?", DONE)
    assert (of_kind(stream, events.TestRun), stream[-2].tests.outcome) == ([], "passed")


def test_a_model_that_only_insists_is_reminded_once(scripted_session):
    with scripted_session(test=UNITTEST) as session:
        assert session.do("Go.", DONE, DONE, DONE)[-1].reason == "tests_failed"


def test_a_fix_outside_the_patch_is_tested(scripted_session, repository):
    (repository / ".gitignore").write_text("built")
    with scripted_session(test="test -e built") as session:
        assert session.do("Go.", DONE, calling("Bash", command="touch built"), DONE)[-2].tests.outcome == "passed"


def test_a_projects_first_test_is_detected(scripted_session, repository):
    (repository / "test_stats.py").unlink()
    with scripted_session(test=None) as session:
        first = calling("Write", file_path="test_a.py", content="def test_a():\n    assert 1\n")
        assert session.do("Go.", first, DONE)[-2].tests.outcome == "passed"


def test_a_file_that_the_user_has_edited_must_be_read_again(scripted_session, repository):
    with scripted_session() as session:
        session.do("Look.", calling("Read", file_path="stats.py"), DONE)
        (repository / "stats.py").write_text("mine = 1")
        assert (
            "have not read it"
            in outputs(session.do("Go.", calling("Write", file_path="stats.py", content=""), DONE))[0]
        )


def test_a_pass_by_changing_the_tests_is_flagged(scripted_session):
    with scripted_session(test=UNITTEST) as session:
        cheat = calling("Bash", command="sed -i 's/self.assertEqual/print/' test_stats.py")
        tests = session.do("Go.", cheat, DONE)[-2].tests
    assert (tests.outcome, tests.changed) == ("passed", ("test_stats.py",))


def test_an_outcome_does_not_outlast_its_patch(scripted_session):
    with scripted_session(test=UNITTEST) as session:
        assert session.do("Go.", FIX, DONE)[-2].tests.outcome == "passed"
        session.backend.turns = [NOTE]
        for event in session.ask("More.", stop := Event()):
            if isinstance(event, events.ToolResult):
                stop.set()  # any other ending would run the tests again
        tests = session.environment.changes().tests
    assert (tests.outcome, tests.detail) == ("not_run", "the model did not finish")


@pytest.mark.parametrize(("change", "outcome"), [(FIX, "passed"), (NOTE, "failed")], ids=["fixed", "not fixed"])
@pytest.mark.parametrize("reason", UNFINISHED)
def test_an_unfinished_run_with_changes_runs_the_tests(scripted_session, reason, change, outcome):
    with scripted_session(test=UNITTEST, max_steps=5, strategy="tools") as session:
        *stream, changes, done = session.do("Go.", change, *UNFINISHED[reason])
    assert [result.outcome for result in of_kind(stream, events.TestResult)] == [outcome]
    assert (changes.tests.outcome, done.reason) == (outcome, reason)


@pytest.mark.parametrize("reason", UNFINISHED)
def test_an_unfinished_run_without_changes_runs_none(scripted_session, reason):
    with scripted_session(test=UNITTEST, max_steps=4, strategy="tools") as session:
        stream = session.do("Go.", *UNFINISHED[reason])
    assert (of_kind(stream, events.TestRun), stream[-1].reason) == ([], reason)


@pytest.mark.parametrize(
    ("chosen", "detail"),
    [
        ({"test": "no-such-program"}, "could not start"),
        ({"test": "python -m pytest -k nothing"}, "no tests were found"),
        ({"test": "touch ran", "approve": lambda command: False}, "did not allow"),
        ({"test": ""}, "--no-test"),
    ],
)
def test_tests_that_did_not_run_are_neither_passed_nor_failed(scripted_session, chosen, detail):
    with scripted_session(**chosen) as session:
        *_, changes, done = session.do("Go.", NOTE, DONE)
    assert (changes.tests.outcome, len(changes.files)) == ("not_run", 1)
    assert done.reason == ("tests_failed" if chosen["test"] else "finished")
    assert detail in changes.tests.detail


def test_pytest_is_detected_shown_and_run_only_after_a_change(scripted_session):
    with scripted_session(test=None) as session:
        question = session.do("What is this?", DONE)
        start, *_, changes, _ = session.do("Fix it.", FIX, DONE)
    assert (start.test_command, of_kind(question, events.TestRun)) == ("python -m pytest -q", [])
    assert (changes.tests.outcome, [file.path for file in changes.files]) == ("passed", ["stats.py"])


def test_pytest_is_not_assumed_where_the_projects_environment_lacks_it(scripted_session, repository):
    (repository / ".venv").mkdir()
    (repository / ".venv/pyvenv.cfg").touch()
    with scripted_session(test=None) as session:
        assert session.do("Go.", FIX, DONE)[-2].tests == events.TestSummary(UNITTEST, "passed", "", ())
    (repository / "test_stats.py").write_text("def test_a():\n    assert 1\n")
    with scripted_session(test=None) as session:
        assert "pytest is not in the project's environment" in session.do("Go.", NOTE, DONE)[-2].tests.detail


def test_the_planning_step_demands_the_checklist(scripted_session):
    with scripted_session(checklist=True) as session:
        session.do("Go.", calling("Checklist", steps="- [ ] look"), DONE)
        assert [request.tool_choice for request in session.backend.requests] == ["Checklist", "auto"]


@pytest.mark.parametrize(
    ("name", "grep", "has_it"), [("own", None, True), ("FrogNano-4B", None, False), ("FrogNano-4B", True, True)]
)
def test_grep_is_a_tool_unless_the_model_was_trained_on_leafs_five(
    scripted_session, header_only, tmp_path, name, grep, has_it
):
    (model := tmp_path / f"{name}.gguf").symlink_to(header_only)
    with scripted_session(model=model, grep=grep) as session:
        stream = session.do("Find it.", calling("Grep", **{"pattern": "DEF MEDIAN", "-i": True}), DONE)
    assert any("stats.py" in output for output in outputs(stream)) == has_it


def test_a_question_that_was_stopped_is_resumed_as_a_question(scripted_session):
    with scripted_session() as session:
        session.backend.turns = [DONE, DONE]
        (stop := Event()).set()
        assert list(session.ask("Why?", stop, only_answer=True))[-1].reason == "cancelled"
        assert next(session.ask(None)).strategy == "answer"
