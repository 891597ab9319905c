"""Seconds for each solved task, on edgekit's engine and through --base-url on llama-server. Needs a real model."""

import argparse
import json
import os
import tempfile
import timeit
import warnings
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from unittest import mock

import numpy as np

from edgekit.agent import events
from edgekit.chat.remote import RemoteBackend
from edgekit.engine.load_request import load_request
from edgekit.evaluation import attempt
from edgekit.evaluation.environment import TaskEnv
from edgekit.evaluation.method import EvalMethod
from edgekit.evaluation.scratch import reserved_scratch
from edgekit.evaluation.task import TIERS, find_tasks
from edgekit.evaluation.validation import validate_task
from edgekit.model import catalog, remote
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.profiles.layout import Overrides
from edgekit.session.session import Session
from tests.benchmarks.agent.server import serving
from tests.benchmarks.measuring import row
from tests.support import plan_here

PHASES = ("load", "sandbox", "prefill", "decode", "tests")
_TOKENS_OF = {"prefill": "read", "decode": "written"}
_NGRAM = "--spec-type", "ngram-simple"
SERVER_OPTIONS = {
    "plain": (),
    "ngram": _NGRAM,
    # The best lengths for the replies to the dev half, at this CPU's batch costs.
    "tuned": (*_NGRAM, "--spec-ngram-simple-size-n", 8, "--spec-ngram-simple-size-m", 15),
}
_OVERRIDES = Overrides(4096)
_STARTS = dict.fromkeys((events.Piece, events.Prefill), "prefill") | {events.TestRun: "tests", events.Done: None}
_STARTS |= dict.fromkeys((events.Text, events.Reasoning), "decode")


@dataclass(frozen=True)
class Column:
    overrides: Overrides = _OVERRIDES
    server: tuple | None = None  # llama-server's options; None for edgekit's engine


class Clock:
    """Gives each second to one phase. `sandbox` has all that is not the model or the tests."""

    def __init__(self):
        self.seconds, self._phase, self._since = Counter(), None, perf_counter()

    def enter(self, phase):
        self.seconds[self._phase] += (now := perf_counter()) - self._since
        self._phase, self._since = phase, now


def timed_session(clock):
    class Timed(Session):
        def __init__(self, model, options):
            clock.enter("sandbox")
            super().__init__(model, options)
            clock.enter(None)  # the evaluation's own checks

        def _load(self, plans):
            clock.enter("load")
            super()._load(plans)
            clock.enter("sandbox")

        def ask(self, *arguments):
            for event in super().ask(*arguments):
                clock.enter(_STARTS.get(type(event), "sandbox"))
                yield event

    return Timed


def counting_exactly(server):
    """With the server's tokenizer, both engines get the same seeds and token limits, and are counted alike."""

    def count(_backend, text, *, add_special=False):
        return len(server.post("/tokenize", content=text, add_special=add_special)["tokens"])

    def measure(backend, request):
        return count(backend, server.post("/apply-template", **backend._body(request, 0))["prompt"], add_special=True)

    return mock.patch.multiple(RemoteBackend, count=count, measure=measure)


def solve(column, given, env, validation):
    """Either engine is started anew for each task, as by `edgekit run`."""
    clock, model, server = Clock(), given.model, None
    method = EvalMethod(8, seed=given.seed, overrides=column.overrides, strategy="guided", tries=4)
    model.read_bytes()  # into the page cache, for both alike
    with ExitStack() as stack:
        if column.server is not None:
            header = read_header(model)
            sampling = catalog.defaults_for(header).sampling
            options = ["--temp", sampling.temperature, "--top-p", sampling.top_p, "--top-k", sampling.top_k]
            options += ["--min-p", sampling.min_p, "--samplers", "top_k;temperature;top_p;min_p", "--metrics"]
            load = load_request(model, plan_here(header, column.overrides))
            clock.enter("load")
            server = stack.enter_context(serving(given.llama_server, load, *options, *column.server))
            stack.enter_context(counting_exactly(server))
            model = remote.connect(server.url, None)
        stack.enter_context(mock.patch.object(attempt, "Session", timed_session(clock)))
        one, evidence = attempt.make_attempt(model, env, validation, method, given.seed, lambda _step: None)
        # A stream that is closed at the end of the code block brings no counts.
        read = server.metric("prompt_tokens_total") if server else one.prompt_tokens
    counts = {"solved": one.solved, "read": read, "written": one.generated_tokens}
    return counts | {phase: clock.seconds[phase] for phase in PHASES}, evidence


def totals_of(results):
    return {key: sum(one[key] for one in results) for key in ("solved", "read", "written", *PHASES)}


def seconds(total):
    return sum(map(total.get, PHASES))


def ratio_for_each_solved(ours, theirs):
    return seconds(ours) / (ours["solved"] or np.nan) * theirs["solved"] / seconds(theirs)


def ratio_for_the_same_tokens(ours, theirs):
    """Rounding soon makes the replies differ. This takes out the luck of who needed more of them."""
    scaled = {phase: theirs[phase] * ours[tokens] / theirs[tokens] for phase, tokens in _TOKENS_OF.items()}
    return seconds(ours) / seconds(theirs | scaled)


def with_spread(ratio, ours, theirs):
    """The 95% interval comes from resampling the tasks, in pairs."""
    draws = [range(len(ours)), *np.random.default_rng(0).integers(len(ours), size=(2000, len(ours)))]
    ratios = [ratio(*(totals_of([own[at] for at in draw]) for own in (ours, theirs))) for draw in draws]
    return "{:.2f} ({:.2f}-{:.2f})".format(ratios[0], *np.nanpercentile(ratios, [2.5, 97.5]))


def limits(shape):
    """Tokens a second at the rate at which PyTorch multiplies int8 matrices here, and at which numpy reads memory."""
    import torch  # slow to import

    side, large = 2048, np.ones((2**14, 2**14), np.float32)
    with warnings.catch_warnings(action="ignore"):  # it is deprecated
        layer, rows = torch.ao.nn.quantized.dynamic.Linear(side, side), torch.rand(side, side)
    multiplies = side**3 / min(timeit.repeat(lambda: layer(rows), number=1, repeat=40))
    bandwidth = large.nbytes / min(timeit.repeat(lambda: large @ large[0], number=1, repeat=40))
    in_layers = sum(shape.computed_weights.values()) - shape.vocabulary * shape.hidden
    return multiplies / in_layers, bandwidth / shape.weight_bytes


def report(results, model):
    ours, totals = results["edgekit"], list(map(totals_of, results.values()))

    def for_each_solved(name, *keys):
        row(name, *(f"{sum(map(total.get, keys)) / (total['solved'] or np.nan):,.1f}" for total in totals))

    row("For each solved task", *results)
    row("Solved", *(f"{total['solved']} of {len(ours)}" for total in totals))
    for_each_solved("Seconds", *PHASES)
    for phase in PHASES:
        for_each_solved(f"- {phase}", phase)
    for_each_solved("Tokens read", "read")
    for_each_solved("Tokens written", "written")
    for name, ratio in (("beside it", ratio_for_each_solved), ("for the same tokens", ratio_for_the_same_tokens)):
        row(f"edgekit's time, {name}", *(with_spread(ratio, ours, own) for own in results.values()))
    for (phase, tokens), limit in zip(_TOKENS_OF.items(), limits(read_shape(read_header(model))), strict=True):
        row(f"Tokens/s in {phase} (limit {limit:.1f})", *(f"{total[tokens] / total[phase]:.1f}" for total in totals))


def columns(given):
    found = {"edgekit": Column()}
    found |= {f"llama-server {kind}": Column(server=SERVER_OPTIONS[kind]) for kind in given.settings}
    return found | {f"edgekit {kind}": Column(replace(_OVERRIDES, kv_type=kind)) for kind in given.kv_types}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="for results and transcripts; a later run goes on from them")
    parser.add_argument("--llama-server", type=Path, required=True, help="built from the engine's own source")
    parser.add_argument("--settings", nargs="*", choices=SERVER_OPTIONS, default=["tuned"], help="of llama-server")
    parser.add_argument("--kv-types", nargs="*", default=[], help="adds a column of edgekit's with each")
    parser.add_argument("--only", action="append", help="tasks, as for `edgekit eval`; else held-out/*")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    named = columns(given)
    results = {name: [] for name in named}
    with tempfile.TemporaryDirectory() as os.environ["EDGEKIT_HOME"], reserved_scratch() as scratch:
        for number, task in enumerate(find_tasks(TIERS["easy"], given.only or ["held-out/*"])):
            with TaskEnv.set_up(task, scratch, "auto") as env:
                validation = validate_task(env, 1)
                for name in reversed(named) if number % 2 else named:  # so that drift favours none
                    file = given.folder / name / task.name / f"seed-{given.seed}" / "result.json"
                    if not file.exists():
                        figures, evidence = solve(named[name], given, env, validation)
                        evidence.save(file.parent)
                        file.write_text(json.dumps(figures), "utf-8")
                    results[name].append(json.loads(file.read_bytes()))
    report(results, given.model)


if __name__ == "__main__":
    main()
