"""Time and private memory on FrogNano's shape with random weights."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from tests import peer
from tests.benchmarks.measuring import EDGEKIT, measure, row
from tests.standins.full_size import save_random_frognano


def conversion(folder):
    save_random_frognano(folder / "checkpoint")
    print(f"{sum(path.stat().st_size for path in folder.glob('*/*.safetensors')) / 1e9:.2f} GB of weights")
    output = folder / "f16.gguf"
    script = (
        sys.executable,
        peer.source() / "convert_hf_to_gguf.py",
        "--outtype",
        "f16",
        "--no-mtp",
        "--outfile",
        output,
    )
    for name, argv in [("edgekit", (*EDGEKIT, "convert", "-o", output)), ("convert_hf_to_gguf.py", script)] * 2:
        run = measure(*argv, folder / "checkpoint")
        row(name, f"{run.seconds:.0f} s", f"{run.private_mib:,} MiB", f"{output.stat().st_size / 1e9:.2f} GB")
        output.unlink()


def quantization(folder, layers):
    save_random_frognano(folder / "checkpoint", layers)
    argv = (*EDGEKIT, "quantize", folder / "checkpoint", "--type", "IQ2_M", "-o", folder / "q.gguf", "--json")
    dry = measure(*argv, "--dry-run")
    expected = json.loads(dry.stdout)["forecast"]
    row(f"forecast, in {dry.seconds:.0f} s", f"{expected['seconds']} s", f"{expected['memory_bytes'] // 2**20:,} MiB")
    run = measure(*argv)
    row(f"{layers} layers", f"{run.seconds:.0f} s", f"{run.private_mib:,} MiB", json.loads(run.stdout)["quality"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["convert", "quantize"])
    parser.add_argument("--layers", type=int, default=4, help="for quantize; FrogNano has 32")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.step == "convert":
            conversion(Path(scratch))
        else:
            quantization(Path(scratch), arguments.layers)
