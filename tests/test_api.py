import re
import subprocess
import sys
import threading

import pytest

from edgekit import api
from edgekit.model import store
from edgekit.model.header import read_header
from tests.standins import checkpoints
from tests.support import FIXED_LINE, PROJECT, git, sample_passes

MANUAL = (PROJECT / "docs/python.md").read_text("utf-8")
QUANTIZING, FIXING = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


def run_example(source, scratch, folder):
    (script := scratch / "example.py").write_text(source, "utf-8")
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_manuals_first_example_quantizes_and_plans(tmp_path):
    checkpoints.save_dense(tmp_path / "checkpoint", num_hidden_layers=1)
    printed = dict(line.split(": ") for line in run_example(QUANTIZING, tmp_path, tmp_path).splitlines())
    base = api.convert(tmp_path / "checkpoint", tmp_path / "base.gguf")

    assert 0 < float(printed["KL divergence"]) < 1
    assert int(printed["Context"]) == api.plan(tmp_path / "small.gguf", profile="gpu-4gb")["context"]
    assert read_header(tmp_path / "small.gguf").file_bytes < base.stat().st_size / 2


@pytest.mark.slow
def test_the_manuals_second_example_fixes_the_sample(fixing_parrot, repository, tmp_path):
    store.set_default(fixing_parrot)
    printed = run_example(FIXING, tmp_path, repository)

    assert "Edit\n" in printed
    assert FIXED_LINE.strip() in printed
    assert sample_passes(repository)


def test_a_stopped_task_changes_nothing(fixing_parrot, repository):
    stop = threading.Event()
    stop.set()
    with api.Agent(fixing_parrot, repository, context=8192) as agent:
        *_, done = agent.ask("Fix it", stop)
        assert (done["reason"], agent.patch) == ("cancelled", b"")
    assert git(repository, "status", "--porcelain") == b""


def test_warnings_from_loading_follow_the_start(scripted_model, repository):
    (repository / "AGENTS.md").write_bytes(b"caf\xe9")
    with api.Agent(scripted_model(["Done.", "Done."]), repository, test="", context=8192) as agent:
        first, second = list(agent.ask("Go.")), list(agent.ask("Again."))
    warnings = [event["text"] for event in first if event["type"] == "warning"]
    assert first[0]["type"] == "start"
    assert "AGENTS.md was not read, because it is not UTF-8. Save it as UTF-8 text." in warnings
    assert "warning" not in {event["type"] for event in second}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: api.quantize("a", "b.gguf"), "exactly one"),
        (lambda: api.quantize("a", "b.gguf", size="1GB", file_type="IQ2_M"), "exactly one"),
        (lambda: api.plan("frognano", profile="gpu-4gb", context=0), "at least 256"),
        (lambda: api.Agent("absent.gguf"), "absent.gguf"),
    ],
)
def test_bad_arguments_are_refused(call, words):
    with pytest.raises(api.RefusedError, match=words):
        call()
