"""Check edgekit on this machine's GPU, and write a report: `python -m tests.benchmarks.gpu [MODEL.gguf]...`.

It compares logits with the CPU's, and plans with measured memory when only 4, 6 and 8 GB are free. Then it benchmarks
beside llama-bench. Without a model it uses twins. `edgekit bench --import` reads the report, which names the hardware,
but no file or folder.
"""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

import msgspec

from edgekit.bench.cases import BenchJob, now
from edgekit.bench.measure import Workload
from edgekit.engine import agreement
from edgekit.engine.crash import EngineError
from edgekit.engine.load_request import load_request
from edgekit.engine.machine import this_machine
from edgekit.engine.memory_probe import MemoryProbe
from edgekit.engine.process import EngineProcess
from edgekit.model import random_model
from edgekit.model.header import read_header
from edgekit.profiles import measurements
from edgekit.profiles.confirm import confirm
from edgekit.profiles.layout import Overrides
from edgekit.profiles.library import named_profile
from edgekit.profiles.planner import plan_shape
from edgekit.system.display import MIB
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import unreported
from tests import peer
from tests.benchmarks import speed
from tests.benchmarks.measuring import row
from tests.standins.twin import write_named_twin
from tests.support import plan_here

# Through ggml, so that it works on every back end. The memory is written to, or a driver might not commit it.
HOLD = """
import sys
from ctypes import c_size_t, c_uint8, c_void_p
from edgekit.engine.native import devices, library
library.load_backends()
name, leave = sys.argv[1], int(sys.argv[2])
kind = library.bind("ggml_backend_dev_buffer_type", c_void_p, c_void_p)(devices.by_name(name.encode()))
allocate = library.bind("ggml_backend_buft_alloc_buffer", c_void_p, c_void_p, c_size_t)
excess = devices.free_bytes(name) - leave
while excess > 0 and (buffer := allocate(kind, min(excess, 2**28))):
    library.bind("ggml_backend_buffer_clear", None, c_void_p, c_uint8)(buffer, 1)
    excess -= 2**28
print("held", flush=True)
sys.stdin.read()
"""


def is_software(gpu):
    return "llvmpipe" in gpu.name


@contextmanager
def leaving(gpu, free_bytes):
    """This machine with only so much of its GPU free. Memory that it shares with the system is not really held."""
    is_shared = gpu.unified or is_software(gpu)
    argv = [sys.executable, "-c", HOLD, gpu.device, str(2**62 if is_shared else free_bytes)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as holder:
        assert b"held\n" in iter(holder.stdout.readline, b""), "The GPU's memory could not be held back."
        machine = this_machine()
        yield machine.less(gpu_bytes=max(0, machine.gpu.memory_bytes - free_bytes))


def check_logits(path, name):
    for kv_type in ("f16", "q8_0"):
        header = read_header(path)
        plan = plan_here(header, Overrides(256, kv_type=kv_type))
        error = agreement.logit_error(load_request(path, plan), range(100, 170))
        passed = error <= agreement.MAX_ERROR and plan.layout.gpu_layers > 0
        row(name, plan.summary, f"{error:.1%}", "ok" if passed else "FAILED")
        yield {"model": name, "layout": asdict(plan.layout), "error": error, "passed": passed}


def check_memory(path, name, machine, context):
    """Run the plan to the end of its context, where scratch buffers are largest. Gives the result and the run."""
    with MemoryProbe() as probe:
        estimate = plan_shape(probe.shape(read_header(path)), machine, Overrides(context))
        plan = confirm(probe, path, estimate)
    layout, gpu = plan.layout, machine.gpu
    result = {"model": name, "free_bytes": gpu.memory_bytes, "layout": asdict(layout), "planned": asdict(plan.device)}
    result |= {"estimated": asdict(estimate.device), "driver_bytes": gpu.driver_bytes}
    if not (plan.fits and layout.gpu_layers):
        row(name, f"{gpu.memory_bytes / MIB:,.0f}", "nothing fits", "", "", "")
        return result | {"passed": None}, None
    depths = tuple(sorted({0, max(0, layout.context - 2 * layout.ubatch)}))
    workload = Workload(depths, layout.ubatch, 32, 1).within(layout.context)
    try:
        run = BenchJob(name, path, plan, workload).run(unreported)
    except EngineError as error:
        row(name, f"{gpu.memory_bytes / MIB:,.0f}", plan.summary, "", "", f"FAILED: {error}")
        return result | {"passed": False, "error": str(error).replace(str(path), name)}, None
    peak = run.gpu_bytes + gpu.driver_bytes
    passed = None if is_software(gpu) else peak <= plan.device.total  # its figure is the whole system's
    sizes = [f"{size / MIB:,.0f}" for size in (gpu.memory_bytes, plan.device.total, peak)]
    row(name, sizes[0], plan.summary, *sizes[1:], {True: "ok", False: "FAILED", None: "not comparable"}[passed])
    return result | {"peak_bytes": peak, "passed": passed}, run


def check_speed(path, name, program, turns):
    """One program after the other, since a small GPU has no room for both."""
    load = load_request(path, plan_here(read_header(path), Overrides(context=4096)))
    for phase, tokens in {"prefill": 512, "decode": 128}.items():
        theirs = median(speed.theirs(program, load, phase, tokens, turns, 1))
        with EngineProcess() as process:
            process.call(load)
            ours = median([speed.ours(process, phase, tokens) for _ in range(1 + turns)][1:])
        row(name, phase, f"{ours:.4g}", f"{theirs:.4g}", f"{ours / theirs:.3f}")
        yield {"model": name, "phase": phase, "edgekit": ours, "llama_bench": theirs}


def run_checks(options, folder, report, runs):
    gpu = this_machine().gpu
    if not gpu:
        sys.exit("The engine uses no GPU here. Run `edgekit doctor` to see why.")
    report["gpu"] = asdict(replace(gpu, device=None))
    real = {path: f"{(header := read_header(path)).name} {header.file_type}" for path in options.models}
    models = real or {write_named_twin(folder, name): f"{name} twin" for name in options.twins}

    row("Model", "Plan", "Error of the logits", "")
    random_model.write_random_model(small := folder / "random.gguf")
    for path, name in {small: "random weights", **real}.items():  # a twin's logits are all zero
        report["logits"] += check_logits(path, name)

    row("Model", "MiB free", "Plan", "MiB planned", "MiB measured", "")
    sizes = {min(named_profile(f"gpu-{size}gb").budget_bytes, gpu.memory_bytes) for size in options.sizes}
    for size in sorted(sizes):
        with leaving(gpu, size) as machine:
            for path, name in models.items():
                result, run = check_memory(path, name, machine, options.ctx)
                report["memory"].append(result)
                runs += [run] if run else []

    if options.turns:
        program = options.llama_bench or peer.tool("bench")
        row("Model", "Phase", "edgekit, tokens/s", "llama-bench", "Ratio")
        for path, name in models.items():
            report["speed"] += check_speed(path, name, program, options.turns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=lambda text: Path(text).expanduser().absolute(), metavar="MODEL")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-report.json"))
    parser.add_argument("--twins", nargs="+", default=speed.TWINS)
    parser.add_argument("--sizes", nargs="+", type=int, choices=(4, 6, 8), default=(4, 6, 8), metavar="GB")
    parser.add_argument("--ctx", type=int, help="else the longest that fits")
    parser.add_argument("--turns", type=int, default=4, help="beside llama-bench; 0 leaves that out")
    parser.add_argument("--llama-bench", type=Path, help="else it is compiled, from a download of llama.cpp's source")
    options = parser.parse_args()
    report = {"date": now(), "edgekit": version("edgekit"), "system": platform.platform()}
    report |= {"logits": [], "memory": [], "speed": []}
    runs = []
    try:
        with tempfile.TemporaryDirectory() as folder:
            run_checks(options, Path(folder), report, runs)
    except EdgekitError as error:
        sys.exit(str(error))
    finally:
        if "gpu" in report:  # what was done before a failure or Ctrl+C is worth sending too
            content = {"version": measurements.VERSION, "measurements": msgspec.to_builtins(runs), "gpu_check": report}
            options.output.write_text(json.dumps(content, indent=1), "utf-8")
            print(f"Wrote {options.output}")
    sys.exit(not runs or any(result["passed"] is False for result in (*report["logits"], *report["memory"])))


if __name__ == "__main__":
    main()
