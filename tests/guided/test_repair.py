"""The guided strategy from task to patch, with scripted answers."""

from dataclasses import replace
from threading import Event

import pytest

from edgekit.agent import events
from edgekit.engine.crash import EngineError
from edgekit.ops.changes import step
from edgekit.session import guided_repair
from tests.agent.support import of_kind
from tests.guided.support import RIGHT, UNITTEST, WRONG, answer, median, unit_test, write
from tests.support import sample_passes

TASK = "Fix the median."


@pytest.fixture
def guided(scripted_session):
    return lambda **chosen: scripted_session(**{"supports_tools": False, "test": UNITTEST} | chosen)


def verdicts(stream):
    return [(verdict.kept, verdict.reason) for verdict in of_kind(stream, events.Verdict)]


def test_a_model_without_tools_is_shown_one_function_and_its_fix_is_the_patch(guided, repository):
    with guided() as session:
        start, *stream, changes, done = session.do(TASK, f"{RIGHT}\nAnd many more words.")
        [request] = session.backend.requests
        shown = session.backend.last_prompt
        session.copy.apply()
    assert (start.strategy, request.tools, of_kind(stream, events.Piece)) == (
        "guided",
        {},
        [events.Piece("stats.py", "median", 8, 11)],
    )
    assert ("median([4, 1, 3, 2])" in shown, "def mean" in shown) == (True, False)
    assert "more words" not in "".join(text.text for text in of_kind(stream, events.Text))
    assert (changes.tests.outcome, done.reason, sample_passes(repository)) == ("passed", "finished", True)


def test_each_try_starts_afresh_with_its_own_seed_and_the_patch_is_the_winners(guided):
    with guided(seed=5, temperature=0.3) as session:
        stream = session.do(TASK, WRONG, "I give up.", WRONG, RIGHT)
        requests, patch = session.backend.requests, session.copy.patch
    assert [reason for _, reason in verdicts(stream)] == [
        "the tests fail",
        "the answer has no code block",
        "the same change has failed before",
        "the tests pass",
    ]
    assert all(request.messages == requests[0].messages for request in requests)
    assert (len({one.settings.seed for one in requests}), requests[3].settings.temperature) == (4, 0.3)
    assert (b"* 1" in patch.content, patch.files[0].added, stream[-1].steps) == (False, 1, 4)


def test_the_backend_is_told_of_later_tries_and_may_decode_them_only_during_the_tests(guided):
    with guided(seed=5) as session:
        backend = session.backend
        backend.turns += [WRONG, WRONG, RIGHT]
        ahead = [(type(event), backend.decodes_ahead) for event in session.ask(TASK)]
    first, second, third = backend.requests
    assert first.later_seeds == (second.settings.seed, third.settings.seed, *third.later_seeds)
    assert first.chance_of_later < second.chance_of_later
    assert "```python\ndef median(" in first.prediction
    assert [is_on for kind, is_on in ahead if kind is events.TestRun] == [False, True, True]
    assert not any(is_on for kind, is_on in ahead if kind in (events.Piece, events.Verdict, events.Done))


def test_if_no_try_passes_the_best_is_offered_as_failed(guided, repository):
    write(repository, {".venv/pyvenv.cfg": ""})  # without pytest, so that unittest is what is detected
    with guided(tries=3, test=None) as session:
        *_, changes, done = session.do(TASK, median("None"), WRONG, median("[]"))
        assert b"* 1" in session.copy.patch.content
    assert (changes.tests.outcome, done.reason) == ("failed", "tests_failed")


@pytest.mark.parametrize(
    ("checks", "why"),
    [
        (["self.assertEqual(one(), 1)", "self.assertEqual(two(), 2)"], "fewer tests fail"),
        (["self.assertEqual(one(), 1)\n        self.assertEqual(two(), 2)"], "the tests get further"),
    ],
)
def test_bugs_in_two_files_are_worked_piece_by_piece(guided, tmp_path, checks, why):
    files = {"a.py": "def one():\n    return 0\n", "b.py": "def two():\n    return 0\n"}
    write(tmp_path / "p", files | {"test_it.py": unit_test("from a import one\nfrom b import two", *checks)})
    with guided(repository=tmp_path / "p", tries=1) as session:
        stream = session.do("Fix it.", answer("def one():\n    return 1"), answer("def two():\n    return 2"))
    assert verdicts(stream) == [(True, why), (True, "the tests pass")]
    assert [change.path for change in stream[-2].files] == ["a.py", "b.py"]


def test_a_helper_is_tried_before_the_caller_that_could_hide_its_bug(guided, tmp_path):
    code = "def half(x):\n    return x\n\n\ndef label(x):\n    return str(half(x))\n"
    write(tmp_path / "p", {"a.py": code, "test_it.py": unit_test("from a import label", "assert label(4) == '2'")})
    with guided(repository=tmp_path / "p") as session:
        stream = session.do("The label is wrong.", answer("def half(x):\n    return x // 2"))
    assert ([piece.name for piece in of_kind(stream, events.Piece)], stream[-1].reason) == (["half"], "finished")


def test_without_tests_a_change_is_proposed_and_reported_as_untested(guided):
    with guided(test="") as session:
        *stream, changes, done = session.do(TASK, WRONG)
    assert (of_kind(stream, events.TestRun), len(changes.files)) == ([], 1)
    assert (changes.tests.outcome, done.reason) == ("not_run", "finished")


def test_tests_that_passed_before_are_said_to_prove_nothing_and_must_still_pass(guided):
    with guided() as session:
        session.do(TASK, RIGHT)
        empty = "def mean(values):\n    return {} if values else 0"
        stream = session.do("`mean` fails on [].", answer(empty.format(1)), answer(empty.format("sum(values) / 3")))
        assert b"~middle" in session.copy.patch.content
    assert "pass already" in of_kind(stream, events.Notice)[0].text
    assert [kept for kept, _ in verdicts(stream)] == [False, True]


def test_a_new_file_is_written(guided, tmp_path):
    write(tmp_path / "p", {"test_it.py": unit_test("from pkg.shout import shout", "assert shout('a') == 'A'")})
    with guided(repository=tmp_path / "p") as session:
        *_, changes, done = session.do("Create pkg/shout.py.", answer("def shout(text):\n    return text.upper()"))
    assert ([(one.path, one.status) for one in changes.files], done.reason) == ([("pkg/shout.py", "added")], "finished")


def test_a_file_that_does_not_parse_is_mended(guided, repository):
    (repository / "stats.py").write_text("def mean(values:\n    return 3\n")
    whole = "def mean(values):\n    return 3\n\ndef median(values):\n    return 5 if len(values) == 3 else 2.5"
    with guided() as session:
        assert session.do("Fix it.", answer(whole))[-1].reason == "finished"


def test_what_the_tests_write_stays_out_of_the_patch(guided):
    with guided(test=f"date +%N > built; {UNITTEST}") as session:
        assert [change.path for change in session.do(TASK, WRONG, RIGHT)[-2].files] == ["stats.py"]


def test_a_change_that_loops_for_ever_is_dropped(guided, monkeypatch):
    monkeypatch.setattr(guided_repair, "_SHORTEST_TEST_LIMIT", 2)
    with guided() as session:
        stream = session.do(TASK, answer("def median(values):\n    while True:\n        pass"), RIGHT)
    assert ("stopped after" in of_kind(stream, events.TestResult)[1].detail, stream[-1].reason) == (True, "finished")


def test_with_nothing_to_go_on_the_user_is_told_what_would_help(guided):
    with guided(test="") as session:
        stream = session.do("Improve.")
    assert ("Name the file" in of_kind(stream, events.Notice)[0].text, stream[-1].reason) == (True, "stuck")


def test_a_file_that_is_not_utf8_is_left_alone_and_named(guided, repository):
    (repository / "stats.py").write_bytes(b"# caf\xe9\ndef median(values):\n    return 1\n")
    with guided(test="") as session:
        stream = session.do("Fix stats.py.")
    assert ("stats.py is not UTF-8" in of_kind(stream, events.Notice)[0].text, stream[-2].files) == (True, ())


def test_a_stop_leaves_no_untested_change_and_the_task_can_go_on(guided):
    with guided() as session:
        session.backend.turns, stop = [WRONG], Event()
        for event in session.ask(TASK, stop):
            if isinstance(event, events.Step):
                stop.set()
        assert (event.reason, session.copy.patch.files) == ("cancelled", ())
    with guided(resume=event.session) as session:
        assert session.do(None, RIGHT)[-1].reason == "finished"
        assert TASK in session.backend.last_prompt


def test_an_engine_failure_ends_the_task_with_no_dropped_change_left(guided):
    with guided() as session:
        *_, changes, done = session.do(TASK, WRONG, EngineError("It crashed."))
    assert (done.reason, changes.files) == ("error", ())


def test_a_resumed_conversation_knows_what_was_changed_and_keeps_its_strategy(scripted_session):
    with scripted_session(strategy="guided", test=UNITTEST, system="Be terse.") as session:
        name = session.do(TASK, RIGHT)[-1].session
        assert session.backend.requests[0].messages[0].content == "Be terse."
    with scripted_session(resume=name) as session:
        assert session.strategy == "guided"
        session.configure(replace(session.options, strategy="tools"))
        session.do("Thanks.", "Fine.")
        assert "I changed `median` in stats.py" in session.backend.last_prompt


def test_one_undo_takes_back_all_tries(guided):
    with guided() as session:
        session.do(TASK, WRONG, RIGHT)
        step(session, "undo")
        assert (session.copy.patch.files, session.copy.undoable) == ((), None)


def test_after_a_failure_the_task_can_be_tried_again_or_left_behind(guided):
    with guided(tries=1) as session:
        assert session.do(TASK, "No idea.")[-1].reason == "stuck"
        session.do("Try again.", "No idea.")
        assert TASK in session.backend.last_prompt
        session.do("Make the test pass.", RIGHT)
        assert TASK not in session.backend.last_prompt


def test_the_script_that_judges_is_never_the_piece(guided, tmp_path):
    write(tmp_path / "p", {"check.py": "def main():\n    assert 1 == 2\n\n\nmain()\n"})
    with guided(repository=tmp_path / "p", test="python check.py") as session:
        assert session.do("Fix the bug.")[-1].reason == "stuck"
