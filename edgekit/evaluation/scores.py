"""An evaluation's scores, as `--json` prints them."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from statistics import fmean
from typing import Any

from msgspec import Struct

from edgekit.evaluation.results import Attempt, Cost
from edgekit.evaluation.suite import EvalModel, EvalSuite
from edgekit.evaluation.uncertainty import sign_test, wilson_interval
from edgekit.model.header import Header

FORMAT_VERSION = 1


class Comparison(Struct):
    """How many tasks a model does better and worse on than the first model."""

    better: int
    worse: int
    p_value: float


class AttemptFailure(Struct):
    task: str
    seed: int
    message: str


class Score(Cost, frozen=True):
    """Counts and seconds are totals over the attempts."""

    model: str
    path: str
    sha256: str
    file_type: str
    bytes: int
    tasks: int
    attempts: int
    solved: int
    rate: float | None
    interval: tuple[float, float] | None
    against_first: Comparison | None
    results: list[Attempt]
    errors: list[AttemptFailure]


class TaskState(Struct):
    name: str
    digest: str
    has_solution: bool
    skipped: str | None


class Report(Struct):
    version: int
    edgekit: str
    complete: bool
    method: dict[str, Any]
    tasks: list[TaskState]
    models: list[Score]


def build_report(suite: EvalSuite) -> Report:
    counted = [task for task in suite.tasks if task.name not in suite.skipped]
    attempts = [[one for task in counted for one in suite.attempts(model, task)] for model in suite.models]
    return Report(
        FORMAT_VERSION,
        version("edgekit"),
        all(len(own) == len(counted) * suite.method.attempts for own in attempts),
        suite.method.as_json(),
        [TaskState(task.name, task.digest, task.has_solution, suite.skipped.get(task.name)) for task in suite.tasks],
        [_score(model, attempts[i], attempts[0] if i else None) for i, model in enumerate(suite.models)],
    )


def _score(model: EvalModel, attempts: list[Attempt], first: Sequence[Attempt] | None) -> Score:
    rates, header = _rates(attempts), model.header
    rate = fmean(rates.values()) if rates else None
    # Attempts at one task are not independent, so the interval counts tasks.
    low, high = wilson_interval(rate, len(rates)) if rate is not None else (0, 1)
    return Score(
        model=model.label,
        path=str(header.path.absolute()) if isinstance(header, Header) else header.url,
        sha256=model.digest,
        file_type=header.file_type,
        bytes=header.file_bytes if isinstance(header, Header) else 0,
        tasks=len(rates),
        attempts=len(attempts),
        solved=sum(attempt.solved for attempt in attempts),
        rate=rate,
        interval=(round(low, 4), round(high, 4)) if rates else None,
        **{name: round(sum(getattr(one, name) for one in attempts), 2) for name in Cost.__struct_fields__},
        against_first=_compare(rates, _rates(first)) if first and attempts else None,
        results=attempts,
        errors=[AttemptFailure(task, seed, message) for (task, seed), message in model.errors.items()],
    )


def _rates(attempts: Sequence[Attempt]) -> dict[str, float]:
    outcomes: dict[str, list[bool]] = {}
    for attempt in attempts:
        outcomes.setdefault(attempt.task, []).append(attempt.solved)
    return {task: fmean(solved) for task, solved in outcomes.items()}


def _compare(own: Mapping[str, float], first: Mapping[str, float]) -> Comparison:
    gains = [own[task] - first[task] for task in own.keys() & first.keys()]
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    return Comparison(better, worse, sign_test(better, worse))
