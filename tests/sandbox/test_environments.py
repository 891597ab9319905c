"""The project's own Python runs its tests, on the edited copy."""

import subprocess
import sys
import venv

import pytest
import uv

from edgekit.sandbox.missing import find_missing
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import SandboxSettings
from tests.sandbox.support import confined, every_kind, said

FINDER = """import sys
from importlib.machinery import PathFinder
MAPPING: dict[str, str] = {{'shapes': {package!r}}}
class Finder:
    def find_spec(name, *_):
        return PathFinder.find_spec(name, [MAPPING[name].rpartition('/')[0]]) if name in MAPPING else None
sys.meta_path.append(Finder)
"""


def make_environment(place, maker="venv"):
    if maker == "uv":
        argv = [uv.find_uv_bin(), "venv", "--offline", "--no-cache", "--no-project", "--python", sys.executable, place]
        subprocess.run(argv, check=True, capture_output=True)
    else:
        venv.create(place, symlinks=maker == "venv")
    (site,) = place.glob("lib/*/site-packages")
    (site / "dependency.py").write_text("NAME = 'installed'\n")
    return site


def fake_installation(place):
    for name in ("bin/python3", "lib/python3.12/os.py", "share/keyring"):
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        (place / name).touch()
    return place


@pytest.mark.slow
@every_kind
@pytest.mark.parametrize(("maker", "editable"), [("venv", "path"), ("uv", "finder"), ("copies", "path")])
def test_an_editable_install_imports_the_edited_copy(open_sandbox, repository, maker, editable):
    (package := repository / "python/shapes").mkdir(parents=True)
    (package / "__init__.py").write_text("SIDES = 3\n")
    site = make_environment(repository / ".venv", maker)
    (site / "__editable___shapes_finder.py").write_text(FINDER.format(package=str(package)) * (editable == "finder"))
    (site / "shapes.pth").write_text(str(package.parent) if editable == "path" else "import __editable___shapes_finder")
    sandbox = open_sandbox()
    sandbox.sh("echo 'SIDES = 4' > python/shapes/__init__.py")
    assert said(sandbox.python("import shapes, dependency; print(shapes.SIDES, dependency.NAME)")) == "4 installed\n"
    assert ([change.path for change in sandbox.workspace.patch().files], sandbox.warnings) == (
        ["python/shapes/__init__.py"],
        (),
    )


@confined
def test_an_active_environment_elsewhere_is_used_and_cannot_be_changed(open_sandbox, tmp_path, monkeypatch):
    site = make_environment(tmp_path / "envs/wörk 1")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "envs/wörk 1"))
    result = open_sandbox().python("import dependency as d; print(d.NAME); open(d.__file__, 'w')")
    assert (result.stdout.text, result.exit_code) == ("installed\n", 1)
    assert "installed" in (site / "dependency.py").read_text()


@confined
def test_what_a_command_lacks_is_named_and_a_carried_file_mends_it(open_sandbox, repository):
    make_environment(repository / ".venv")
    (repository / ".gitignore").write_text("_version.py\n")
    (repository / "_version.py").write_text("print('1.0')\n")

    def advice(command):
        found = find_missing(sandbox.sh(command), repository, sandbox.workspace.copy, sandbox.environment)
        return " ".join(lack.advice for lack in found)

    sandbox = open_sandbox()
    assert f"install it while online, in {repository / '.venv'}" in advice("python -c 'import left_pad'")
    assert "program left-pad is not in the sandbox" in advice("left-pad")
    assert "--carry _version.py" in advice("python -c 'import _version'")
    assert advice("python -c 'import stats.typo'") == ""
    sandbox = open_sandbox(carry=("_version.py",))
    assert said(sandbox.python("import _version")) == "1.0\n"
    assert sandbox.workspace.patch().files == ()


@pytest.fixture
def policy(repository, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    return lambda: SandboxPolicy.for_repository(repository, SandboxSettings())


@pytest.mark.parametrize("written", [b"3.12\n", b"\xef\xbb\xbf3.12\r\n", b"# pinned\n3.12.10 \n"])
def test_pyenv_gives_the_newest_patch_of_the_projects_version(policy, repository, tmp_path, monkeypatch, written):
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    _, newest, _ = (fake_installation(tmp_path / "pyenv/versions" / name) for name in ("3.12.9", "3.12.10", "3.13.0"))
    (repository / ".python-version").write_bytes(written)
    assert (policy().environment, policy().runtime) == (newest, (newest / "bin", newest / "lib"))


def test_a_conda_environment_comes_with_its_data(policy, tmp_path, monkeypatch):
    (fake_installation(tmp_path / "conda") / "conda-meta").mkdir()
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    assert [path.name for path in policy().runtime] == ["bin", "lib", "share"]


def test_a_project_cannot_get_a_folder_lent_by_calling_it_python(policy, repository, tmp_path):
    (private := tmp_path / "private/bin").mkdir(parents=True)
    (repository / ".venv/bin").mkdir(parents=True)
    (repository / ".venv/bin/python3").symlink_to(private / "python3")
    (repository / ".venv/pyvenv.cfg").write_text(f"home = {private}\n")
    assert policy().read_only == (repository / ".venv",)
    (repository / ".venv").rename(tmp_path / "elsewhere")
    (repository / ".venv").symlink_to(tmp_path / "elsewhere")
    assert not policy().is_project_environment
