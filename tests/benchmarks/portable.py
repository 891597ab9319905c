"""The portable engine beside this machine's own: `python -m tests.benchmarks.portable WHEEL`.

Both stay loaded and take short turns, and each turn of the portable one is compared with its neighbours.
"""

import argparse
import os
import tempfile
import zipfile
from pathlib import Path
from statistics import geometric_mean, median, quantiles
from unittest.mock import patch

from edgekit.engine.load_request import load_request
from edgekit.engine.process import EngineProcess, read_engine
from edgekit.model.header import read_header
from edgekit.profiles.layout import Overrides
from tests.benchmarks.measuring import row
from tests.benchmarks.speed import ours
from tests.standins.twin import write_named_twin
from tests.support import plan_here


def compare(path, unpacked, turns):
    load = load_request(path, plan_here(read_header(path), Overrides(context=4096, gpu_layers=0)))
    with patch.dict(os.environ, PYTHONPATH=str(unpacked)):
        variant, portable = read_engine()[1].cpu_variant, EngineProcess()
    assert variant, "That wheel is not a portable engine."
    with portable, EngineProcess() as native:
        for process in (native, portable):
            process.call(load)
        for phase, tokens in {"decode": 8, "prefill": 32}.items():
            ours(native, phase, tokens), ours(portable, phase, tokens)  # the first is slower
            pairs = [(ours(native, phase, tokens), ours(portable, phase, tokens)) for _ in range(turns + 1)]
            own, other = zip(*pairs, strict=True)
            low, ratio, high = quantiles(other[turn] / geometric_mean(own[turn : turn + 2]) for turn in range(turns))
            speeds = f"{median(other):.4g}", f"{median(own):.4g}"
            row(path.stem, variant, phase, *speeds, f"{ratio:.3f} ({low:.2f}-{high:.2f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("models", nargs="*", default=("frognano-iq2", "frognano-q4"), help="twins or GGUF files")
    parser.add_argument("--turns", type=int, default=12)
    options = parser.parse_args()
    row("Model", "Variant", "Phase", "Portable, tokens/s", "Native", "Median ratio (quartiles)")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(options.wheel) as wheel:
        wheel.extractall(unpacked := Path(folder, "engine"))
        for name in options.models:
            path = Path(name) if name.endswith(".gguf") else write_named_twin(Path(folder), name)
            compare(path, unpacked, options.turns)


if __name__ == "__main__":
    main()
