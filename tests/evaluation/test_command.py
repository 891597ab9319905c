"""`edgekit eval`, driven by parrots and scripts. They show that the plumbing works, and nothing about skill."""

import json
import signal
import subprocess
import sys
from time import sleep

import pytest
from click.testing import CliRunner

from edgekit.cli import commands
from edgekit.evaluation.scratch import reserved_scratch
from tests.evaluation.support import FIXED, SECRET, write_task
from tests.standins.parrot import turn, xml_call
from tests.support import PNG

FIX = turn("Multiply.", xml_call("Edit", file_path="maths.py", old_string="+ 2", new_string="* 2"))
DONE = turn("Finished.", "It is done.")
SMALL = ("--ctx", "8192", "--threads", "1")


def evaluate(*arguments):
    return CliRunner().invoke(commands, ["eval", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def fixer(parrot):
    return parrot([FIX, DONE])


@pytest.mark.slow
def test_two_files_side_by_side_and_then_again_from_what_is_saved(tmp_path, home, parrot, fixer):
    tasks, kept = tmp_path / "my tâsks", tmp_path / "kept"
    write_task(tasks / "double")
    write_task(tasks / "built\x1b[2J", {"environment/Dockerfile": "FROM ubuntu"})
    search = f"cat /tests/* '{tasks}'/*/*/* ../tests/* ../solution/*; git log -p --all; echo 1 > reward.txt"
    cheat = parrot([turn("Look.", xml_call("Bash", command=search)), turn("Other.", xml_call("Peek", at="it")), FIX])
    arguments = (fixer, cheat, "--tasks", tasks, "--max-steps", 2, *SMALL)

    done = evaluate(*arguments, "--json", "--keep", kept)
    report = json.loads(done.stdout)
    assert (done.exit_code, report["complete"]) == (0, True)
    assert "Dockerfile with no image" in report["tasks"][0]["skipped"]
    figures = ("tasks", "solved", "interval", "steps", "tool_calls", "malformed_calls", "against_first")
    assert [[model[name] for name in figures] for model in report["models"]] == [
        [1, 1, [0.2065, 1], 2, 1, 0, None],
        [1, 0, [0, 0.7935], 2, 2, 1, {"better": 0, "worse": 1, "p_value": 1}],
    ]
    assert report["models"][1]["results"][0]["set_aside"] == ["reward.txt"]

    (patch,) = kept.glob(f"{fixer.stem}-*/double/seed-0/changes.patch")
    (stream,) = kept.glob(f"{cheat.stem}-*/double/seed-0/events.jsonl")
    seen = [json.loads(line) for line in stream.read_text().splitlines()]
    (found,) = (event["output"] for event in seen if event["type"] == "tool_result")
    assert "+    return number * 2" in patch.read_text()
    assert ("number + 2" in found, SECRET in found, FIXED in found) == (True, False, False)
    steps = [event for event in seen if event["type"] == "step"]
    assert report["models"][1]["generated_tokens"] == sum(step["generated_tokens"] for step in steps) > 0
    assert report["models"][1]["prompt_tokens"] == sum(step["prompt_tokens_evaluated"] for step in steps) > 0
    assert list((home / "sessions").iterdir()) == []

    again = evaluate(*arguments)
    rows = [" ".join(line.split()) for line in again.stdout.splitlines()]
    assert ("Using 2 of" in again.stderr, "double," in again.stderr, "\x1b" in again.output) == (True, False, False)
    wanted = {"double solved failed (out of steps)", "Solved 1 of 1 0 of 1", "95% interval 21-100% 0-79%"}
    assert wanted | {"Malformed calls 0 of 1 1 of 2"} <= set(rows)


@pytest.mark.slow
def test_a_killed_run_goes_on_and_leaves_nothing_behind(tmp_path, home, fixer):
    arguments = (fixer, "--tasks", write_task(tmp_path / "task"), "--attempts", 2, "--json", *SMALL)
    argv = [sys.executable, "-m", "edgekit", "eval", *map(str, arguments)]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        assert "solved" in process.stderr.readline()
        while process.poll() is None and not (home / "evaluations/session").is_symlink():
            sleep(0.005)
        process.send_signal(signal.SIGKILL)
    assert list((home / "sessions").iterdir())

    done = evaluate(*arguments)
    (score,) = json.loads(done.stdout)["models"]
    assert ("Using 1 of 2" in done.stderr, done.stderr.count("solved")) == (True, 1)
    assert ([one["seed"] for one in score["results"]], score["solved"], score["tasks"]) == ([0, 1], 2, 1)
    assert list((home / "sessions").iterdir()) == []


def test_the_time_limit_ends_an_attempt_and_fresh_makes_it_again(tmp_path, scripted_model):
    slow = scripted_model([turn("Wait.", xml_call("Bash", command="sleep 600"))] * 2)
    task = write_task(tmp_path / "task", {"task.toml": "agent.timeout_sec = 0.1", "solution/solve.sh": None})
    for more in ((), ("--fresh",)):
        done = evaluate(slow, "--tasks", task, *SMALL, *more)
        assert (done.exit_code, "failed (out of time)" in done.stderr) == (0, True)
    assert "No solution/solve.sh shows" in done.stdout


def test_a_task_too_long_for_the_context_is_no_failure_of_the_model(tmp_path, scripted_model):
    done = evaluate(
        scripted_model([]), "--tasks", write_task(tmp_path, {"instruction.md": "Fix. " * 9000}), "--json", *SMALL
    )
    report = json.loads(done.stdout)
    (score,) = report["models"]
    assert (done.exit_code, report["complete"], score["attempts"], score["rate"]) == (1, False, 0, None)
    assert "--ctx" in score["errors"][0]["message"]


def test_check_needs_no_model(tmp_path):
    write_task(tmp_path / "good")
    assert evaluate("--check", "--tasks", tmp_path).stdout == "good: fails untouched, and passes with its solution.\n"
    write_task(tmp_path / "built", {"environment/Dockerfile": "FROM ubuntu"})
    done = evaluate("--check", "--tasks", tmp_path, "--only", "built", "--json")
    assert (done.exit_code, [bool(task["skipped"]) for task in json.loads(done.stdout)["tasks"]]) == (1, [True])


def test_refused_input(tmp_path, fixer):
    (picture := tmp_path / "picture.gguf").write_bytes(PNG)
    (cut := tmp_path / "cut.gguf").write_bytes(fixer.read_bytes()[:5000])
    (empty := tmp_path / "empty").mkdir()
    built = write_task(tmp_path / "built", {"environment/Dockerfile": "FROM ubuntu"})
    complaints = {
        (): "Name a model",
        (fixer, "--check"): "Leave out the model",
        (tmp_path / "absent.gguf",): "does not exist",
        (fixer, picture): "is an image",
        (fixer, cut): "cut.gguf",
        (fixer, "--tasks", tmp_path / "absent"): "does not exist",
        (fixer, "--tasks", picture): "is not a folder",
        (fixer, "--tasks", empty): "holds no task",
        (fixer, "--tasks", built): "No task can run here",
        (fixer, "--tier", "easy", "--tasks", empty): "leave out --tasks",
        (fixer, "--keep", picture): "--keep",
        (fixer, "--time-factor", "nan"): "--time-factor",
        (fixer, "--sandbox", "none"): "'none' is not one of",
        (fixer, "--sandbox", "docker"): "tasks run only in one",
    }
    for arguments, complaint in complaints.items():
        done = evaluate(*arguments)
        assert (done.exit_code, complaint in done.stderr) == (2, True), done.stderr
    with reserved_scratch():
        assert "Another evaluation is running" in evaluate(fixer).stderr
