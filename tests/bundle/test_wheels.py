"""Wheels are for the laptop: their platform is recorded, and another platform is refused before anything changes."""

import json
import platform
import subprocess
import sys
from dataclasses import replace

import pytest

from edgekit.bundle.repack import write_wheel
from edgekit.bundle.target import TargetPlatform, mismatches, this_system
from edgekit.bundle.wheelhouse import read_wheelhouse
from edgekit.system.errors import RefusedError
from tests.inprocess import call
from tests.standins.wheels import hollow_wheels

MINOR = sys.version_info.minor
HERE = f"{'macosx_11_0' if sys.platform == 'darwin' else 'linux'}_{platform.machine()}"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="macOS has neither glibc nor /proc/cpuinfo")


@pytest.mark.parametrize(
    ("tag", "python", "library", "expected"),
    [
        ("macosx_14_0_arm64", "cp313", "libggml-metal.dylib", ("macOS", "arm64", "14.0", ["3.13"], "metal")),
        ("manylinux_2_28_x86_64", "cp312", "libggml-cuda.so", ("Linux", "x86_64", "2.28", ["3.12"], "cuda")),
        ("manylinux2014_aarch64", "cp311", "libggml-cpu.so", ("Linux", "arm64", "2.17", ["3.11"], "cpu")),
    ],
)
def test_a_folder_from_another_machine_gives_its_own_platform(bundle_of, tmp_path, tag, python, library, expected):
    folder = hollow_wheels(tmp_path / "my whéels", tag, python, [library])
    (folder / "._numpy-2.0-py3-none-any.whl").write_bytes(b"what a Mac leaves on a stick")
    write_wheel(folder, "other-1.0", "py3-none-any", {"other-1.0.dist-info/METADATA": b"Name: other\n"})
    shown = json.loads(call("bundle", "verify", bundle_of("--wheels", folder), "--json").stdout)
    assert TargetPlatform(**shown["target"]) == TargetPlatform(*expected, None)
    names = {file["name"].partition("-")[0] for file in shown["files"]}
    assert {"wheels/edgekit", "wheels/pip", "wheels/numpy"} <= names
    assert "wheels/other" not in names


def test_wheels_for_another_platform_are_refused_by_both_installers(bundle_of, tmp_path, home):
    bundle = bundle_of("--wheels", hollow_wheels(tmp_path / "wheels", "manylinux_2_28_s390x"))
    for argv in (["-m", "edgekit", "bundle", "install"], []):
        done = subprocess.run([sys.executable, *argv, bundle, "--prefix", home], capture_output=True, text=True)
        assert (done.returncode, list(home.iterdir())) == (2, [])
        assert "for another platform (Linux s390x, glibc 2.28+, Python 3.11, cpu): this machine is" in done.stderr
    assert "would not install here" in call("bundle", "verify", bundle).stderr
    assert call("bundle", "install", bundle, "--no-wheels").exit_code == 0


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"pythons": [f"3.{MINOR + 1}"]}, f"this is Python 3.{MINOR}"),
        ({"least_release": "999.0"}, "this system has"),
        pytest.param({"cpu_features": ["avx9000"]}, "this processor lacks avx9000", marks=on_linux),
        ({"backend": "cuda"}, "NVIDIA's driver (libcuda.so.1) is not installed"),
    ],
)
def test_each_difference_is_named(monkeypatch, difference, reason):
    def absent(name):
        raise OSError(name)

    monkeypatch.setattr("ctypes.CDLL", absent)
    here = TargetPlatform(*this_system(), "2.17", [f"3.{MINOR}"], "cpu", [])
    assert list(mismatches(here)) == []
    (found,) = mismatches(replace(here, **difference))
    assert reason in found


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("numpy", lambda path: path.unlink(), r"lacks wheels for macOS arm64 with Python 3\.11: numpy"),
        ("numpy", lambda path: path.rename(str(path).replace("macosx_14_0", "win")), "lacks wheels"),
        ("rich", lambda path: path.write_bytes(b""), "not a whole wheel"),
        ("rich", lambda path: path.write_bytes(path.read_bytes()[:-30]), "not a whole wheel"),
        ("rich", lambda path: path.rename(path.with_name("rich (1).whl")), "not a whole wheel"),
        ("llama", lambda path: path.rename(str(path).replace("macosx_14_0", "win")), "use WSL2"),
    ],
)
def test_a_bad_folder_is_refused_on_the_workstation(tmp_path, name, spoil, message):
    spoil(*hollow_wheels(tmp_path / "wheels", "macosx_14_0_arm64").glob(f"{name}*"))
    with pytest.raises(RefusedError, match=message):
        read_wheelhouse(tmp_path / "wheels")


@pytest.mark.slow
def test_an_engine_that_does_not_start_leaves_nothing_installed(bundle_of, tmp_path, home):
    folder = hollow_wheels(tmp_path / "wheels", HERE, f"cp3{MINOR}", real=["pip"])
    done = call("bundle", "install", bundle_of("--wheels", folder), "--prefix", home)
    assert (done.exit_code, "engine does not start on this machine" in done.stderr) == (2, True)
    assert [path for path in home.rglob("*") if not path.is_dir()] == []


def test_another_install_of_the_command_is_not_replaced(bundle_of, tmp_path, home):
    (home / "bin").mkdir()
    (home / "bin/edgekit").write_text("pipx's")
    bundle = bundle_of("--wheels", hollow_wheels(tmp_path / "wheels", HERE, f"cp3{MINOR}"))
    assert "installed in another way" in call("bundle", "install", bundle, "--prefix", home).stderr
    assert (home / "bin/edgekit").read_text() == "pipx's"


def test_an_engine_with_every_variant_needs_nothing_of_the_processor(tmp_path):
    folder = hollow_wheels(tmp_path / "wheels", "linux_x86_64", libraries=["libggml-cpu-x64.so", "libggml-vulkan.so"])
    target = read_wheelhouse(folder).target
    assert (target.backend, target.cpu_features) == ("vulkan", [])


def test_the_other_wheels_are_fetched_for_the_laptops_python(tmp_path, monkeypatch):
    """pip evaluates a marker for the Python that runs it, and so misses what only the laptop's needs."""
    index = hollow_wheels(tmp_path / "index", HERE, f"cp3{MINOR + 1}")
    for name, needs in {"rich-99": f'backport; python_version == "3.{MINOR + 1}"', "backport-1": "numpy"}.items():
        about = "Name: {}\nVersion: {}\nRequires-Dist: {}\n".format(*name.split("-"), needs)
        write_wheel(index, name, "py3-none-any", {f"{name}.dist-info/METADATA": about.encode()})
    (folder := tmp_path / "wheels").mkdir()
    (engine,) = index.glob("llama*")
    engine.rename(folder / engine.name)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))

    assert "is there already" in call("bundle", "wheels", folder, "--backend", "cpu").stderr
    found = json.loads(
        call("bundle", "wheels", folder, "--python", f"3.{MINOR + 1}.2", "--cpu", "sse4", "--json").stdout
    )
    assert found["target"]["pythons"] == [f"3.{MINOR + 1}"]
    assert "backport-1-py3-none-any.whl" in found["wheels"]
    failed = call("bundle", "wheels", folder)
    assert (failed.exit_code, "No matching distribution found for numpy" in failed.stderr) == (1, True)
