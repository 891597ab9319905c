"""Each way to start edgekit, on a Python that says it is Windows' and lacks what that one does."""

import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

from edgekit.bundle import installer
from tests.support import PROJECT

PYPROJECT = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
# These come first, since they would look for the rest of Windows.
WINDOWS = """
import ctypes, pkgutil, runpy, shutil, subprocess, sys, tempfile
sys.platform = "win32"
sys.modules |= dict.fromkeys(["fcntl", "pwd", "grp", "resource", "termios", "pty"])
"""


@pytest.mark.parametrize(
    "start",
    [
        f"pkgutil.resolve_name({PYPROJECT['scripts']['edgekit']!r})()",
        "runpy.run_module('edgekit', run_name='__main__')",
        "runpy.run_module('edgekit.bootstrap', run_name='__main__')",
        "runpy.run_path('bundle', run_name='__main__')",
        "import edgekit.api",
    ],
)
def test_the_answer_is_the_steps_to_wsl2(start, tmp_path):
    with zipfile.ZipFile(tmp_path / "bundle", "w") as bundle:
        for name, content in installer.sources().items():
            bundle.writestr(name, content)
    done = subprocess.run([sys.executable, "-c", WINDOWS + start], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "wsl --install" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_installing_there_does_not_try_to_compile_the_engine():
    (engine,) = (Requirement(line) for line in PYPROJECT["dependencies"] if line.startswith("llama"))
    assert [engine.marker.evaluate({"sys_platform": name}) for name in ("win32", "linux", "darwin")] == [
        False,
        True,
        True,
    ]
