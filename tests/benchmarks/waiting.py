"""Seconds for each solved task, on edgekit's engine and through --base-url on llama-server. Needs a real model."""

import argparse
import json
import os
import tempfile
import timeit
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from unittest import mock

import numpy as np

from edgekit.agent import events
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
from edgekit.profiles.layout import NO_DRAFTING, Drafting, Overrides
from edgekit.session.session import Session
from tests.benchmarks.agent.server import serving
from tests.benchmarks.measuring import row
from tests.support import plan_here

PHASES = ("load", "sandbox", "prefill", "decode", "tests")
SERVER_OPTIONS = {
    "plain": (),
    "ngram": ("--spec-type", "ngram-simple"),
    # The best lengths for the replies to the dev half, at this CPU's batch costs.
    "tuned": ("--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 8, "--spec-ngram-simple-size-m", 15),
}
_OVERRIDES = Overrides(4096)
_STARTS = {events.Piece: "prefill", events.Text: "decode", events.Reasoning: "decode", events.TestRun: "tests"}


class Clock:
    """Gives each second to one phase. `sandbox` has all that is not the model or the tests."""

    def __init__(self):
        self.seconds, self._phase, self._since = Counter(), None, perf_counter()

    def enter(self, phase):
        self.seconds[self._phase] += (now := perf_counter()) - self._since
        self._phase, self._since = phase, now


def timed_session(clock, drafting):
    class Timed(Session):
        def __init__(self, model, options):
            clock.enter("sandbox")
            super().__init__(model, replace(options, drafting=drafting))
            clock.enter(None)  # the evaluation's own checks

        def _load(self, plans):
            clock.enter("load")
            super()._load(plans)
            clock.enter("sandbox")

        def ask(self, *arguments):
            for event in super().ask(*arguments):
                if not isinstance(event, events.Prefill):
                    clock.enter(None if isinstance(event, events.Done) else _STARTS.get(type(event), "sandbox"))
                yield event

    return Timed


def solve(engine, given, env, validation):
    """Either engine is started anew for each task, as by `edgekit run`."""
    clock, model, drafting = Clock(), given.model, NO_DRAFTING
    method = EvalMethod(8, seed=given.seed, overrides=_OVERRIDES, strategy="guided", tries=4)
    with ExitStack() as stack:
        if engine.startswith("llama-server"):
            header = read_header(model)
            sampling, load = catalog.defaults_for(header).sampling, load_request(model, plan_here(header, _OVERRIDES))
            options = ["--temp", sampling.temperature, "--top-p", sampling.top_p, "--top-k", sampling.top_k]
            options += ["--min-p", sampling.min_p, *SERVER_OPTIONS[engine.split()[1]]]
            clock.enter("load")
            model = remote.connect(stack.enter_context(serving(given.llama_server, load, *options)).url, None)
        elif engine != "edgekit":
            drafting = Drafting(draft_model=given.draft_model)
        stack.enter_context(mock.patch.object(attempt, "Session", timed_session(clock, drafting)))
        one, evidence = attempt.make_attempt(model, env, validation, method, given.seed, lambda _step: None)
    counts = {"solved": one.solved, "read": one.prompt_tokens, "written": one.generated_tokens}
    return counts | {phase: clock.seconds[phase] for phase in PHASES}, evidence


def seconds_for_each_solved(results):
    return sum(one[phase] for one in results for phase in PHASES) / (sum(one["solved"] for one in results) or np.nan)


def ratio_with_spread(ours, theirs):
    """The 95% interval comes from resampling the tasks, in pairs."""
    draws = np.random.default_rng(0).integers(len(ours), size=(2000, len(ours)))
    ratios = [
        seconds_for_each_solved([ours[at] for at in draw]) / seconds_for_each_solved([theirs[at] for at in draw])
        for draw in [range(len(ours)), *draws]
    ]
    return "{:.2f} ({:.2f}-{:.2f})".format(ratios[0], *np.nanpercentile(ratios, [2.5, 97.5]))


def limits(shape):
    """Tokens a second at the rate at which this machine multiplies F32 matrices, and at which it reads memory."""
    square, large = np.ones((2048, 2048), np.float32), np.ones((2**14, 2**14), np.float32)
    other = square.copy()  # with itself, numpy would take a short cut
    multiplies = len(square) ** 3 / min(timeit.repeat(lambda: square @ other, number=1))
    bandwidth = large.nbytes / min(timeit.repeat(lambda: large @ large[0], number=1))
    in_layers = sum(shape.computed_weights.values()) - shape.vocabulary * shape.hidden
    return multiplies / in_layers, bandwidth / shape.weight_bytes


def report(results, model):
    totals = [{key: sum(one[key] for one in own) for key in own[0]} for own in results.values()]

    def for_each_solved(name, *keys):
        row(name, *(f"{sum(map(total.get, keys)) / (total['solved'] or np.nan):,.1f}" for total in totals))

    row("For each solved task", *results)
    row("Solved", *(f"{total['solved']} of {len(results['edgekit'])}" for total in totals))
    for_each_solved("Seconds", *PHASES)
    for phase in PHASES:
        for_each_solved(f"- {phase}", phase)
    # A stream that is closed at the end of the code block brings no counts.
    for_each_solved("Tokens read (llama-server's are estimated)", "read")
    for_each_solved("Tokens written (likewise)", "written")
    row("edgekit's time, beside it", *(ratio_with_spread(results["edgekit"], own) for own in results.values()))
    rates = zip(("prefill", "decode"), ("read", "written"), limits(read_shape(read_header(model))), strict=True)
    for phase, tokens, limit in rates:
        row(f"Tokens/s in {phase} (limit {limit:.1f})", f"{totals[0][tokens] / totals[0][phase]:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="for results and transcripts; a later run goes on from them")
    parser.add_argument("--llama-server", type=Path, required=True, help="built from the engine's own source")
    parser.add_argument("--settings", nargs="*", choices=SERVER_OPTIONS, default=["tuned"], help="of llama-server")
    parser.add_argument("--draft-model", type=Path, help="adds a column of edgekit's with it")
    parser.add_argument("--only", action="append", help="tasks, as for `edgekit eval`; else held-out/*")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    engines = ["edgekit", *(f"llama-server {kind}" for kind in given.settings)]
    results = {engine: [] for engine in ([*engines, "edgekit with a draft model"] if given.draft_model else engines)}
    with tempfile.TemporaryDirectory() as os.environ["EDGEKIT_HOME"], reserved_scratch() as scratch:
        for number, task in enumerate(find_tasks(TIERS["easy"], given.only or ["held-out/*"])):
            with TaskEnv.set_up(task, scratch, "auto") as env:
                validation = validate_task(env, 1)
                for engine in reversed(results) if number % 2 else results:  # so that drift favours none
                    file = given.folder / engine / task.name / f"seed-{given.seed}" / "result.json"
                    if not file.exists():
                        figures, evidence = solve(engine, given, env, validation)
                        evidence.save(file.parent)
                        file.write_text(json.dumps(figures), "utf-8")
                    results[engine].append(json.loads(file.read_bytes()))
    report(results, given.model)


if __name__ == "__main__":
    main()
