"""A bundle of the real portable engine, on a laptop with no route. `.ci/portable` compiles it and runs these."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edgekit.engine.agreement import MAX_ERROR, relative_error, some_logits
from edgekit.engine.protocol import Load
from edgekit.model.random_model import write_random_model
from tests.engine.test_libraries import plant_markers
from tests.inprocess import call
from tests.support import NO_DOCKER, PROJECT
from tests.test_offline import UNPLUGGED

RUN = ("run", "Fix it.", "--ctx", "8192", "--test", "python -m unittest", "--json")
LOGITS = """
import numpy, pathlib, sys
from edgekit.engine import agreement, protocol
numpy.save(sys.argv[2], agreement.some_logits(protocol.Load(pathlib.Path(sys.argv[1]), 256, 1, 8), range(12)))
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, fixing_parrot):
    path = tmp_path_factory.mktemp("bundle") / "my stick.bundle"
    made = call("bundle", "create", fixing_parrot, "-o", path, "--wheels", os.environ["EDGEKIT_TEST_WHEELS"], "--json")
    assert json.loads(made.stdout)["target"]["cpu_features"] == []
    return path


@pytest.fixture
def laptop(bundle, tmp_path, repository):
    """Runs a program there. `edgekit` is the installed command, and `environment` its folder."""
    (home := tmp_path / "laptop").mkdir()
    hidden = [part for place in {str(PROJECT), sys.prefix} - {sys.base_prefix} for part in ("--tmpfs", place)]

    def run(*argv):
        variables = {"HOME": str(home), "PATH": os.defpath, "DOCKER_HOST": NO_DOCKER}
        done = subprocess.run([*UNPLUGGED, *hidden, *argv], cwd=repository, env=variables, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode()

    assert run("cat", "/proc/net/route").splitlines()[1:] == []
    run(Path(sys.executable).resolve(), "-S", bundle)
    run.edgekit = home / ".local/bin/edgekit"
    run.environment = run.edgekit.resolve().parent.parent
    return run


def outcome_of(events):
    return json.loads(events.splitlines()[-2])["tests"]["outcome"]


def test_it_takes_the_best_variant_and_no_library_of_the_project(laptop, repository):
    plant_markers(repository)
    assert len(list(laptop.environment.glob("lib/*/site-packages/llama_cpp/lib/libggml-cpu-*.so"))) == 14
    variant = re.search(r", as (\w+)", laptop(laptop.edgekit, "doctor"))[1]
    assert ("avx2" in Path("/proc/cpuinfo").read_text().split()) == (variant not in ("x64", "sse42", "sandybridge"))
    assert outcome_of(laptop(laptop.edgekit, *RUN)) == "passed"
    assert not (repository / "loaded").exists()
    laptop(laptop.environment / "bin/python", "-P", "-c", "import llama_cpp; llama_cpp.llama_backend_init()")
    assert (repository / "loaded").exists()  # as it would with the binding alone


def test_it_computes_the_same_on_a_processor_without_avx(laptop, tmp_path):
    """A whole task would take too long under emulation."""
    write_random_model(model := tmp_path / "random.gguf")
    python = laptop.environment / "bin/python"
    real = python.resolve()
    python.unlink()  # so that the engine's process is emulated too
    python.write_text(f'#!/bin/sh\nexec qemu-x86_64 -cpu Nehalem -0 "$0" {shlex.quote(str(real))} "$@"\n')
    python.chmod(0o755)
    assert '"cpu_variant": "sse42"' in laptop(python, "-m", "edgekit.engine.native.devices")
    laptop(python, "-c", LOGITS, model, tmp_path / "logits.npy")
    expected = some_logits(Load(model, 256, 1, 8), range(12))
    assert relative_error(np.load(tmp_path / "logits.npy"), expected) < MAX_ERROR
    assert "checked with the engine" in laptop(python, "-m", "edgekit", "plan", model, "--check")
