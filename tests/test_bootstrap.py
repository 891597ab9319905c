"""Setup's choices, with stand-in programs on the path. Every CI run does the real CPU build."""

import json
import platform
import shutil

import pytest

from edgekit import bootstrap
from tests.support import PROJECT

NVIDIA = {"nvidia-smi": "echo 'GPU 0: NVIDIA GeForce RTX 3050 (UUID: GPU-1)'"}
VULKAN = {"vulkaninfo": "echo 'deviceType = PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU'", "glslc": ""}


@pytest.fixture
def programs(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CXX", "CXXFLAGS", "CMAKE_ARGS"):
        monkeypatch.delenv(name, raising=False)

    def install(scripts, folder=tmp_path):
        folder.mkdir(parents=True, exist_ok=True)
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)

    return install


@pytest.fixture
def setup(tmp_path, programs):
    """Runs setup, and returns the arguments of each pip call that it made."""
    shutil.copy(PROJECT / "pyproject.toml", tmp_path)
    log = tmp_path / "calls"
    programs({"pip": "", "python": f'echo "$CXXFLAGS $CMAKE_ARGS $*" >> {log}'}, tmp_path / ".venv/bin")

    def run(*arguments):
        log.write_text("")
        bootstrap.main(tmp_path, arguments)
        return log.read_text().splitlines()

    return run


@pytest.mark.parametrize(
    ("scripts", "backend", "advice"),
    [
        ({}, "cpu", ""),
        ({"nvcc": "", "nvidia-smi": "exit 9"}, "cpu", ""),
        (NVIDIA | {"nvcc": ""} | VULKAN, "cuda", ""),
        (NVIDIA, "cpu", "nvcc is missing"),
        (NVIDIA | VULKAN, "vulkan", "nvcc is missing"),
        (VULKAN | {"vulkaninfo": "echo 'deviceType = PHYSICAL_DEVICE_TYPE_CPU'"}, "cpu", ""),
    ],
)
def test_the_backend_needs_a_gpu_and_its_compiler(programs, scripts, backend, advice):
    programs(scripts)
    said = []
    assert bootstrap.detect_backend(said.append) == backend
    assert [advice in line for line in said] == ([True] if advice else [])


def test_a_missing_compiler_and_sandbox_are_named(setup, capsys):
    with pytest.raises(SystemExit, match=r"no C\+\+ compiler"):
        setup()
    assert "apt install bubblewrap" in capsys.readouterr().out


def test_the_engine_is_built_once_and_again_only_on_request(setup, programs, tmp_path, capsys):
    programs({"c++": "echo 12", "nvcc": ""})
    engine, project = setup()
    assert "-DLLAVA_BUILD=OFF" in engine
    assert project.endswith("--editable .")
    assert "takes about" in capsys.readouterr().out
    assert setup() == []
    (engine,) = setup("--backend", "CUDA")
    assert "-DGGML_CUDA=ON" in engine
    (tools,) = setup("test")
    assert tools.endswith(".[test]")
    assert json.loads((tmp_path / ".venv/edgekit-setup.json").read_text())["built_from"] == "cuda"


@pytest.mark.parametrize("macro", ["__AMX_TILE__", "__AVX2__"])
def test_amx_is_left_out_where_the_compiler_would_use_it(setup, programs, macro):
    programs({"c++": f"echo '#define {macro} 1'"})
    assert ("-mno-amx-tile" in setup()[0]) == (macro == "__AMX_TILE__")


def test_a_prebuilt_wheel_needs_no_compiler(setup):
    assert "--only-binary llama-cpp-python --find-links wheels" in setup("--wheels", "wheels")[0]
    assert setup() == []


def test_a_failed_build_shows_its_log_and_is_tried_again(setup, programs, tmp_path):
    programs({"c++": "echo 12"})
    programs({"python": "echo 'error: no space'; exit 1"}, tmp_path / ".venv/bin")
    for _ in range(2):
        with pytest.raises(SystemExit, match="error: no space"):
            setup()


def test_a_mac_is_not_told_that_it_lacks_a_sandbox(monkeypatch):
    monkeypatch.setattr(bootstrap.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(bootstrap.shutil, "which", lambda name: "/usr/bin/git" if name == "git" else None)
    assert list(bootstrap.missing_programs()) == []
