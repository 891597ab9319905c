"""Tasks and logs from standard input and files, and shell completion."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from edgekit.cli import commands
from edgekit.session import session as session_module
from tests.agent.support import DONE
from tests.cli.test_changes import store_session
from tests.inprocess import hub_cache as hub_cache
from tests.support import PNG, edgekit

LOG = "".join(f"step {n} is fine\n" for n in range(9000))


@pytest.fixture
def run(scripted_model, repository):
    """Gives the result, and what the model was told."""
    model = scripted_model([DONE])

    def running(*arguments, stdin=b""):
        options = ["--model", model, "--repo", repository, "--ctx", 8192, "--sandbox", "none", "--no-test"]
        done = CliRunner().invoke(
            commands, list(map(str, ["run", *arguments, *options])), stdin, catch_exceptions=False
        )
        backend = session_module.LocalLoader(None).backend
        return done, backend.last_prompt if backend.requests else ""

    return running


@pytest.mark.parametrize("saved", [b"Fix caf\xc3\xa9.\nNow.\n", b"\xef\xbb\xbfFix caf\xc3\xa9.\r\nNow.\r\n"])
def test_the_task_comes_from_standard_input(run, saved):
    done, prompt = run("-", stdin=saved)
    assert (done.exit_code, prompt.endswith("\nFix café.\nNow.")) == (0, True)


@pytest.mark.parametrize("source", ["-", "my lög.txt"])
def test_the_failing_part_of_an_attached_log_reaches_the_model(run, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    log = f"{LOG}\x1b[31mValueError: bad @stats.py\x1b[0m\r\n```\n{LOG}".encode() + b"caf\xe9"
    (tmp_path / "my lög.txt").write_bytes(log)
    _, prompt = run("Fix it.", "--attach", source, stdin=log)
    assert "\nValueError: bad @stats.py\n```\n" in prompt
    assert (prompt.count("Attached:"), "step 4000" in prompt, prompt.endswith("````")) == (1, False, True)


@pytest.mark.parametrize(
    ("arguments", "stdin", "complaint"),
    [
        (["-"], b" \n", "The task is empty"),
        (["-"], b"caf\xe9", "not UTF-8"),
        (["-"], b"x" * 1_000_001, "over 1.0 MB"),
        (["-", "--attach", "-"], b"x", "only once"),
        (["Fix.", "--attach", "-"], b"", "2>&1"),
        (["Fix.", "--attach", "-"], PNG, "reads only text"),
        (["Fix.", "--attach", "-"], "log".encode("utf-16"), "not UTF-8"),
        (["Fix.", "--attach", "missing.log"], b"", "Cannot read missing.log"),
        (["Fix.", "--attach", "."], b"", "Is a directory"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_refused_before_the_model_loads(run, arguments, stdin, complaint):
    done, prompt = run(*arguments, stdin=stdin)
    assert (done.exit_code, complaint in done.stderr, prompt) == (2, True, "")


def test_a_pipe_is_left_unread_with_a_notice(repository):
    reading, writing = os.pipe()
    os.write(writing, b"the next line of a script's loop")
    assert "Standard input is ignored" in edgekit("run", "Fix.", "--model", "no.gguf", stdin=reading).stderr
    assert os.read(reading, 99) == b"the next line of a script's loop"
    assert "ignored" not in edgekit("run", "Fix.", "--model", "no.gguf", stdin=subprocess.DEVNULL).stderr


def completed(line):
    words = line.split(" ")
    variables = {"_EDGEKIT_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(len(words) - 1)}
    done = subprocess.run([sys.executable, "-m", "edgekit"], env=os.environ | variables, capture_output=True, text=True)
    assert done.stderr == ""
    return [item.removeprefix("plain,") for item in done.stdout.split()]


def test_the_shell_completes_commands_models_profiles_and_sessions(repository, home, header_only):
    name = store_session(repository, {"a": b"1"}).name
    for folder in ("models", "profiles"):
        (home / folder).mkdir()
    (home / "models/frog-own.gguf").symlink_to(header_only)
    (home / "profiles/gtx-mine.toml").touch()
    assert completed("edgekit re") == ["redo"]
    assert completed("edgekit --res") == ["--resume", "--reserve"]
    assert completed("edgekit --model FROG") == completed("edgekit plan frog") == ["frog-own.gguf", "frognano"]
    assert completed("edgekit run x --model ./") == ["file,./"]
    assert {"gtx-mine", "gtx-1650"} <= set(completed("edgekit plan frognano --profile gtx"))
    assert completed("edgekit run --resume 2") == completed("edgekit apply 2") == [name]
