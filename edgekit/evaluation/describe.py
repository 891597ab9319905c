"""Format an evaluation's results as text and tables."""

from collections.abc import Iterator

from edgekit.evaluation.results import Attempt
from edgekit.evaluation.scores import Report, Score
from edgekit.evaluation.suite import Outcome
from edgekit.evaluation.uncertainty import CONFIDENCE
from edgekit.system.display import counted, file_size

Table = list[list[str]]  # the first row is its header

_ENDINGS = {"max_steps": "out of steps", "context_full": "out of context", "timeout": "out of time", "stuck": "stuck"}
_METRICS = (
    "Solved",
    "Rate",
    f"{CONFIDENCE:.0%} interval",
    "Steps, mean",
    "Tokens read, mean",
    "Tokens written, mean",
    "Seconds, mean",
    "Seconds per solved task",
    "Tokens per solved task",
    "Strategy",
    "Malformed calls",
    "Context",
)


def outcome_line(outcome: Outcome) -> str:
    name, model, result = outcome.task.name, outcome.model, outcome.result
    if result is None:
        passes = "passes with its solution" if outcome.task.has_solution else "has no solution to try"
        return f"{name}: fails untouched, and {passes}."
    if model is None:
        return f"{name}: cannot run. {result}"
    if isinstance(result, str):
        return f"{name}, {model.label}: not counted. {result}"
    return f"{name}, {model.label}: {_verdict(result)} after {counted(result.steps, 'step')}, {result.seconds:.0f} s"


def task_table(report: Report) -> Table:
    rows = (
        [task.name, *("not run" if task.skipped else _cell(score, task.name) for score in report.models)]
        for task in report.tasks
    )
    return [["Task", *(score.model for score in report.models)], *rows]


def score_table(report: Report) -> Table:
    columns = (
        [score.model, score.file_type, file_size(score.bytes) if score.bytes else "-", *_metrics(score)]
        for score in report.models
    )
    return [list(row) for row in zip(["", "Type", "Size", *_METRICS], *columns, strict=True)]


def notes(report: Report) -> Iterator[str]:
    for score in report.models:
        if pair := score.against_first:
            weight = "more than chance explains" if pair.p_value < 1 - CONFIDENCE else "which could be chance"
            yield (
                f"{score.model} does better than {report.models[0].model} on {counted(pair.better, 'task')} "
                f"and worse on {pair.worse}, {weight} (p = {pair.p_value:.2g})."
            )
        if touched := sum(bool(attempt.set_aside) for attempt in score.results):
            yield f"{score.model}: changes to tests or their settings were left out in {counted(touched, 'attempt')}."
        for error in score.errors:
            yield f"Not counted: {score.model} on {error.task}. {error.message}"
    skipped: dict[str, list[str]] = {}
    for task in report.tasks:
        if task.skipped:
            skipped.setdefault(task.skipped, []).append(task.name)
    for reason, names in skipped.items():
        yield f"Not run, and not counted: {', '.join(names)}. {reason}"
    if unproven := [task.name for task in report.tasks if not (task.has_solution or task.skipped)]:
        yield f"No solution/solve.sh shows that these can be solved here: {', '.join(unproven)}."
    if not report.complete:
        yield "Some attempts are missing. Run the same command again to make them."


def _verdict(attempt: Attempt) -> str:
    if attempt.solved:
        return "solved"
    return f"failed ({_ENDINGS[attempt.ending]})" if attempt.ending in _ENDINGS else "failed"


def _cell(score: Score, task: str) -> str:
    attempts = [attempt for attempt in score.results if attempt.task == task]
    if len(attempts) > 1:
        return f"{sum(attempt.solved for attempt in attempts)} of {len(attempts)}"
    if attempts:
        return _verdict(attempts[0])
    return "error" if any(error.task == task for error in score.errors) else "-"


def _metrics(score: Score) -> list[str]:
    if score.rate is None or score.interval is None:
        return ["-"] * len(_METRICS)
    (low, high), count = score.interval, score.attempts
    contexts = sorted({attempt.context for attempt in score.results})
    return [
        f"{score.solved} of {count}",
        f"{score.rate:.0%}",
        f"{100 * low:.0f}-{high:.0%}",
        f"{score.steps / count:.1f}",
        f"{score.prompt_tokens / count:,.0f}",
        f"{score.generated_tokens / count:,.0f}",
        f"{score.seconds / count:,.1f}",
        f"{score.seconds / score.solved:,.1f}" if score.solved else "-",
        f"{(score.prompt_tokens + score.generated_tokens) / score.solved:,.0f}" if score.solved else "-",
        ", ".join(sorted({attempt.strategy for attempt in score.results})),
        f"{score.malformed_calls:,} of {score.tool_calls:,}",
        "-".join(f"{context:,}" for context in dict.fromkeys((contexts[0], contexts[-1]))),
    ]
