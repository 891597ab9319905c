"""Our engine beside llama-bench, on the twins: `python -m tests.benchmarks.speed`.

Both run on the same libraries with the same settings. Ours also samples, detokenizes and streams each token. A shared
machine's speed drifts by a third within a minute, so both stay loaded and take short turns, and each of our turns is
compared with its neighbours. On both sides, the first run after a pause is slower and is left out.
"""

import argparse
import json
import random
import signal
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean, median, quantiles

from edgekit.engine.load_request import load_request
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Generate
from edgekit.model.catalog import Sampling
from edgekit.model.header import read_header
from edgekit.profiles.layout import Overrides
from tests import peer
from tests.benchmarks.measuring import row
from tests.standins.twin import write_named_twin
from tests.support import plan_here

PHASES = ("decode", "prefill")
TWINS = ("frognano-iq2", "frognano-q4", "nanbeige-q4", "fastcontext-q4")


def theirs(program, load, phase, tokens, repeats, turns):
    """A speed for each turn. llama-bench is stopped in its delay between tests, while the caller has the machine."""
    counts = ",".join([str(tokens)] * turns)
    options = {"-m": load.path, "-t": load.threads, "-ub": load.ubatch, "-ngl": load.gpu_layers, "-fa": "on"}
    options |= {"-lm": "mmap" if load.mmap else "none", "-ctk": load.kv_type, "-ctv": load.kv_type}
    options |= {"-p": counts, "-n": 0} if phase == "prefill" else {"-p": 0, "-n": counts}
    options |= {"-dev": load.device or "none", "-nopo": int(not load.op_offload), "--repack": int(not load.mmap)}
    options |= {"-r": 1 + repeats, "--delay": 1, "-o": "jsonl"}
    words = [str(word) for pair in options.items() for word in pair]
    with subprocess.Popen(
        [program.absolute(), "--no-warmup", *words],
        cwd=peer.LIBRARIES,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        for line in process.stdout:
            process.send_signal(signal.SIGSTOP)
            try:
                yield median(json.loads(line)["samples_ts"][1:])
            finally:
                process.send_signal(signal.SIGCONT)
    assert process.returncode == 0, f"llama-bench failed: {' '.join(words)}"


def ours(process, phase, tokens):
    """Like llama-bench, it starts each turn from an empty context."""
    prompt = tuple(random.choices(range(256), k=tokens if phase == "prefill" else 1))
    turn = process.call(Generate(prompt, 1 if phase == "prefill" else tokens + 1, Sampling(), stop_at_eos=False))
    if phase == "prefill":
        return turn.prompt_tokens_evaluated / turn.prefill_seconds
    return turn.tokens_decoded / turn.decode_seconds


def compare(path, program, turns, phases):
    load = load_request(path, plan_here(read_header(path), Overrides(context=4096)))
    repeats, sizes = (5, {"prefill": 512, "decode": 128}) if load.device else (1, {"decode": 8, "prefill": 32})
    with EngineProcess() as process:
        process.call(load)
        for phase in phases:
            tokens = sizes[phase]
            pairs = [
                (speed, median([ours(process, phase, tokens) for _ in range(1 + repeats)][1:]))
                for speed in theirs(program, load, phase, tokens, repeats, turns + 1)
            ]
            peers, mine = zip(*pairs, strict=True)
            ratios = [mine[turn] / geometric_mean(peers[turn : turn + 2]) for turn in range(turns)]
            low, ratio, high = quantiles(ratios)
            row(path.stem, phase, f"{median(mine):.4g}", f"{median(peers):.4g}", f"{ratio:.3f} ({low:.2f}-{high:.2f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("twins", nargs="*", default=TWINS)
    parser.add_argument("--turns", type=int, default=12)
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=PHASES)
    parser.add_argument("--llama-bench", type=Path, help="else it is built against the installed engine")
    options = parser.parse_args()
    program = options.llama_bench or peer.tool("bench")
    row("Twin", "Phase", "edgekit, tokens/s", "llama-bench", "Median ratio (quartiles)")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.twins:
            compare(write_named_twin(Path(folder), name), program, options.turns, options.phases)


if __name__ == "__main__":
    main()
