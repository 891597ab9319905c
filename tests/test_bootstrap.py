"""Setup's choices, with stand-in programs on the path. Every CI run does the real CPU build."""

import json
import platform
import shutil
import subprocess

import pytest

from edgekit import bootstrap
from edgekit.install import backends
from edgekit.install.engine import Build
from tests.support import PROJECT

NVIDIA = {"nvidia-smi": "[ $1 = -L ] && echo 'GPU 0: NVIDIA GeForce RTX 3050 (UUID: GPU-1)' || echo 8.6"}
# It logs its arguments, and leaves the library that a real install would.
PIP = """
echo "$CXXFLAGS $CMAKE_ARGS $*" >> {root}/calls
case "$CMAKE_ARGS" in *GGML_CUDA=ON*) echo cuda > {root}/built;; *LLAVA*) echo cpu > {root}/built;; esac
for word in "$@"; do case $before in --wheel-dir|--dest) : > $word/engine.whl;; esac; before=$word; done
case "$*" in *--force-reinstall*)
    read backend < {root}/built; /bin/rm -f {lib}/*; : > {lib}/libggml-${{backend:-cpu}}.so;;
esac
"""
LIBRARIES = ".venv/lib/python3/site-packages/llama_cpp/lib"
VULKAN = {"vulkaninfo": "echo 'deviceType = PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU'", "glslc": ""}


def vulkan_headers(prefix, release):
    for name in ("vulkan/vulkan_core.h", "spirv/unified1/spirv.hpp"):
        (path := prefix / "include" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#define VK_HEADER_VERSION {release}\n")


@pytest.fixture
def programs(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(backends, "_NVIDIA_FOLDERS", (str(tmp_path / "wsl"),))
    monkeypatch.setattr(backends, "_SYSTEM_PREFIXES", (tmp_path,))
    for name in ("CXX", "CXXFLAGS", "CMAKE_ARGS", "CUDACXX", "CUDAARCHS", "VULKAN_SDK", "CMAKE_PREFIX_PATH"):
        monkeypatch.delenv(name, raising=False)
    vulkan_headers(tmp_path, 309)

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
    (tmp_path / LIBRARIES).mkdir(parents=True)
    programs({"pip": "", "python": PIP.format(root=tmp_path, lib=tmp_path / LIBRARIES)}, tmp_path / ".venv/bin")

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
    assert backends.detect_backend(said.append) == backend
    assert [advice in line for line in said] == ([True] if advice else [])


def test_a_missing_compiler_and_sandbox_are_named(setup, capsys):
    with pytest.raises(SystemExit, match=r"no C\+\+ compiler"):
        setup()
    assert "apt install bubblewrap" in capsys.readouterr().out


def test_the_engine_is_built_once_and_again_only_on_request(setup, programs, tmp_path, capsys):
    programs({"c++": "echo 12", "nvcc": ""})
    engine, *_, project = setup()
    assert "-DLLAVA_BUILD=OFF" in engine
    assert project.endswith(f"--editable {tmp_path}")
    assert "takes about" in capsys.readouterr().out
    assert setup() == []
    assert "-DGGML_CUDA=ON" in setup("--backend", "CUDA")[0]
    assert setup("--backend", "cuda") == []
    (tools,) = setup("test")
    assert tools.endswith("[test]")
    assert json.loads((tmp_path / ".venv/edgekit-setup.json").read_text())["built_from"] == "cuda"


def test_asking_for_a_backend_rebuilds_if_pip_has_replaced_the_engine(setup, programs, tmp_path):
    programs({"c++": "echo 12", "nvcc": ""})
    setup("--backend", "cuda")
    (tmp_path / LIBRARIES / "libggml-cuda.so").rename(tmp_path / LIBRARIES / "libggml-cpu.so")
    assert "-DGGML_CUDA=ON" in setup("--backend", "cuda")[0]


def test_debian_12s_vulkan_headers_are_refused_before_the_build(setup, programs, tmp_path, monkeypatch):
    programs(VULKAN | {"c++": "echo 12"})
    vulkan_headers(tmp_path, 239)
    said = []
    assert (backends.detect_backend(said.append), "release 239" in said[0]) == ("cpu", True)
    with pytest.raises(SystemExit, match="needs 272 or later"):
        setup("--backend", "vulkan")
    assert (tmp_path / "calls").read_text() == ""
    vulkan_headers(tmp_path / "sdk", 341)
    monkeypatch.setenv("VULKAN_SDK", str(tmp_path / "sdk"))
    assert backends.detect_backend(said.append) == "vulkan"


def test_cuda_is_compiled_for_the_gpu_that_wsl2_shows_off_the_path(programs, tmp_path, monkeypatch):
    programs({"c++": "echo 12"})
    programs(NVIDIA | {"nvcc": "echo 'Cuda compilation tools, release 13.2, V13.2.51'"}, tmp_path / "wsl")
    assert backends.detect_backend(print) == "cuda"
    assert {"-DCMAKE_CUDA_ARCHITECTURES=86-real", "-DGGML_BACKEND_DL=ON"} <= set(Build("cuda").cmake_flags())
    assert ["gibberish" in caution for caution in Build("cuda").cautions()] == [True]
    assert not any("ARCHITECTURES" in flag for flag in Build("cuda", portable=True).cmake_flags())
    assert Build("cuda").variables()["CUDAToolkit_ROOT"] == str(tmp_path.resolve())
    monkeypatch.setenv("CUDAARCHS", "75")
    assert "-DCMAKE_CUDA_ARCHITECTURES=75" in Build("cuda").cmake_flags()


def test_a_part_of_the_cuda_toolkit_is_refused_before_the_build(setup, programs, tmp_path, monkeypatch):
    programs({"c++": "echo 12"})
    programs({"nvcc": ""}, tmp_path / "bin")
    monkeypatch.setenv("CUDACXX", str(tmp_path / "bin/nvcc"))
    for name in ("cuda_runtime.h", "cublas_v2.h"):
        (tmp_path / "include" / name).touch()
    with pytest.raises(SystemExit, match=r"lacks nvml\.h"):
        setup("--backend", "cuda")


def test_a_toolkit_that_does_not_know_the_gpu_is_passed_over(programs):
    programs(NVIDIA | {"nvcc": "echo release 11.0, compute_75 compute_80"})
    said = []
    assert (backends.detect_backend(said.append), "compute capability 8.6" in said[0]) == ("cpu", True)


def test_an_old_compiler_builds_for_one_processor(programs):
    programs({"c++": '[ "$1" != -mavxvnni ] && echo 9'})
    assert "-DGGML_BACKEND_DL=ON" not in Build("vulkan").cmake_flags()


def test_every_ggml_flag_is_one_of_its_options(llama_cpp_source, programs):
    programs({"c++": "echo 12"})
    flags = {flag for name in backends.BACKENDS for flag in Build(name, portable=True).cmake_flags()}
    names = {flag[2:].partition("=")[0] for flag in flags if flag.startswith("-DGGML")}
    options = (llama_cpp_source / "ggml/CMakeLists.txt").read_text("utf-8")
    assert ("GGML_CPU_ALL_VARIANTS" in names, [name for name in names if f"option({name} " not in options]) == (
        True,
        [],
    )


@pytest.mark.parametrize(("backend", "metal"), [("cpu", "OFF"), ("metal", "ON")])
def test_the_cpu_build_has_no_metal_though_the_binding_forces_it_on_a_mac(tmp_path, backend, metal):
    start = "cmake_minimum_required(VERSION 3.21)\nproject({} NONE)\n"
    forced = 'set(GGML_METAL "ON" CACHE BOOL "" FORCE)\nadd_subdirectory(inner)'
    (tmp_path / "CMakeLists.txt").write_text(start.format("binding") + forced)
    (tmp_path / "inner").mkdir()
    reported = 'option(GGML_METAL "" ON)\nmessage(STATUS "Metal is ${GGML_METAL}")'
    (tmp_path / "inner/CMakeLists.txt").write_text(start.format("llama.cpp") + reported)
    argv = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", *Build(backend).cmake_flags()]
    assert f"Metal is {metal}" in subprocess.run(argv, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("portable", [False, True])
def test_a_cuda_engine_looks_in_its_toolkit_unless_it_is_for_other_machines(tmp_path, portable):
    toolkit = tmp_path.resolve() / "my toolkit"
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.21)
        project(llama.cpp NONE)
        add_custom_target(ggml-cuda)
        set(CUDA_cudart_LIBRARY "{toolkit}/libcudart.so" CACHE FILEPATH "")
        file(GENERATE OUTPUT rpath CONTENT "$<TARGET_PROPERTY:ggml-cuda,INSTALL_RPATH>")""")
    argv = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", *Build("cuda", portable).cmake_flags()]
    subprocess.run(argv, capture_output=True, check=True)
    folders = (tmp_path / "build/rpath").read_text().split(";")
    assert (str(toolkit) in folders, "$ORIGIN/../../nvidia/cublas/lib" in folders) == (not portable, True)


@pytest.mark.parametrize("macro", ["__AMX_TILE__", "__AVX2__"])
def test_amx_is_left_out_where_the_compiler_would_use_it(setup, programs, macro):
    programs({"c++": f"echo '#define {macro} 1'"})
    assert ("-mno-amx-tile" in setup()[0]) == (macro == "__AMX_TILE__")


def test_a_prebuilt_wheel_needs_no_compiler(setup, tmp_path):
    with pytest.raises(SystemExit, match="does not exist"):
        setup("--wheels", str(tmp_path / "nowhere"))
    assert f"--no-index --find-links {tmp_path.as_uri()}" in setup("--wheels", str(tmp_path))[0]
    assert setup() == setup("--wheels", str(tmp_path)) == []
    (tmp_path / "lib").mkdir()
    for name in ("0.3.38-1cpu", "0.3.1", "0.3.38-1cuda"):
        (tmp_path / "lib" / f"llama_cpp_python-{name}-py3-none-linux_x86_64.whl").touch()
    with pytest.raises(SystemExit, match=r"several engines: \S+1cpu\S+, \S+1cuda\S+ Give"):
        setup("--wheels", str(tmp_path / "lib"))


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
