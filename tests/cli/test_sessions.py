"""`--resume`, `sessions` and `explore`, as a user runs them."""

import json
import signal
import subprocess
import sys

import pytest

from tests.inprocess import call
from tests.standins.parrot import turn, xml_call
from tests.support import FIX_SCRIPT, edgekit, git, json_lines, sample_passes

UNCONFINED = ("--sandbox", "none", "--ctx", 8192)


def listed():
    return json.loads(call("sessions", "--json").stdout)["sessions"]


@pytest.fixture
def unfinished(scripted_model, repository):
    done = call(
        "run",
        "Fix [it]\x1b.",
        "--repo",
        repository,
        "--model",
        scripted_model(FIX_SCRIPT),
        "--max-steps",
        3,
        "--json",
        *UNCONFINED,
    )
    return json_lines(done)[-1]["session"]


@pytest.mark.slow
def test_a_session_killed_in_a_command_resumes_with_its_files(parrot, repository):
    slow = turn("Wait.", xml_call("Bash", command="echo half > made.txt; touch $STARTED; sleep 5"))
    model = parrot([*FIX_SCRIPT[:3], slow, *FIX_SCRIPT[3:]])
    argv = [sys.executable, "-m", "edgekit", "run", "Fix.", "--model", model, "--test", "python -m unittest"]
    started = repository.parent / "started"
    with subprocess.Popen(["env", f"STARTED={started}", *argv, *map(str, UNCONFINED)], cwd=repository) as process:
        while not started.exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.1)
        assert listed()[0]["status"] == "open"
        process.send_signal(signal.SIGKILL)
    [session] = listed()
    assert (session["status"], session["steps"]) == ("interrupted", 4)

    *_, changes, last = json_lines(edgekit("run", "--resume", session["id"], "--apply", "--json", *UNCONFINED))

    assert (last["reason"], last["session"], last["steps"]) == ("finished", session["id"], 2)
    assert (changes["tests"]["command"], changes["tests"]["outcome"]) == ("python -m unittest", "passed")
    assert (sample_passes(repository), (repository / "made.txt").read_text()) == (True, "half\n")


def test_a_finished_session_can_be_applied_later_without_the_model_working(unfinished, repository):
    assert call("run", "--resume", "--repo", repository, *UNCONFINED).exit_code == 0
    done = call("run", "--resume", unfinished[-4:].upper(), "--apply", *UNCONFINED)
    assert ("Tests passed: python -m pytest" in done.stdout, "0 steps" in done.stdout) == (True, True)
    assert sample_passes(repository)


@pytest.mark.parametrize("command", ["false", "no-such-program"])
def test_a_finished_session_is_not_applied_unless_the_named_tests_pass(unfinished, repository, command):
    call("run", "--resume", "--repo", repository, "--no-test", *UNCONFINED)
    done = call("run", "--resume", "--repo", repository, "--test", command, "--apply", "--json", *UNCONFINED)
    assert (done.exit_code, json_lines(done)[-1]["reason"], sample_passes(repository)) == (1, "tests_failed", False)


def test_failing_tests_fail_the_run_and_stop_apply(scripted_model, repository):
    model = scripted_model(
        [turn("One.", xml_call("Write", file_path="a", content="b")), *(turn(n, f"Done {n}.") for n in "xyz")]
    )
    done = call(
        "run", "Go.", "--model", model, "--repo", repository, "--test", "echo no; false", "--apply", *UNCONFINED
    )
    assert (done.exit_code, git(repository, "status", "--porcelain")) == (1, b"")
    assert "Tests failed (exit status 1): echo no; false" in done.stdout


def test_sessions_lists_exports_and_deletes(unfinished, tmp_path, home):
    table = call("sessions").stdout
    assert all(shown in table for shown in (unfinished, "max steps", "unapplied", "my projé", r"Fix [it]\x1b."))

    text = call("sessions", "export", unfinished).stdout
    assert all(shown in text for shown in (r"Fix [it]\x1b.", "The median is wrong.", "+++ b/stats.py"))
    call("sessions", "export", unfinished, "-o", tmp_path / "a b.JSONL")
    assert (tmp_path / "a b.JSONL").read_bytes() == (home / "sessions" / unfinished / "session.jsonl").read_bytes()
    assert call("sessions", "export", unfinished, "-o", tmp_path / "a b.JSONL").exit_code == 2

    assert "--force" in call("sessions", "delete", unfinished).stderr
    assert call("sessions", "delete", unfinished, "nothing", "--force").exit_code == 2
    assert len(listed()) == 1
    assert call("sessions", "delete", unfinished, "--force").exit_code == 0
    assert listed() == []


def test_a_patch_saved_before_sessions_had_logs_is_listed_and_kept(home, scripted_model, repository, monkeypatch):
    (old := home / "sessions/20250101-000000-abcd").mkdir(parents=True)
    (old / "changes.patch").write_text("diff --git a/x b/x\n")
    monkeypatch.setenv("EDGEKIT_STATE_LIMIT", "0")
    call("run", "Go.", "--repo", repository, "--model", scripted_model(FIX_SCRIPT), "--max-steps", 1, *UNCONFINED)
    assert [(one["status"], one["patch"]) for one in listed()] == [("patch_only", str(old / "changes.patch"))]
    assert "changes.patch" in call("run", "--resume", "abcd").stderr


def test_a_resume_that_cannot_work_says_why(unfinished, repository, tmp_path):
    for arguments, cause in [
        (["--resume", "Fix the bug"], "There is no session"),
        (["--resume", "../.."], "There is no session"),
        (["--resume", "--repo", tmp_path], "no session for"),
        (["--resume", unfinished, "--repo", tmp_path], "Leave out --repo"),
        (["--resume", unfinished, "--test", " "], "Give --test a command"),
        ([], "task is empty"),
    ]:
        done = call("run", *arguments)
        assert (done.exit_code, cause in done.stderr) == (2, True), done.stderr
    repository.rename(tmp_path / "moved")
    assert "which is gone" in call("run", "--resume", unfinished).stderr


def test_explore_prints_checked_citations_and_changes_nothing(parrot, repository):
    (repository / ".git/info/exclude").write_text(".env")
    (repository / ".env").write_text("median")
    answer = f"See.\n<final_answer>\n{repository}/stats.py:2-3\n{repository}/.env:1-1\n</final_answer>"
    model = parrot(["\n" * 2 + xml_call("Grep", pattern="median"), answer])
    done = edgekit("explore", "Where is the median?", "--model", model, "--repo", repository, "--ctx", 8192, "--json")
    assert (done.returncode, json.loads(done.stdout)["citations"]) == (0, [{"path": "stats.py", "start": 2, "end": 3}])
    assert ("> Grep median" in done.stderr, listed()) == (True, [])


def test_smollm2_explores_under_the_grammar_and_cites_only_what_exists(smollm2, repository):
    done = edgekit(
        "explore",
        "Where is the median?",
        "--model",
        smollm2,
        "--repo",
        repository,
        "--seed",
        1,
        "--json",
        "--ctx",
        2048,
    )
    citations = json.loads(done.stdout)["citations"]
    assert ("> " in done.stderr, done.returncode) == (True, 0 if citations else 1)
    assert all((repository / citation["path"]).is_file() for citation in citations)


@pytest.mark.parametrize("command", ["pull", "plan", "inspect"])
def test_fastcontext_has_no_download(command):
    done = edgekit(command, "FastContext")
    assert (done.returncode, "give the GGUF file's path" in done.stderr) == (2, True)
