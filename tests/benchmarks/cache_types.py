"""What a smaller cache type costs: the KL divergence from an f16 cache, deep in a context. Needs a real model."""

import argparse
import inspect
from dataclasses import replace
from pathlib import Path

from edgekit.engine.logits import kl_divergences, log_probabilities
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import AllLogits, Load, Logits, Tokenize
from edgekit.profiles.host import read_host
from tests.benchmarks.measuring import row

_SCORED = 256  # tokens before each depth


def predictions(model, kv_type, depths, *, flash_attention=True):
    """On one long module of Python's, whose later parts refer to its earlier ones."""
    load = Load(model, max(depths), read_host().cores, _SCORED, kv_type, mmap=False, instrumented=True)
    with EngineProcess() as engine:
        engine.call(replace(load, flash_attention=flash_attention))
        tokens = tuple(engine.call(Tokenize((inspect.getsource(argparse),))))
        assert len(tokens) >= max(depths), f"the text has only {len(tokens):,} tokens"
        for depth in sorted(depths):
            engine.call(Logits(tokens[: depth - _SCORED]))
            yield log_probabilities(engine.call(AllLogits(tokens[depth - _SCORED : depth], clear_cache=False)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--types", nargs="+", default=["f16", "q8_0", "q4_0"])
    parser.add_argument("--depths", nargs="+", type=int, default=[1024, 4096, 8192])
    given = parser.parse_args()
    base = list(predictions(given.model, "f16", given.depths))
    row("Cache", *(f"KL at {depth:,} tokens" for depth in sorted(given.depths)))
    for kv_type in given.types:
        # The control: other kernels on the same cache show how much of the divergence is only rounding.
        other = predictions(given.model, kv_type, given.depths, flash_attention=kv_type != "f16")
        each = map(kl_divergences, base, other)
        row(kv_type, *(f"{kl.mean():.4f} ± {kl.std() / len(kl) ** 0.5:.4f}" for kl in each))


if __name__ == "__main__":
    main()
