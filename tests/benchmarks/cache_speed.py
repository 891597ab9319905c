"""What a q8_0 cache costs a CPU in speed, deep in a context, on an eighth of FrogNano's twin."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Generate, Load
from edgekit.model.catalog import Sampling
from edgekit.profiles.host import read_host
from tests.benchmarks.measuring import row
from tests.standins.twin import SHAPES, SIZES, write_twin

_STEP = 1024  # tokens that each engine reads in its turn
_DECODED = 32


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=8192)
    depth, whole = parser.parse_args().depth, SHAPES["frognano"]
    with tempfile.TemporaryDirectory() as folder, EngineProcess() as plain, EngineProcess() as quantized:
        shape = replace(whole, layers=whole.layers // 8, vocab=whole.vocab // 8)
        write_twin(path := Path(folder, "twin.gguf"), shape, *SIZES["q4"], None)
        for engine, kv_type in ((plain, "f16"), (quantized, "q8_0")):
            engine.call(Load(path, depth + _STEP, read_host().cores, 128, kv_type, mmap=False))
        row("Up to tokens", "Prefill time, q8_0 beside f16", "Decode time")
        for length in range(_STEP, depth + 1, _STEP):
            request = Generate([5] * length, _DECODED, Sampling(), stop_at_eos=False)
            base, other = plain.call(request), quantized.call(request)
            ratios = other.prefill_seconds / base.prefill_seconds, other.decode_seconds / base.decode_seconds
            row(f"{length:,}", *(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
