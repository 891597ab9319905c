"""Our engine beside llama-bench, on the twins: `python -m tests.benchmarks.speed`.

Both run on the same libraries with the same settings, in turns. Ours also samples, detokenizes and streams each token.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from edgekit.bench.measure import Workload, time_turns
from edgekit.engine.fitting import load_request, plan_here
from edgekit.engine.process import EngineProcess
from edgekit.model.header import read_header
from edgekit.profiles.layout import Pins
from tests import peer
from tests.standins.twin import write_named_twin

TWINS = ("frognano-iq2", "frognano-q4", "nanbeige-q4", "fastcontext-q4")


def theirs(program, load, workload):
    options = {"-m": load.path, "-t": load.threads, "-ub": load.ubatch, "-ngl": load.gpu_layers, "-fa": "on"}
    options |= {"-lm": "mmap" if load.mmap else "none", "-ctk": load.kv_type, "-ctv": load.kv_type}
    options |= {"-r": workload.repeats, "-p": workload.prompt, "-n": workload.decode, "-o": "json"}
    words = [str(word) for pair in options.items() for word in pair]
    done = subprocess.run([program, *words], capture_output=True, check=True)
    return [median(test["samples_ts"]) for test in json.loads(done.stdout)]


def ours(plan, load, workload):
    """llama-bench decodes in an empty context, so this does too."""
    with EngineProcess() as process:
        process.call(load)
        (reading,) = time_turns(process, load, plan.shape.vocabulary, replace(workload, decode=1))
        (writing,) = time_turns(process, load, plan.shape.vocabulary, replace(workload, prompt=1))
    return reading.prefill_tps, writing.decode_tps


def compare(path, program, rounds):
    plan = plan_here(read_header(path), Pins(context=4096))
    load = load_request(path, plan)
    workload = Workload((0,), 512, 128, 5) if plan.layout.gpu_layers else Workload((0,), 128, 16, 2)
    runs = {"edgekit": [], "llama-bench": []}
    for index in range(rounds):
        for name in sorted(runs, reverse=index % 2 == 1):  # neither always goes first
            runs[name].append(ours(plan, load, workload) if name == "edgekit" else theirs(program, load, workload))
    for column, phase in enumerate(("prefill", "decode")):
        mine, peers = ([run[column] for run in runs[name]] for name in runs)
        print(
            f"| {path.stem} | {phase} | {median(mine):.4g} ({min(mine):.4g}-{max(mine):.4g}) "
            f"| {median(peers):.4g} ({min(peers):.4g}-{max(peers):.4g}) | {median(mine) / median(peers):.3f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("twins", nargs="*", default=TWINS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--llama-bench", type=Path, help="else it is built against the installed engine")
    options = parser.parse_args()
    program = options.llama_bench or peer.tool("bench")
    print("| Twin | Phase | edgekit, tokens/s | llama-bench | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.twins:
            compare(write_named_twin(Path(folder), name), program, options.rounds)


if __name__ == "__main__":
    main()
