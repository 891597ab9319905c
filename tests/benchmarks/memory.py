"""Planned against measured peak memory, on the twins: `python -m tests.benchmarks.memory`.

With `--leave MIB`, on an NVIDIA GPU: all but that much of its memory is held back, and each plan is run to the end of
its context.
"""

import argparse
import ctypes
import itertools
import json
import tempfile
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from edgekit.bench.measure import Workload, measure
from edgekit.engine.load_request import load_request
from edgekit.engine.memory_probe import MemoryProbe
from edgekit.engine.process import EngineError
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.profiles.layout import Overrides
from edgekit.profiles.planner import plan_shape
from edgekit.system.display import MIB
from tests.benchmarks.measuring import row
from tests.standins.twin import write_named_twin

CPU_GRID = [
    (f"{model}-{size}", Overrides(context, 0, kv_type))
    for model, longest in (("frognano", 131_072), ("nanbeige", 65_536), ("fastcontext", 65_536))
    for size, (kv_type, context) in zip(
        itertools.cycle(("iq2", "q4", "q4")), itertools.product(("f16", "q8_0"), (4096, 32_768, longest))
    )
]
GPU_GRID = [(name, Overrides()) for name in ("frognano-iq2", "frognano-q4", "nanbeige-q4", "fastcontext-q4")]


@contextmanager
def leaving(free_bytes):
    cuda, context, memory = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert not cuda.cuInit(0)
    assert not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    assert not cuda.cuCtxSetCurrent(context)
    assert not cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    assert not cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(free.value - free_bytes))
    try:
        yield
    finally:
        cuda.cuMemFree_v2(memory)


def compare(path, overrides):
    """The plan is the estimate alone, without the engine's confirmation."""
    with MemoryProbe() as probe:
        plan = plan_shape(read_shape(read_header(path)), probe.machine, overrides)
        buffers = probe.dry_load(load := load_request(path, plan))
    layout, gpu = plan.layout, plan.profile.gpu
    depths = (layout.context - 2 * layout.ubatch,) if plan.fully_offloaded else (0,)
    record = {"twin": path.stem, "layout": asdict(layout), "gpu": gpu and asdict(gpu), "buffers": asdict(buffers)}
    try:
        peaks = measure(load, plan.shape.vocabulary, Workload(depths, layout.ubatch, 4, 1)).peaks
    except EngineError as error:
        row(path.stem, plan.summary, error)
        return record
    figures = [(plan.host.total, peaks.ram_bytes)]
    if layout.gpu_layers:
        figures.insert(0, (plan.device.total, peaks.gpu_bytes + gpu.driver_bytes))
    cells = (f"{planned / MIB:,.0f} | {peak / MIB:,.0f} | {planned / peak - 1:+.1%}" for planned, peak in figures)
    row(path.stem, plan.summary, *cells)
    return record | {"peaks": asdict(peaks)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leave", type=int, nargs="+", metavar="MIB")
    parser.add_argument("--record", type=Path, metavar="FILE", help="append each run as a line of JSON")
    options = parser.parse_args()

    def run(grid):
        for name, overrides in grid:
            with tempfile.TemporaryDirectory() as folder:
                record = compare(write_named_twin(Path(folder), name), overrides)
            if options.record:
                with options.record.open("a") as file:
                    print(json.dumps(record), file=file)

    for mib in options.leave or ():
        with leaving(mib * MIB):
            run(GPU_GRID)
    if not options.leave:
        run(CPU_GRID)


if __name__ == "__main__":
    main()
