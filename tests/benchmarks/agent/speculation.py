"""Decoding with and without prompt lookup. Two engines take turns, because a shared machine's speed drifts."""

import signal
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from time import perf_counter

from edgekit.engine.protocol import Generate, SaveState, StateFile
from tests.benchmarks.agent.scripts import UNTUNED
from tests.benchmarks.agent.server import saying, serving
from tests.benchmarks.measuring import row

COPY_HEAVY = ("block edit", "rewrite")
_SLICE_SECONDS = 1


class Tally:
    def __init__(self):
        self._sums = defaultdict(lambda: [0, 0, 0])
        row("Turn", "Tokens", "Plain, tokens/s", "Speculating", "Ratio")

    def add(self, session, kind, *figures):
        self.show(f"{session}: {kind}", *figures)
        for group in ("copy-heavy turns" if kind in COPY_HEAVY else "other turns", f"{session}, all", "all turns"):
            self._sums[group] = [a + b for a, b in zip(self._sums[group], figures, strict=True)]

    def totals(self):
        for group, figures in self._sums.items():
            self.show(f"**{group}**", *figures)
        return self._sums["all turns"][1:]

    @staticmethod
    def show(name, tokens, plain, speculating):
        row(name, tokens, f"{tokens / plain:.2f}", f"{tokens / speculating:.2f}", f"{plain / speculating:.2f}")


def ours(stage):
    sessions = {name: stage.record(name) for name in UNTUNED}
    state, tally, prefill = StateFile(stage.scratch(), 2**40), Tally(), 0
    with stage.engine() as (plain, first), stage.engine() as (guessing, second), ThreadPoolExecutor() as pool:
        for name, recorded in ((name, one) for name, turns in sessions.items() for one in turns):
            request = replace(recorded.request, saved_states=(state.path,))
            first.set([""])
            prefill += plain.call(Generate(request.prompt[:-1], 1, request.sampling)).prefill_seconds
            assert plain.call(SaveState(state))  # so that the prompt is read once for both
            first.set([recorded.turn.text], partner=second)
            second.set([recorded.turn.text], partner=first)
            runs = [pool.submit(plain.call, replace(request, speculate=False)), pool.submit(guessing.call, request)]
            assert all(run.result().tokens == recorded.tokens for run in runs)
            pairs = zip(runs, (first, second), strict=True)
            seconds = [run.result().decode_seconds - script.times["waiting"] for run, script in pairs]
            tally.add(name, recorded.turn.kind, len(recorded.tokens), *seconds)
    without, speculating = (prefill + seconds for seconds in tally.totals())
    print(f"With {prefill:.0f} s of prefill: {without:.0f} s against {speculating:.0f} s, {without / speculating:.2f}x")


def theirs(stage):
    """The copy-heavy turns of one session. All the servers also pay for the grammar that scripts them."""
    turns = [one for one in stage.record("logger") if one.turn.kind in COPY_HEAVY]
    kinds = ("none", "ngram-simple", "ngram-mod")
    saving = "--slot-save-path", stage.folder  # so that the prompt is read once for all
    tallies = {kind: [] for kind in kinds}
    with (
        serving(stage.llama_server, stage.load, *saving) as plain,
        serving(stage.llama_server, stage.load, *saving, "--spec-type", kinds[1]) as simple,
        serving(stage.llama_server, stage.load, *saving, "--spec-type", kinds[2]) as modular,
    ):
        servers = plain, simple, modular
        for recorded in turns:
            prompt = list(recorded.request.prompt)
            plain.post("/completion", prompt=prompt[:-1], n_predict=0)
            for server, action in zip(servers, ("save", "restore", "restore"), strict=True):
                server.post(f"/slots/0?action={action}", filename="slot.state")
            body = {"prompt": prompt, "n_predict": len(recorded.tokens), "grammar": saying(recorded.tokens)}
            for kind, seconds in zip(kinds, _in_slices(servers, body), strict=True):
                tallies[kind].append(seconds)
    for kind in kinds[1:]:
        print(f"llama-server --spec-type {kind}")
        tally = Tally()
        for recorded, *seconds in zip(turns, tallies["none"], tallies[kind], strict=True):
            tally.add("logger", recorded.turn.kind, len(recorded.tokens), *seconds)
        tally.totals()


def _in_slices(servers, body):
    """How long each takes, running a second at a time while the others are stopped."""
    seconds = [0.0] * len(servers)
    with ThreadPoolExecutor() as pool:
        for server in servers:
            server.process.send_signal(signal.SIGSTOP)
        runs = [pool.submit(server.post, "/completion", **body) for server in servers]
        while unfinished := [index for index, run in enumerate(runs) if not run.done()]:
            for index in unfinished:
                started = perf_counter()
                servers[index].process.send_signal(signal.SIGCONT)
                if wait([runs[index]], _SLICE_SECONDS).not_done:
                    servers[index].process.send_signal(signal.SIGSTOP)
                seconds[index] += perf_counter() - started
    for server, run in zip(servers, runs, strict=True):
        server.process.send_signal(signal.SIGCONT)
        assert (run.result()["tokens_predicted"], run.result()["timings"]["prompt_n"] < 9) == (body["n_predict"], True)
    return seconds
