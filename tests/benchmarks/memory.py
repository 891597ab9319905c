"""Planned against measured peak memory, on the twins: `python -m tests.benchmarks.memory`."""

import argparse
import itertools
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from edgekit.bench.measure import Workload, measure
from edgekit.engine.crash import EngineError
from edgekit.engine.load_request import load_request
from edgekit.engine.memory_probe import MemoryProbe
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


def compare(path, overrides):
    """The plan is the estimate alone, without the engine's confirmation."""
    with MemoryProbe() as probe:
        plan = plan_shape(read_shape(read_header(path)), probe.machine, overrides)
        buffers = probe.dry_load(load := load_request(path, plan))
    layout = plan.layout
    record = {"twin": path.stem, "layout": asdict(layout), "buffers": asdict(buffers)}
    try:
        peaks = measure(load, plan.shape.vocabulary, Workload((0,), layout.ubatch, 4, 1)).peaks
    except EngineError as error:
        row(path.stem, plan.summary, error)
        return record
    planned, peak = plan.host.total, peaks.ram_bytes
    row(path.stem, plan.summary, f"{planned / MIB:,.0f}", f"{peak / MIB:,.0f}", f"{planned / peak - 1:+.1%}")
    return record | {"peaks": asdict(peaks)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", type=Path, metavar="FILE", help="append each run as a line of JSON")
    options = parser.parse_args()

    for name, overrides in CPU_GRID:
        with tempfile.TemporaryDirectory() as folder:
            record = compare(write_named_twin(Path(folder), name), overrides)
        if options.record:
            with options.record.open("a") as file:
                print(json.dumps(record), file=file)


if __name__ == "__main__":
    main()
