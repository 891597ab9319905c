import shutil
import signal
import subprocess
import sys

import pytest

from tests.guided.support import RIGHT, UNITTEST, WRONG
from tests.inprocess import call
from tests.sandbox.support import confined
from tests.standins.parrot import json_call, turn, xml_call
from tests.support import FIX_SCRIPT, FIXED_LINE, NO_DOCKER, edgekit, git, json_lines, sample_passes, write_small_gguf

UNCONFINED = ("--sandbox", "none")
WRITE = xml_call("Write", file_path="note.txt", content="kept")


def run(model, repository, *options, **keywords):
    return edgekit("run", "Fix the test.", "--model", model, "--repo", repository, "--ctx", 8192, *options, **keywords)


def run_here(model, repository, *options):
    return call("run", "Fix the test.", "--model", model, "--repo", repository, "--ctx", 8192, *options)


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


@confined
def test_a_parrot_fixes_the_failing_test_and_git_applies_the_patch(kind, fixing_parrot, repository, tmp_path):
    write_small_gguf(fixing_parrot.with_name("mmproj-parrot.gguf"), "clip")  # beside the model, and ignored
    done = run(fixing_parrot, repository, "--patch", tmp_path / "fix.patch", "--json", "--sandbox", kind)

    events = json_lines(done)
    assert (done.returncode, events[0]["sandbox"]) == (0, kind)
    assert [call["name"] for call in of_type(events, "tool_call")] == ["Bash", "Read", "Edit", "Bash"]
    before, *_, after = (result["output"] for result in of_type(events, "tool_result"))
    assert (before[:12], after[:12]) == ("Exit code: 1", "Exit code: 0")
    last = events[-1]
    assert (last["type"], last["reason"], last["steps"]) == ("done", "finished", 5)
    assert last["prompt_tokens_evaluated"] + last["generated_tokens"] == last["context_tokens"]  # none read twice

    assert git(repository, "status", "--porcelain") == b""
    assert not sample_passes(repository)
    git(repository, "apply", tmp_path / "fix.patch")
    assert sample_passes(repository)


def test_apply_changes_the_files_and_leaves_no_patch_or_copy(fixing_parrot, repository, home):
    done = run(fixing_parrot, repository, "--apply", *UNCONFINED)
    for shown in ("The median is wrong.", f"+{FIXED_LINE}", "stats.py  +1 -1", "are applied", "tokens/s"):
        assert shown in done.stdout
    assert "No sandbox" in done.stderr
    assert sample_passes(repository)
    left = {path.name for path in home.glob("sessions/*/*")}
    assert left == {"session.jsonl", "engine.state", "prefix", "undo", "bases"}


def test_unfinished_work_is_saved_but_not_applied(scripted_model, repository):
    done = run_here(scripted_model(FIX_SCRIPT), repository, "--apply", "--max-steps", 3, "--json", *UNCONFINED)
    *_, changes, last = json_lines(done)
    assert (done.exit_code, last["reason"], changes["applied"]) == (1, "max_steps", False)
    assert not sample_passes(repository)
    git(repository, "apply", changes["patch"])
    assert sample_passes(repository)


def test_guided_tries_are_shown_and_only_the_winner_is_applied(scripted_model, repository):
    options = ("--strategy", "guided", "--tries", 2, "--test", UNITTEST, "--apply", *UNCONFINED)
    done = run_here(scripted_model([WRONG, RIGHT]), repository, *options)
    for line in ("Strategy: guided.", "Dropped: the tests fail.", "Try 2 of 2 (guided)", "Kept: the tests pass."):
        assert line in done.output
    assert (done.exit_code, sample_passes(repository)) == (0, True)
    assert "* 1" not in (repository / "stats.py").read_text()


def test_the_json_dialect_works_with_qwen3s_template(parrot, qwen3_template, repository):
    model = parrot([json_call("Write", file_path="a.txt", content="é\n"), "Written."], qwen3_template)
    assert run(model, repository, "--apply", "--no-think", "--no-test", *UNCONFINED).returncode == 0
    assert (repository / "a.txt").read_text("utf-8") == "é\n"


def test_a_bad_call_goes_back_to_the_model(scripted_model, repository):
    model = scripted_model([turn("One.", xml_call("Find", pattern="x")), turn("Two.", WRITE), turn("Three.", "Done.")])
    events = json_lines(run_here(model, repository, "--json", "--no-test", *UNCONFINED))
    assert "There is no tool Find" in of_type(events, "notice")[0]["text"]
    assert (len(of_type(events, "tool_call")), events[-1]["reason"]) == (1, "finished")


def test_reasoning_alone_is_no_success(scripted_model, repository):
    done = run_here(
        scripted_model([f"<think>Thought {n}." for n in range(5)]),
        repository,
        "--json",
        "--strategy",
        "tools",
        *UNCONFINED,
    )
    assert (done.exit_code, json_lines(done)[-1]["reason"]) == (1, "stuck")


def test_terminal_escapes_from_the_model_are_spelled_out(scripted_model, repository):
    done = run_here(scripted_model([turn("Hm.", "a\x1b]0;title\x07b")]), repository, *UNCONFINED)
    assert r"a\x1b]0;title\x07b" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_patch(parrot, repository, home, ending):
    model = parrot([turn("One.", WRITE), turn("Two.", xml_call("Bash", command="sleep 300"))])
    argv = [
        sys.executable,
        "-m",
        "edgekit",
        "run",
        "Go.",
        "--model",
        model,
        "--repo",
        repository,
        "--json",
        *UNCONFINED,
    ]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if '"tool_call"' in line and "sleep" in line)
        process.send_signal(ending)
        _, advice = process.communicate(timeout=60)
    assert process.returncode != 0
    assert "To go on: edgekit run --resume" in advice
    assert edgekit(*advice.rpartition("then run: edgekit ")[2].split(), cwd=home).returncode == 0
    assert (repository / "note.txt").read_text() == "kept"


@pytest.mark.slow
def test_without_a_sandbox_run_refuses_unless_told(fixing_parrot, repository, tmp_path):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    only_git = {"PATH": str(tmp_path), "EDGEKIT_HOME": str(tmp_path / "state"), "DOCKER_HOST": NO_DOCKER}
    refused = run(fixing_parrot, repository, env=only_git)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "bubblewrap is not installed" in refused.stderr
    assert "--sandbox none" in refused.stderr
    assert run(fixing_parrot, repository, *UNCONFINED, env=only_git).returncode == 0


@pytest.mark.bubblewrap
def test_the_user_hears_of_a_missing_module_and_of_a_change_to_ci(scripted_model, repository):
    calls = [xml_call("Bash", command="python -c 'import left_pad'"), xml_call("Write", file_path=".ci/x", content="")]
    done = run_here(
        scripted_model([turn("One.", calls[0]), turn("Two.", calls[1]), turn("Three.", "Done.")]),
        repository,
        "--no-test",
    )
    assert "left_pad is not installed. If the project needs it, install it while online" in done.stdout
    assert "Look closely: .ci/x runs in CI." in done.stdout


def test_patch_never_replaces_another_kind_of_file(fixing_parrot, repository):
    done = run(fixing_parrot, repository, "--patch", repository / "stats.py")
    assert (done.returncode, git(repository, "status", "--porcelain")) == (2, b"")


def test_smollm2_makes_valid_calls_under_the_grammar(smollm2, repository):
    events = json_lines(
        run(smollm2, repository, "--json", "--strategy", "tools", "--max-steps", 2, "--seed", 1, *UNCONFINED)
    )
    first_step = events[: events.index(of_type(events, "tool_result")[0])]
    assert (len(of_type(first_step, "step")), of_type(first_step, "notice")) == (1, [])
    assert events[-1]["decode_tps"] > 0
