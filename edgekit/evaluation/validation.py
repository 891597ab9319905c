"""Validate a task on this machine: its tests must fail untouched, and pass with its reference solution."""

import re
from dataclasses import dataclass

from edgekit.evaluation.environment import ALL_FILES, TaskEnv
from edgekit.evaluation.grading import Grade, grade
from edgekit.evaluation.task import CannotRunError
from edgekit.workspace.patch import Patch
from edgekit.workspace.workspace import Workspace

_SOLVING_SECONDS = 600
_MISSING = re.compile(r"(?P<program>[\w.+-]+): command not found|No module named '?(?P<module>\w+)")
_OFFLINE = re.compile(
    r"Temporary failure (resolving|in name resolution)|Could not resolve host|No matching distribution"
)


@dataclass(frozen=True)
class Validation:
    solution_files: frozenset[str]  # the files that the reference solution changes


def validate_task(env: TaskEnv, time_factor: float) -> Validation:
    """Raise CannotRunError if a model could fail or pass the task through no doing of its own."""
    reference = _reference_patch(env, time_factor)
    untouched = grade(env, Patch(), (), time_factor)
    if untouched.solved:
        raise CannotRunError("Its tests pass with nothing changed. Make them fail until the task is done.")
    if not env.task.has_solution:
        if missing := _missing(untouched, env.task.instruction):
            raise CannotRunError(missing)
        if untouched.reward is None:
            raise CannotRunError(f"Its tests give no reward in /logs/verifier. {_detail(untouched)}")
        return Validation(frozenset())
    solution_files = frozenset(path for change in reference.files for path in (change.path, change.old_path) if path)
    if not (solved := grade(env, reference, solution_files, time_factor)).solved:
        raise CannotRunError(f"Its reference solution does not pass here. {_missing(solved, '') or _detail(solved)}")
    return Validation(solution_files)


def _reference_patch(env: TaskEnv, time_factor: float) -> Patch:
    """Run the reference solution and take its patch, as for the agent. Empty if the task has no solution."""
    task = env.task
    with env.scratch("solved") as folder, env.scratch("solution") as solution:
        workspace = Workspace(env.project, folder, ALL_FILES, env.policy().mounted)
        with env.sandbox(workspace.copy, solution) as sandbox:
            env.check_hidden(sandbox)
            if not task.has_solution:
                return Patch()
            seconds = (task.config.agent.timeout_sec or _SOLVING_SECONDS) * time_factor
            done = env.run_script(sandbox, solution / "solve.sh", {}, task.config.solution.env, seconds)
        patch = workspace.patch()
    if not patch.files:
        raise CannotRunError(f"Its reference solution changes no file in {env.workdir}. {_tail(done.stdout.text)}")
    return patch


def _missing(result: Grade, instruction: str) -> str | None:
    """Name a dependency that the tests are missing. One that the instruction mentions may be the thing to write."""
    if _OFFLINE.search(result.output):
        return "Its tests need the network, and the sandbox has none. Install what they download beforehand."
    for found in _MISSING.finditer(result.output):
        name = found["program"] or found["module"]
        if name == "pytest" or not re.search(rf"\b{re.escape(name)}\b", instruction):
            return f"Its tests need {name}. Install that while online, in the active environment or the task's image."
    return None


def _detail(result: Grade) -> str:
    return f"The tests were stopped by {result.stopped_by}." if result.stopped_by else _tail(result.output)


def _tail(output: str) -> str:
    return f"The output ends: {' '.join(output.split())[-200:]}" if output.strip() else "There was no output."
