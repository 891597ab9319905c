"""edgekit installed as users install it, away from the checkout."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

from edgekit.evaluation.task import TIERS, find_tasks
from tests.standins.wheels import hollow_wheels, repack_installed
from tests.support import PROJECT, commit_all, sample_passes

SOURCES = ("edgekit", "profiles", "quant", "tui")
PROBE = """
import edgekit.install.engine as engine
import edgekit.quant.quantize, edgekit.quant.texts as texts, edgekit.tui.app as app, pathlib
assert len(texts.bundled_calibration()) > len(texts.held_out()) > 10_000
assert pathlib.Path(app.__file__).with_name(app.EdgekitApp.CSS_PATH).exists()
assert pathlib.Path(engine.__file__).with_suffix(".cmake").exists()
print(app.__file__)
"""


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    found = {
        ".".join(path.parent.relative_to(PROJECT).parts).removeprefix("edgekit.")
        for source in SOURCES
        for path in (PROJECT / source).rglob("*")
        if path.suffix in (".py", ".txt", ".toml", ".tcss")
        and not any(map(path.is_relative_to, TIERS.values()))  # data
    }
    assert {name.removeprefix("edgekit.") for name in listed} == found


@pytest.fixture(scope="module")
def requirements(tmp_path_factory):
    """edgekit as a wheel and as a git URL, and a folder of its dependencies, which spares a second compile."""
    folder = tmp_path_factory.mktemp("installs")
    source = folder / "source"
    for name in SOURCES:
        shutil.copytree(PROJECT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, source)
    commit_all(source)
    # From the sdist, so that a file which either lacks is missed.
    run(sys.executable, "-c", "from setuptools.build_meta import build_sdist; build_sdist('..')", cwd=source)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, *folder.glob("*.tar.gz"))
    wheels = repack_installed(folder / "wheels", "setuptools")
    return {"wheel": next(folder.glob("*.whl")), "git": f"git+{source.as_uri()}", "dependencies": wheels}


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "way"), [("uv", "wheel"), ("uv", "git"), ("pipx", "wheel"), ("pipx", "git")])
def test_an_install_runs_the_agent(tool, way, requirements, tmp_path, fixing_parrot, repository):
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PIP_CONSTRAINT")}
    variables |= dict.fromkeys(("UV_TOOL_BIN_DIR", "PIPX_BIN_DIR"), str(tmp_path / "bin"))
    variables |= {"UV_TOOL_DIR": str(tmp_path / "venvs"), "PIPX_HOME": str(tmp_path), "PIPX_DEFAULT_BACKEND": "pip"}
    variables["PIPX_SHARED_LIBS"] = str(shared := requirements["dependencies"].with_name("shared"))
    if tool == "pipx" and not shared.exists():  # its own pip comes from the index
        run(sys.executable, "-m", "pipx", "upgrade-shared", env=variables)
    variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(requirements["dependencies"]), "PIP_NO_COMPILE": "0"}
    variables["UV_CACHE_DIR"] = str(requirements["dependencies"].with_name("cache"))
    offline = ("--no-index", "--find-links", requirements["dependencies"])
    install = ("tool", "install", *offline) if tool == "uv" else ("install",)
    run(sys.executable, "-m", tool, *install, "--python", sys.executable, requirements[way], env=variables)
    environment, command = tmp_path / "venvs/edgekit", tmp_path / "bin/edgekit"
    (packages,) = environment.glob("lib/*/site-packages")

    assert run(environment / "bin/python", "-c", PROBE, cwd=repository, env=variables).startswith(str(packages))
    assert {path.name.partition("-")[0] for path in packages.glob("*")}.isdisjoint(
        {"quant", "profiles", "tui", "tests"}
    )
    sandbox = "bwrap" if sys.platform == "linux" else "none"
    options = ("--model", fixing_parrot, "--ctx", "8192", "--sandbox", sandbox, "--apply")
    run(command, "run", "Fix the test.", *options, cwd=repository, env=variables)
    assert sample_passes(repository)

    for tier in TIERS.values():
        installed = find_tasks(packages / "edgekit/evaluation" / tier.name)
        assert [task.digest for task in installed] == [task.digest for task in find_tasks(tier)]
    # An active environment is shown to commands, and this one holds the hidden tests.
    variables["VIRTUAL_ENV"] = str(environment)
    run(command, "eval", "--check", "--only", "19-*", cwd=repository, env=variables)

    here = f"{'macosx_11_0' if sys.platform == 'darwin' else 'linux'}_{platform.machine()}"
    switch = (command, "engine", "install", "--json", "--wheels")
    broken = subprocess.run([*switch, hollow_wheels(tmp_path / "broken", here)], capture_output=True, env=variables)
    assert (broken.returncode, b"nothing was changed" in broken.stderr) == (1, True)
    other = shutil.copy(next(requirements["dependencies"].glob("llama*")), tmp_path)
    with zipfile.ZipFile(other, "a") as wheel:
        wheel.writestr("llama_cpp/lib/libggml-cuda.so", b"")
    assert json.loads(run(*switch, other, cwd=repository, env=variables)) == {"backend": "cuda"}
    assert "built for cuda, but" in run(command, "plan", fixing_parrot, "--check", "--json", env=variables)
