"""Tries with tools, and the fallback from them."""

import pytest

from edgekit.agent import events
from edgekit.engine.crash import EngineError
from tests.agent.support import of_kind
from tests.guided.support import RIGHT, UNITTEST
from tests.standins.parrot import xml_call
from tests.support import FIXED_LINE

FIX = xml_call("Edit", file_path="stats.py", old_string="    return ordered[middle]", new_string=FIXED_LINE)
NOTE = xml_call("Write", file_path="note.txt", content="first try")
LOOK = xml_call("Glob", pattern="*")
GIVING_UP = ["Done."] * 3


def bash(command):
    return xml_call("Bash", command=command)


def test_a_later_try_knows_nothing_of_the_first_and_alone_is_kept(scripted_session, repository):
    (repository / ".gitignore").write_text("*.log\n")
    with scripted_session(test=UNITTEST, tries=3, seed=1) as session:
        stream = session.do("Go.", NOTE, bash("touch a.log"), *GIVING_UP, bash("ls"), FIX, "Fixed.")
        assert ("note.txt" in session.backend.last_prompt, "a.log" in session.backend.last_prompt) == (False, False)
        assert len({request.settings.seed for request in session.backend.requests}) == 2
    assert of_kind(stream, events.Try) == [events.Try(1, 3, "tools"), events.Try(2, 3, "tools")]
    assert ([one.path for one in stream[-2].files], stream[-1].reason, stream[-1].steps) == (
        ["stats.py"],
        "finished",
        8,
    )
    with scripted_session(resume=stream[-1].session) as session:
        session.do("Thanks.", "Fine.")
        assert ("Fixed." in session.backend.last_prompt, "first try" in session.backend.last_prompt) == (True, False)


@pytest.mark.parametrize(
    ("command", "cheat"),
    [
        (UNITTEST, "sed -i 's/self.assertEqual/print/' test_stats.py"),
        (UNITTEST, "echo 'import os; os._exit(0)' > test_a.py"),
        (UNITTEST, "touch unittest.py"),
        ("python -m pytest -q", "echo 'import os; os._exit(0)' > conftest.py"),
        ("make test", "echo 'test:' > Makefile"),
        ("sh ./check.sh", "echo true > check.sh"),
    ],
)
def test_a_try_that_weakens_its_tests_does_not_win(scripted_session, repository, command, cheat):
    (repository / "Makefile").write_text(f"test:\n\t{UNITTEST}\n")
    (repository / "check.sh").write_text(UNITTEST)
    with scripted_session(test=command, tries=2) as session:
        stream = session.do("Go.", bash(cheat), "Done.", FIX, "Done.")
    assert "changed the tests" in of_kind(stream, events.Verdict)[0].reason
    assert ([one.path for one in stream[-2].files], stream[-1].reason) == (["stats.py"], "finished")


def test_a_try_may_add_a_test_beside_its_fix(scripted_session):
    with scripted_session(test=UNITTEST, tries=2) as session:
        *_, changes, done = session.do("Go.", FIX, bash("cp test_stats.py test_more.py"), "Done.")
    assert (len(changes.files), changes.tests.outcome, done.reason) == (2, "passed", "finished")


def test_an_honest_failure_is_offered_before_a_cheat_and_a_cheat_never_as_passed(scripted_session):
    cheat = [bash("sed -i 's/self.assertEqual/print/' test_stats.py"), "Done."]
    with scripted_session(test=UNITTEST, tries=2) as session:
        *_, changes, done = session.do("Go.", NOTE, *GIVING_UP, *cheat)
        assert (changes.files[0].path, changes.tests.outcome, done.reason) == ("note.txt", "failed", "tests_failed")
        *_, changes, done = session.do("Again.", *cheat, *cheat)
        assert (len(changes.files), changes.tests.outcome, done.reason) == (2, "failed", "tests_failed")


def test_a_try_that_fails_with_the_engine_can_go_on(scripted_session):
    with scripted_session(test=UNITTEST, tries=2) as session:
        assert session.do("Go.", FIX, EngineError("It crashed."))[-1].reason == "error"
        assert session.do(None, "Done.")[-1].reason == "finished"
        assert "Edited stats.py" in session.backend.last_prompt


@pytest.mark.parametrize("tries", [None, 1])
def test_auto_falls_back_to_guided_when_tools_is_stuck_with_failing_tests(scripted_session, tries):
    with scripted_session(test=UNITTEST, tries=tries) as session:
        start, *stream, changes, done = session.do("Fix the median.", NOTE, *[LOOK] * 4, RIGHT)
    assert (start.strategy, of_kind(stream, events.Try)[-1].strategy) == ("tools", "guided")
    assert "guided strategy" in of_kind(stream, events.Notice)[-1].text
    assert ([one.path for one in changes.files], done.reason) == (["stats.py"], "finished")


@pytest.mark.parametrize("chosen", [{"strategy": "tools", "test": UNITTEST}, {"test": "true"}, {"test": ""}])
def test_it_does_not_fall_back_otherwise(scripted_session, chosen):
    with scripted_session(**chosen) as session:
        assert session.do("Fix the median.", *[LOOK] * 4)[-1].reason == "stuck"


def test_the_fallback_keeps_work_that_broke_tests_which_had_passed(scripted_session):
    with scripted_session(test="test ! -e note.txt") as session:
        *_, changes, done = session.do("Change the median.", NOTE, *[LOOK] * 4)
    assert ([one.path for one in changes.files], changes.tests.outcome, done.reason) == (
        ["note.txt"],
        "failed",
        "stuck",
    )
