"""The tests run before the first change, so that a failure can be put down to its cause."""

import threading
import time

import pytest

from edgekit.agent import describe, events
from edgekit.ops import changes
from edgekit.session import first_run
from tests.agent.support import DONE, NOTE, calling, of_kind
from tests.guided.support import RIGHT, UNITTEST, unit_test
from tests.sandbox.support import CONFINED
from tests.standins.backend import ScriptedLoader
from tests.support import FIXED_LINE
from tests.workspace.trees import write

FIX = calling("Bash", command=f"sed -i.bak 's|.*return ordered.middle.|{FIXED_LINE}|' stats.py; rm stats.py.bak")
BREAK = calling("Bash", command="echo 'def mean(values): return 0' >> stats.py")
NEEDS_METADATA = unit_test("import importlib.metadata as m", "self.assertEqual(m.version('shapes'), '1')").encode()
EGG_INFO = {"shapes.egg-info/PKG-INFO": b"Name: shapes\nVersion: 1\n", ".gitignore": b"*.egg-info\n.env\n*.log\n"}
natively_confined = pytest.mark.parametrize("kind", CONFINED[:2])


def report(stream):
    return describe.test_report(of_kind(stream, events.Changes)[0].tests)


def test_they_run_while_the_model_loads(scripted_session, tmp_path, monkeypatch):
    marker, load = tmp_path / "ran", ScriptedLoader.load

    def load_once_they_have_run(*arguments):
        deadline = time.monotonic() + 60
        while not marker.exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return load(*arguments)

    monkeypatch.setattr(ScriptedLoader, "load", load_once_they_have_run)
    with scripted_session(test=f"echo >> {marker}") as session:
        assert of_kind(session.do("Note it.", NOTE, DONE), events.TestsBefore)[0].outcome == "passed"
        assert of_kind(session.do("Again.", DONE), events.TestsBefore) == []


def test_a_failure_from_before_is_told_from_one_that_the_patch_made(scripted_session):
    with scripted_session(test=UNITTEST) as session:
        stream = session.do("Note it.", NOTE, DONE, DONE, DONE)
        assert "fail: test_median_of_an_even" in describe.tests_before_lines(of_kind(stream, events.TestsBefore)[0])
        assert "Failed before this patch too: test_median_of_an_even" in session.backend.last_prompt
        assert "Broken" not in report(stream)
        assert "Broken by this patch: test_mean" in report(session.do("Break it.", BREAK, DONE, DONE, DONE))


def test_after_an_apply_the_new_files_are_the_measure(scripted_session):
    with scripted_session(test=UNITTEST) as session:
        session.do("Fix it.", FIX, DONE)
        changes.apply(session)
        stream = session.do("Break it.", BREAK, DONE, DONE, DONE)
    assert "Broken by this patch: test_mean" in report(stream)


@natively_confined
@pytest.mark.parametrize("strategy", ["tools", "guided"])
def test_an_ignored_file_that_tests_need_is_found_and_the_model_not_blamed(
    scripted_session, repository, kind, strategy
):
    write(repository, EGG_INFO | {"test_version.py": NEEDS_METADATA, ".env": b"SECRET", "a.log": b"", "z.log": b""})
    turns = [FIX, DONE] if strategy == "tools" else [RIGHT]
    with scripted_session(test=UNITTEST, sandbox=kind, strategy=strategy) as session:
        stream = session.do("Fix the median.", *turns)
        assert not (session.copy.root / ".env").exists()
    assert of_kind(stream, events.TestsBefore)[0].advice.endswith("Add --carry /shapes.egg-info/")
    assert "Failing only in the sandbox: test_0" in report(stream)
    with scripted_session(test=UNITTEST, sandbox=kind, strategy=strategy, carry=("/shapes.egg-info/",)) as session:
        assert report(session.do("Fix the median.", *turns)).startswith("Tests passed")


@natively_confined
@pytest.mark.parametrize(
    ("check", "advice"),
    [
        ("os.environ['SHOP_KEY']", "They read the variable SHOP_KEY"),
        ("subprocess.run(['bash', '-c', 'shop-tool'], check=True)", "Add --read-only"),
        ("self.fail()", ""),
    ],
)
def test_other_things_that_only_the_sandbox_lacks(
    scripted_session, repository, tmp_path, monkeypatch, kind, check, advice
):
    (write(tmp_path / "bin", {"shop-tool": b"#!/bin/sh\n"}) / "shop-tool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("SHOP_KEY", "SECRET")
    write(repository, EGG_INFO | {"test_stats.py": unit_test("import os, subprocess", check).encode()})
    with scripted_session(test=UNITTEST, sandbox=kind) as session:
        (before,) = of_kind(session.environment.finish_first_run(threading.Event()), events.TestsBefore)
    assert (advice in before.advice, bool(before.advice), "SECRET" in before.advice) == (True, bool(advice), False)


def test_what_the_tests_write_stays_out_of_the_patch(scripted_session, repository):
    write(repository, {".gitignore": b"out/\n"})
    test = "echo x > report.txt; mkdir -p out; touch out/$RANDOM; test -f note.txt || echo x >> README.md"
    with scripted_session(test=test) as session:
        (summary,) = of_kind(session.do("Note it.", NOTE, DONE), events.Changes)
        assert (session.copy.undo(), session.copy.undoable) == ("turn", None)
    assert ([one.path for one in summary.files], summary.built, summary.left_out) == (["note.txt"], ("report.txt",), ())


def test_guided_work_does_not_repeat_the_run(scripted_session, tmp_path):
    with scripted_session(test=f"echo >> {tmp_path}/runs; {UNITTEST}", strategy="guided") as session:
        assert session.do("Fix the median.", RIGHT)[-1].reason == "finished"
    assert (tmp_path / "runs").read_text() == "\n" * 2


def test_slow_tests_delay_neither_a_question_nor_quitting_and_a_task_only_so_long(scripted_session, monkeypatch):
    with scripted_session(test="sleep 1000") as session:
        session.backend.turns = [DONE]
        assert list(session.ask("Why?", only_answer=True))[-1].reason == "finished"
    monkeypatch.setattr(first_run, "SECONDS", 0.1)
    with scripted_session(test="test -f note.txt || sleep 1000") as session:
        assert of_kind(session.do("Note it.", NOTE, DONE), events.TestsBefore)[0].outcome == "not_run"


@pytest.mark.parametrize("options", [{"approve": lambda _: False}, {"is_evaluation": True}], ids=["asks", "eval"])
def test_they_do_not_run_unasked_with_no_sandbox_or_in_an_evaluation(scripted_session, tmp_path, options):
    with scripted_session(test=f"touch {tmp_path}/ran", **options) as session:
        assert list(session.environment.finish_first_run(threading.Event())) == []
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("off", [None, "setting", "eval"])
def test_git_history_is_there_unless_turned_off_or_in_an_evaluation(scripted_session, monkeypatch, off):
    monkeypatch.setenv("EDGEKIT_SANDBOX_GIT_HISTORY", "false" if off == "setting" else "")
    with scripted_session(is_evaluation=off == "eval") as session:
        session.do("Look.", calling("Bash", command="git log --format=%s"), DONE)
        assert f"STDOUT:\n{'Baseline' if off else 'Start'}\n" in session.backend.last_prompt


def test_an_edit_to_a_generated_file_is_named_as_left_out(scripted_session, repository):
    write(repository, {".gitignore": b"*.h\n"})
    with scripted_session(test="test -f table.h || touch table.h; touch other.h") as session:
        stream = session.do("Fix it.", calling("Bash", command="echo 42 > table.h"), NOTE, DONE)
    assert of_kind(stream, events.Changes)[0].left_out == ("table.h",)


def test_the_first_run_leaves_no_file_that_a_later_one_could_trip_on(scripted_session):
    with scripted_session(test="set -o noclobber; echo > made") as session:
        assert report(session.do("Note it.", NOTE, DONE)).startswith("Tests passed")


GO_FAILURE, C_FAILURE = "--- FAIL: TestOld (0s)\n    a_test.go:3: no\n", "t.c:3: expected 1, got 2\n"


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [
        (GO_FAILURE, f"b/b.go:3:9: undefined: x\n{GO_FAILURE}FAIL\tx/b [build failed]", "patch"),
        (C_FAILURE, "a.c:3:5: error: expected declaration", "patch"),
        (
            "___ test_a ___\nE   no\n1 failed in 1s",
            "___ ERROR collecting t.py ___\nE   no\n1 error during collection",
            "patch",
        ),
        (C_FAILURE, C_FAILURE.replace(":3:", ":9:"), "before"),
        (C_FAILURE, "t.c:7: expected 5, got 6", None),
        ("a.go:3:9: undefined: x\nFAIL\tx [build failed]", GO_FAILURE, None),
        (GO_FAILURE, "go: module lookup disabled by GOPROXY=off\nFAIL\tx [setup failed]", "patch"),
    ],
)
def test_no_cause_is_given_that_the_two_runs_do_not_show(scripted_session, repository, first, later, cause):
    write(repository, {"first": first.encode(), "later": later.encode()})
    with scripted_session(test="cat first; false", max_steps=1) as session:
        (changes,) = of_kind(session.do("Edit.", calling("Bash", command="cp later first")), events.Changes)
    assert (changes.tests.outcome, changes.tests.cause) == ("failed", cause)


def test_a_remark_made_while_the_tests_run_joins_the_task(scripted_session):
    with scripted_session(test="test -f second") as session:
        session.backend.turns, said = (
            [NOTE, DONE, calling("Bash", command="touch second"), DONE],
            [None, None, "Short."],
        )
        list(session.ask("Note it.", inbox=lambda _fits: said.pop(0) if said else None))
        assert session.history.current_task() == "Note it.\n\nShort."


def test_guided_work_is_not_shown_code_that_the_tests_wrote(scripted_session, repository):
    write(repository, {".gitignore": b"report/\n"})
    test = f"mkdir -p report; sed s/median/median_of_an_even_count/ stats.py > report/stats.py; {UNITTEST}"
    with scripted_session(test=test, strategy="guided") as session:
        stream = session.do("Fix median_of_an_even_count in report/stats.py.", RIGHT)
    assert [piece.path for piece in of_kind(stream, events.Piece)] == ["stats.py"]
