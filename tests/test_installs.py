"""edgekit installed as users install it, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv

import pytest

from edgekit.evaluation.task import TIERS, find_tasks
from tests.support import PROJECT, commit_all, sample_passes

SOURCES = ("edgekit", "profiles", "quant", "tui")
PROBE = """
import edgekit.quant.quantize, edgekit.quant.texts as texts, edgekit.tui.app as app, pathlib
assert len(texts.bundled_calibration()) > len(texts.held_out()) > 10_000
assert pathlib.Path(app.__file__).with_name(app.EdgekitApp.CSS_PATH).exists()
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


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_the_agent(way, tmp_path, fixing_parrot, repository):
    source, environment = tmp_path / "source", tmp_path / "environment"
    for name in SOURCES:
        shutil.copytree(PROJECT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, source)
    commit_all(source)
    requirement = f"git+{source.as_uri()}"
    if way == "wheel":  # from the sdist, so that a file which either lacks is missed
        run(sys.executable, "-c", "from setuptools.build_meta import build_sdist; build_sdist('..')", cwd=source)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, *tmp_path.glob("*.tar.gz"))
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(environment, with_pip=True, symlinks=True)
    run(environment / "bin/pip", "install", "--no-deps", requirement)
    shutil.rmtree(source)
    # The dependencies are borrowed, to spare a second compile. A path file does not bring the editable install along.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    assert run(environment / "bin/python", "-c", PROBE, cwd=repository, env=variables).startswith(str(packages))
    assert {path.name.partition("-")[0] for path in packages.glob("*")}.isdisjoint(
        {"quant", "profiles", "tui", "tests"}
    )
    sandbox = "bwrap" if sys.platform == "linux" else "none"
    options = ("--model", fixing_parrot, "--ctx", "8192", "--sandbox", sandbox, "--apply")
    run(environment / "bin/edgekit", "run", "Fix the test.", *options, cwd=repository, env=variables)
    assert sample_passes(repository)

    for tier in TIERS.values():
        installed = find_tasks(packages / "edgekit/evaluation" / tier.name)
        assert [task.digest for task in installed] == [task.digest for task in find_tasks(tier)]
    # An active environment is shown to commands, and this one holds the hidden tests.
    variables["VIRTUAL_ENV"] = str(environment)
    run(environment / "bin/edgekit", "eval", "--check", "--only", "19-*", cwd=repository, env=variables)
