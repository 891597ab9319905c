"""edgekit's commands on a GPU, with no flag that asks for it."""

import json
import subprocess
import sys
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from edgekit.engine.engine import Engine
from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import AllLogits, Generate
from edgekit.model.catalog import Sampling
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.profiles import measurements
from edgekit.profiles.layout import Overrides
from edgekit.profiles.planner import plan_shape
from edgekit.quant.convert import convert
from edgekit.quant.imatrix import read_imatrix
from edgekit.quant.texts import bundled_calibration, held_out
from edgekit.system.display import MIB
from tests.standins import checkpoints
from tests.support import PROJECT, edgekit, json_lines


def run_task(model, repository, *options):
    done = edgekit("run", "Fix it.", "--model", model, "--repo", repository, "--json", *options)
    events = json_lines(done)
    assert done.returncode == 0, done.stderr
    assert events[-2]["tests"]["outcome"] == "passed"
    return next(event["plan"] for event in events if "plan" in event), done.stdout + done.stderr


@pytest.mark.parametrize(("options", "layers"), [((), 3), (("--gpu-layers", 2), 2)])
def test_a_task_is_solved_with_layers_on_the_gpu(fixing_parrot, repository, options, layers):
    assert run_task(fixing_parrot, repository, "--ctx", 8192, *options)[0]["gpu_layers"] == layers


def test_a_failed_allocation_ends_in_a_smaller_plan_and_a_finished_task(vulkan, fixing_parrot, repository, monkeypatch):
    first = json.loads(edgekit("plan", fixing_parrot, "--json").stdout)
    monkeypatch.setenv("GGML_VK_FORCE_MAX_BUFFER_SIZE", str(48 * MIB))
    plan, output = run_task(fixing_parrot, repository)
    assert "Memory ran out with the first plan" in output
    assert (plan["context"] < first["context"], plan["gpu_layers"] > 0) == (True, True)


def test_without_the_tests_variable_a_software_device_is_left_alone(machine, fixing_parrot, monkeypatch):
    monkeypatch.delenv("EDGEKIT_SOFTWARE_GPU", raising=False)
    layers = json.loads(edgekit("plan", fixing_parrot, "--json").stdout)["gpu_layers"]
    assert (layers == 0) == ("llvmpipe" in machine.gpu.name)


@pytest.fixture(scope="module")
def f16(tmp_path_factory):
    folder = tmp_path_factory.mktemp("f16")
    checkpoints.save_qwen35(folder / "checkpoint")
    return convert(str(folder / "checkpoint"), folder / "f16.gguf").header.path


def test_calibration_and_quality_agree_with_the_cpus(f16, tmp_path, monkeypatch):
    (tmp_path / "calibration.txt").write_text(bundled_calibration()[:1500], "utf-8")
    (tmp_path / "scored.txt").write_text(held_out()[:2400], "utf-8")

    def importance(name):
        options = ("--calibration", tmp_path / "calibration.txt", "--save-imatrix", tmp_path / f"{name}.imatrix")
        done = edgekit("quantize", f16, "--type", "Q4_K_M", "--fast", *options, "-o", tmp_path / f"{name}.gguf")
        assert done.returncode == 0, done.stderr
        return np.concatenate([*read_imatrix(tmp_path / f"{name}.imatrix", read_header(f16)).values()])

    def divergence():
        options = ("--base", f16, "--text", tmp_path / "scored.txt", "--json")
        return json.loads(edgekit("quality", tmp_path / "gpu.gguf", *options).stdout)["kl_mean"]

    on_gpu = importance("gpu"), divergence()
    monkeypatch.setenv("EDGEKIT_MEMORY_GPU", "1MiB")
    on_cpu = importance("cpu"), divergence()
    np.testing.assert_allclose(on_gpu[0], on_cpu[0], rtol=0.03)
    assert on_gpu[1] == pytest.approx(on_cpu[1], rel=0.1)
    assert on_gpu[1] != on_cpu[1]  # so it was not the CPU both times


def test_scoring_goes_on_with_fewer_layers_when_memory_runs_out(machine, vulkan, random_model, monkeypatch):
    header, told = read_header(random_model), []
    request = AllLogits(tuple(range(8)), clear_cache=True)
    with InstrumentedEngine(header, replace(machine, gpu=None), 4096, 512) as engine:
        expected = engine.call(request)
    monkeypatch.setenv("GGML_VK_FORCE_MAX_BUFFER_SIZE", str(MIB))
    with InstrumentedEngine(header, machine, 4096, 512, told.append) as engine:
        assert (engine.call(request) - expected).std() < 0.15 * expected.std()
    assert "Out of memory; going on with 3 layers" in told[0].stage


def test_a_failure_in_mid_conversation_keeps_the_context(machine, vulkan, random_model, monkeypatch):
    plan = plan_shape(read_shape(read_header(random_model)), machine, Overrides(4096, ubatch=8))
    with Engine(random_model, plan) as engine:
        engine._process.kill()
        monkeypatch.setenv("GGML_VK_FORCE_MAX_BUFFER_SIZE", str(MIB))  # as if another program had taken the memory
        *_, generation = engine.generate(Generate((1, 2, 3), 2, Sampling(), stop_at_eos=False), Event())
    assert (len(generation.tokens), engine.plan.layout.context) == (2, 4096)
    assert engine.plan.device.total < plan.device.total
    assert engine.plan.summary in engine.notices[0]


def test_bench_measures_the_gpu(machine, random_model):
    done = edgekit("bench", random_model, "--quick", "--repeats", 1, "--ctx", 256, "--json")
    (run,) = json.loads(done.stdout)["measurements"]
    assert (run["hardware"]["gpu"], run["layout"]["gpu_layers"]) == (machine.gpu.name, 5)


def test_the_gpu_check_writes_a_report_that_bench_imports(machine, random_model, tmp_path):
    options = ("--ctx", "256", "--sizes", "4", "--turns", "1", "-o", tmp_path / "report.json")
    argv = [sys.executable, "-m", "tests.benchmarks.gpu", random_model, *options]
    subprocess.run(argv, cwd=PROJECT, check=True)
    assert str(tmp_path.parent) not in (tmp_path / "report.json").read_text()
    speeds = json.loads((tmp_path / "report.json").read_text())["gpu_check"]["speed"]
    assert [row["phase"] for row in speeds if row["edgekit"] and row["llama_bench"]] == ["prefill", "decode"]
    assert "Imported 1 measurement" in edgekit("bench", "--import", tmp_path / "report.json").stderr
    assert measurements.saved().measurements[0].hardware.gpu == machine.gpu.name
