"""Count the tasks that each model file solves, or check the tasks themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgekit.evaluation import describe as describe
from edgekit.evaluation.method import EvalMethod as EvalMethod
from edgekit.evaluation.scores import Report as Report
from edgekit.evaluation.scores import build_report
from edgekit.evaluation.scratch import reserved_scratch
from edgekit.evaluation.suite import EvalModel, EvalSuite
from edgekit.evaluation.suite import Outcome as Outcome
from edgekit.evaluation.task import TIERS, EvalTask
from edgekit.evaluation.task import find_tasks as _find_tasks
from edgekit.session.models import ModelSource
from edgekit.system import storage
from edgekit.system.display import counted
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import Info


@dataclass(frozen=True)
class AttemptProgress:
    task: str
    model: str
    steps: int


EvalEvent = Info | AttemptProgress | Outcome | Report


def find_tasks(folder: Path | None, tier: str | None, only: Sequence[str]) -> list[EvalTask]:
    """Those in a folder, or else a tier of edgekit's own."""
    return _find_tasks(folder or TIERS[tier or "standard"], only)


def check_tasks(tasks: Sequence[EvalTask], method: EvalMethod, on_event: Callable[[Outcome | Report], None]) -> None:
    """Each task must fail untouched, and pass with its solution."""
    with reserved_scratch() as scratch:
        suite = EvalSuite([], tasks, method)
        for outcome in suite.check(scratch):
            on_event(outcome)
    on_event(build_report(suite))
    if suite.skipped:
        raise EdgekitError(f"{len(suite.skipped)} of {counted(len(tasks), 'task')} cannot run here.")


def evaluate(
    models: Sequence[ModelSource],
    tasks: Sequence[EvalTask],
    method: EvalMethod,
    on_event: Callable[[EvalEvent], None],
    *,
    resume: bool = True,
    keep: Path | None = None,
) -> None:
    """`keep` is a folder for each attempt's transcript. The `Report` also comes when the run is interrupted."""
    if keep and not storage.can_write_in(keep):
        raise RefusedError(f"{keep} is not a folder that you can write to. Give --keep another.")

    def on_step(task: EvalTask, model: EvalModel, steps: int) -> None:
        on_event(AttemptProgress(task.name, model.label, steps))

    with reserved_scratch() as scratch:
        suite = EvalSuite(models, tasks, method)
        if not resume:
            suite.forget()
        total = len(tasks) * len(suite.models) * method.attempts
        if saved := total - sum(len(suite.waiting(task)) for task in tasks):
            on_event(Info(f"Using {saved} of {counted(total, 'attempt')} from earlier runs. --fresh makes them again."))
        try:
            for outcome in suite.run(scratch, keep, on_step):
                on_event(outcome)
        except KeyboardInterrupt:
            on_event(build_report(suite))
            again = "run this again" if resume else "run this again without --fresh"
            on_event(Info(f"The finished attempts are saved. To go on, {again}."))
            raise
    on_event(build_report(suite))
    if len(suite.skipped) == len(tasks):
        raise RefusedError("No task can run here; the report says why.")
    if errors := sum(len(model.errors) for model in suite.models):
        raise EdgekitError(f"{counted(errors, 'attempt')} could not be made; the report says why.")
