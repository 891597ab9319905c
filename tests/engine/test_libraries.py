"""The engine runs in the user's project, and must take no library from it.

Only a portable engine searches for back ends, so tests/portable tries the same on one.
"""

import os
import subprocess
import sys

import pytest

from edgekit.engine.agreement import some_logits
from edgekit.engine.process import read_engine
from edgekit.engine.protocol import Load
from edgekit.model.random_model import write_random_model

MARKER = '#include <stdio.h>\n__attribute__((constructor)) static void mark(void) { fclose(fopen("loaded", "w")); }'
NAMES = ("ggml-cpu-mine.so", "ggml-cpu.so", "ggml-cuda.so", "ggml-vulkan.so", "ggml-blas.so", "stdc++.so.6", "mine.so")


def plant_markers(folder):
    """Libraries that only leave a file named `loaded`."""
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "marker"], input=MARKER.encode(), check=True)
    for name in NAMES:
        os.link(folder / "marker", folder / f"lib{name}")


@pytest.fixture
def project(tmp_path, monkeypatch):
    plant_markers(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_ggml_left_to_itself_would_load_the_marker(project):
    search = "from edgekit.engine.native.library import libggml; libggml.ggml_backend_load_all()"
    subprocess.run([sys.executable, "-P", "-c", search], check=True, capture_output=True)
    assert (project / "loaded").exists()


def test_edgekit_does_not(project, monkeypatch):
    monkeypatch.setenv("GGML_BACKEND_PATH", "./libmine.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{os.environ.get('LD_LIBRARY_PATH', '/usr/local/cuda/lib64')}:")
    write_random_model(model := project / "random.gguf")
    read_engine()
    assert some_logits(Load(model, 256, threads=1, ubatch=8), range(8)).std() > 0.1
    assert not (project / "loaded").exists()
