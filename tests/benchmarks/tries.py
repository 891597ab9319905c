"""Four guided tries at one piece, in turn and in parallel, beside one try. Needs a real model."""

import argparse
import os
import tempfile
from collections import deque
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from unittest import mock

import numpy as np

from edgekit.chat.local import LocalBackend
from edgekit.engine.protocol import Generate
from edgekit.evaluation.attempt import make_attempt
from edgekit.evaluation.environment import TaskEnv
from edgekit.evaluation.method import EvalMethod
from edgekit.evaluation.scratch import reserved_scratch
from edgekit.evaluation.task import TIERS, find_tasks
from edgekit.evaluation.validation import validate_task
from edgekit.model.catalog import Sampling
from edgekit.profiles.layout import Overrides
from edgekit.session.guided_repair import CHANCE_AFTER_A_MISS, CHANCE_OF_A_RETRY
from tests.benchmarks.measuring import row

# The chance of a later try that each of the four requests names.
WAYS = {
    "in turn": None,
    "by the cost model": (CHANCE_OF_A_RETRY, *[CHANCE_AFTER_A_MISS] * 3),
    "always in parallel": (np.inf,) * 4,
}
_complete = LocalBackend.complete


def timed(backend, first, chances, stop):
    """The seconds until each reply is whole, from an empty cache."""
    deque(backend.generate(Generate([0], 0, Sampling()), stop), maxlen=0)
    seeds, started = (first.settings.seed, *first.later_seeds), perf_counter()
    for at, seed in enumerate(seeds):
        later = {"later_seeds": seeds[at + 1 :], "chance_of_later": chances[at]} if chances else {"later_seeds": ()}
        deque(_complete(backend, replace(first, settings=replace(first.settings, seed=seed), **later), stop), maxlen=0)
        yield perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--every", type=int, default=3, help="of the held-out tasks")
    given, seconds = parser.parse_args(), {way: [] for way in WAYS}

    def measure_and_stop(backend, request, stop):
        for way, chances in WAYS.items():
            backend.engine._process.close()  # or drafts would come from the last way's replies
            seconds[way].append(list(timed(backend, request, chances, stop)))
        stop.set()
        return _complete(backend, request, stop)

    method = EvalMethod(8, seed=0, overrides=Overrides(4096), strategy="guided", tries=4)
    with (
        tempfile.TemporaryDirectory() as os.environ["EDGEKIT_HOME"],
        reserved_scratch() as scratch,
        mock.patch.object(LocalBackend, "complete", measure_and_stop),
    ):
        for task in find_tasks(TIERS["easy"], ["held-out/*"])[:: given.every]:
            with TaskEnv.set_up(task, scratch, "auto") as env:
                make_attempt(given.model, env, validate_task(env, 1), method, 0, lambda _step: None)
    one = np.array(seconds["in turn"])[:, 0]
    row("Tries", "Seconds to the first", "To the fourth", "Beside one try alone", "Range by task")
    for way, times in seconds.items():
        first, *_, last = np.array(times).T
        ratios = last / one
        spread = f"{ratios.min():.2f}-{ratios.max():.2f}"
        row(way, f"{first.mean():.1f}", f"{last.mean():.1f}", f"{last.sum() / one.sum():.2f}", spread)


if __name__ == "__main__":
    main()
