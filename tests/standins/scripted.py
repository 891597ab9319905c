"""The real engine, with a script that chooses the tokens while the model does all the computing.

The script raises one score far above the others, so sampling, grammars and speculation run as they always do.
Run as a module, this is the engine's child process.
"""

import fcntl
import json
import math
import os
import runpy
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from unittest import mock

from edgekit.engine import process
from edgekit.engine.speculative import learned, speculator
from edgekit.engine.speculative.draft_length import DraftPolicy

_FOLDER = "SCRIPT_FOLDER"
_TOKENS_AT_A_TIME = 16


class Script:
    """A queue of turns, in a file: each reply of an engine takes the next."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._turns, self._times = self.folder / "turns.json", self.folder / "times.json"

    @property
    def turns(self):
        return json.loads(self._turns.read_bytes())

    def set(self, turns, partner=None):
        """With another script as `partner`, the two engines decode in alternation, so that both see the same drift."""
        self._turns.write_text(json.dumps(list(turns)))
        (self.folder / "partner").write_text(str(partner.folder) if partner else "")

    @property
    def times(self):
        """Of the last reply, in seconds: `computing` inside llama.cpp's graph, and `waiting` for the partner."""
        return json.loads(self._times.read_bytes())


@contextmanager
def scripted_engines(folder):
    """Engines that start inside this block follow the script."""
    Path(folder).mkdir(exist_ok=True)
    os.mkfifo(Path(folder, "arrivals"))
    with as_worker(folder):
        (script := Script(folder)).set([])
        yield script


def reckless_engines():
    """Engines that start inside this block sample freely, and take on every draft and later try whatever it costs."""
    return as_worker("")


@contextmanager
def as_worker(folder):
    usual = process._command
    worker = [sys.executable, "-P", "-m", __name__]
    variables = {_FOLDER: str(folder), "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])}
    with (
        mock.patch.object(process, "_command", lambda module: worker if module == "worker" else usual(module)),
        mock.patch.dict(process._CHILD_VARIABLES, variables),
    ):
        yield


class _Lockstep:
    """A barrier, then a lock: each engine decodes the same few tokens while the other waits."""

    def __init__(self, own, partner):
        self._own, self._partner = (os.open(folder / "arrivals", os.O_RDWR) for folder in (own, partner))
        self._lock = os.open(min(own, partner), os.O_RDONLY)

    def meet(self):
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        os.write(self._partner, b".")
        os.read(self._own, 1)
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def close(self):
        for descriptor in (self._own, self._partner, self._lock):
            os.close(descriptor)


def _follow(script):
    import llama_cpp

    from edgekit.engine.native import generate, reply, sampler

    decode, run, times = llama_cpp.llama_decode, generate.Generator.generate, {"computing": 0}

    def timed_decode(context, batch):
        started = perf_counter()
        status = decode(context, batch)
        llama_cpp.llama_synchronize(context)
        times["computing"] += perf_counter() - started
        return status

    def timed_generate(self, request):
        times.update(computing=0, waiting=0)
        partner = (script.folder / "partner").read_text()
        ScriptedSampler.lockstep = lockstep = partner and _Lockstep(script.folder, Path(partner))
        generation = run(self, request)
        if lockstep:
            lockstep.close()
        script._times.write_text(json.dumps(times))
        return generation

    class ScriptedSampler(sampler.Sampler):
        def __init__(self, model, request):
            super().__init__(model, replace(request, seed=0))
            text, *rest = script.turns
            script.set(rest)
            self._wanted, self._end = model.tokenize(text), model.tokenize("<|im_end|>")[0]
            self._count = 0

        def sample(self, logits, *, constrained):
            if self.lockstep and self._count % _TOKENS_AT_A_TIME == 0:
                started = perf_counter()
                self.lockstep.meet()
                times["waiting"] += perf_counter() - started
            logits[self._wanted[self._count] if self._count < len(self._wanted) else self._end] = 1000
            self._count += 1
            return super().sample(logits, constrained=constrained)

    llama_cpp.llama_decode, generate.Generator.generate = timed_decode, timed_generate
    reply.Sampler = ScriptedSampler


if __name__ == "__main__":
    if os.environ[_FOLDER]:
        _follow(Script(os.environ[_FOLDER]))
    else:
        DraftPolicy.draft_length = lambda self, regions, *_arguments, **_options: len(regions)
        DraftPolicy.parallel_pays = lambda self, _count: self.costs.knows_step_time
        learned._MIN_PROBABILITY, speculator._MAX_DEBT_IN_A_TURN = 0, math.inf
    runpy.run_module("edgekit.engine.native.worker", run_name="__main__")
