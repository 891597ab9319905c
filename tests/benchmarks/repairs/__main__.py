"""Both strategies beside a direct baseline, on the easy tier. Needs a real model; see docs/benchmarks.md."""

import argparse
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from edgekit.evaluation.attempt import make_attempt
from edgekit.evaluation.environment import TaskEnv
from edgekit.evaluation.method import EvalMethod
from edgekit.evaluation.scratch import reserved_scratch
from edgekit.evaluation.task import TIERS, find_tasks
from edgekit.evaluation.validation import validate_task
from edgekit.profiles.layout import Overrides
from tests.benchmarks.measuring import row
from tests.benchmarks.repairs import direct

COLUMNS = ("tools", "guided", "direct")
FIGURES = ("solved", "steps", "read", "written", "seconds")


def attempt(column, model, env, validation, method, folder):
    folder.mkdir(parents=True, exist_ok=True)
    if column == "direct":
        *figures, said = direct.solve(model, env, validation, method)
        (folder / "transcript.txt").write_text("\n\n-----\n\n".join(said), "utf-8")
    else:
        one, evidence = make_attempt(
            model, env, validation, replace(method, strategy=column), method.seed, lambda _: None
        )
        evidence.save(folder)
        figures = one.solved, one.steps, one.prompt_tokens, one.generated_tokens, one.seconds
    (folder / "result.json").write_text(json.dumps(dict(zip(FIGURES, figures, strict=True))), "utf-8")


def report(results):
    row("", *results)
    totals = [{key: sum(one[key] for one in own) for key in FIGURES} for own in results.values()]
    row("Solved", *(f"{total['solved']} of {len(own)}" for total, own in zip(totals, results.values(), strict=True)))
    row("Model turns", *(total["steps"] for total in totals))
    costs = {"Seconds": lambda one: one["seconds"], "Tokens": lambda one: one["read"] + one["written"]}
    for name, cost in costs.items():
        row(f"{name} for each solved task", *(f"{cost(t) / t['solved']:,.0f}" if t["solved"] else "-" for t in totals))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="for results and transcripts; a later run goes on from them")
    parser.add_argument("--only", action="append", help="tasks, as for `edgekit eval`; else held-out/*")
    parser.add_argument("--column", action="append", choices=COLUMNS)
    parser.add_argument("--max-steps", type=int, default=8, help="for each try")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    method = EvalMethod(given.max_steps, seed=given.seed, overrides=Overrides(4096, threads=given.threads), tries=4)
    results = {column: [] for column in given.column or COLUMNS}
    with tempfile.TemporaryDirectory() as os.environ["EDGEKIT_HOME"], reserved_scratch() as scratch:
        for task in find_tasks(TIERS["easy"], given.only or ["held-out/*"]):
            with TaskEnv.set_up(task, scratch, "auto") as env:
                validation = validate_task(env, 1)
                for column, own in results.items():
                    folder = given.folder / column / task.name / f"seed-{given.seed}"
                    if not (folder / "result.json").exists():
                        attempt(column, given.model, env, validation, method, folder)
                    own.append(json.loads((folder / "result.json").read_bytes()))
                    print(task.name, column, own[-1], flush=True)
    report(results)


main()
