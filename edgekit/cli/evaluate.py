"""`edgekit eval`: how many tasks each model file solves."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click
import msgspec

from edgekit.cli import completion, options
from edgekit.cli.output import note, say, say_json, say_table, warn
from edgekit.profiles.layout import Overrides
from edgekit.session.options import StrategyChoice
from edgekit.system.display import counted, one_line
from edgekit.system.errors import RefusedError
from edgekit.system.progress import Info

if TYPE_CHECKING:
    from edgekit.ops.evaluate import EvalEvent, Outcome, Report


@click.command("eval")
@click.argument("names", nargs=-1, metavar="MODEL...", shell_complete=completion.models)
@click.option(
    "--tasks",
    "folder",
    type=options.UserPath(),
    metavar="DIR",
    help="A task in Harbor's format, or a folder of them; else edgekit's own.",
)
@click.option(
    "--tier",
    type=click.Choice(["standard", "easy"], case_sensitive=False),
    help="Which of edgekit's own tasks: the standard 20, unless you ask for the easy 30.",
)
@click.option("--only", multiple=True, metavar="NAME", help="Run just this task; * matches any text. May be repeated.")
@click.option(
    "--check", is_flag=True, help="Use no model: check that each task fails untouched and passes with its solution."
)
@click.option("--resume/--fresh", default=True, help="Keep the attempts that earlier runs finished, unless --fresh.")
@click.option(
    "--keep", type=options.UserPath(), metavar="DIR", help="Save each new attempt's events, patch and test output here."
)
@click.option("--attempts", type=click.IntRange(1, 100), default=1, metavar="N", help="Attempts at each task; else 1.")
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, metavar="N", help="The first attempt's seed; else 0.")
@click.option(
    "--max-steps", type=click.IntRange(min=1), default=50, metavar="N", help="Model turns in one attempt; else 50."
)
@options.strategy
@options.reasoning
@click.option(
    "--time-factor", type=float, default=1, metavar="X", help="Multiply the tasks' time limits, for a slow machine."
)
@click.option(
    "--sandbox",
    type=click.Choice(["auto", "bwrap", "seatbelt", "docker"], case_sensitive=False),
    default="auto",
    help="Where commands and tests run. Tasks never run without a sandbox.",
)
@options.base_url
@options.overrides
@options.reserve
@options.as_json
@options.text_only
def evaluate(
    names: tuple[str, ...],
    folder: Path | None,
    tier: str | None,
    only: tuple[str, ...],
    check: bool,
    resume: bool,
    keep: Path | None,
    attempts: int,
    seed: int,
    max_steps: int,
    strategy: StrategyChoice | None,
    tries: int | None,
    thinking: bool | None,
    thinking_budget: int | None,
    time_factor: float,
    sandbox: Literal["auto", "bwrap", "seatbelt", "docker"],
    base_url: str | None,
    overrides: Overrides,
    reserve: int,
    as_json: bool,
) -> None:
    """Count the tasks that each model file solves.

    MODEL is a GGUF file or a model's name; several are shown side by side. The agent tries each task, and tests that
    it cannot see grade its patch. The report gives tasks solved with a 95% interval, steps, tokens, malformed calls
    and time. Stop at any point: the same command goes on from there.

    The exit status is 0 whatever the score, and 1 if an attempt could not be made or a task fails --check.
    """
    from edgekit.ops import evaluate, models

    if tier and folder:
        raise RefusedError("--tier chooses among edgekit's own tasks. Leave out --tier, or leave out --tasks.")
    if check and (names or base_url):
        raise RefusedError("--check tries only the tasks. Leave out the model, or leave out --check.")
    if not (check or names or base_url):
        raise RefusedError("Name a model, as in `edgekit eval frognano`, or give --check to try only the tasks.")
    if not 0 < time_factor < math.inf:
        raise RefusedError("--time-factor takes a number above 0, such as 2.5.")
    tasks = evaluate.find_tasks(folder, tier, only)
    method = evaluate.EvalMethod(
        max_steps, attempts, seed, thinking, thinking_budget, time_factor, sandbox, overrides, reserve, strategy, tries
    )
    if check:
        evaluate.check_tasks(tasks, method, lambda event: _show_check(event, as_json))
        return
    found = [models.find_chat_model(name, base_url) for name in names or [None]]
    if isinstance(found[0], models.RemoteModel):
        warn(found[0].warning)
    with _showing([task.name for task in tasks], as_json) as show:
        evaluate.evaluate(found, tasks, method, show, resume=resume, keep=keep)


def _show_check(event: "Outcome | Report", as_json: bool) -> None:
    from edgekit.ops.evaluate import Outcome, describe

    if isinstance(event, Outcome):
        show = note if as_json else say
        show(one_line(describe.outcome_line(event)))
    elif as_json:
        _say_report(event, as_json)


@contextmanager
def _showing(tasks: list[str], as_json: bool) -> Iterator[Callable[["EvalEvent"], None]]:
    from rich.console import Console
    from rich.text import Text

    from edgekit.ops.evaluate import AttemptProgress, Outcome, describe

    console = Console(stderr=True, soft_wrap=True)
    with console.status("Checking the task") as status:

        def show(event: "EvalEvent") -> None:
            if isinstance(event, Info):
                console.print(Text(event.text))
            elif isinstance(event, AttemptProgress):
                status.update(Text(one_line(f"{event.task}, {event.model}: {counted(event.steps, 'step')} done")))
            elif isinstance(event, Outcome):
                number = f"[{tasks.index(event.task.name) + 1}/{len(tasks)}]"
                console.print(Text(one_line(f"{number} {describe.outcome_line(event)}")))
                status.update("Checking the task")
            else:
                status.stop()
                _say_report(event, as_json)

        yield show


def _say_report(report: "Report", as_json: bool) -> None:
    from edgekit.ops.evaluate import describe

    if as_json:
        say_json(msgspec.to_builtins(report))
        return
    for header, *rows in (describe.task_table(report), describe.score_table(report)):
        say_table(header, rows)
        say()
    for line in describe.notes(report):
        say(one_line(line))
