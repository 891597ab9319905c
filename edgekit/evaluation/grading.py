"""Run a task's hidden tests on a patch, in a copy and a sandbox that the agent never had."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass

from edgekit.evaluation.environment import ALL_FILES, TaskEnv
from edgekit.evaluation.reward import read_reward
from edgekit.evaluation.tampering import is_tampering
from edgekit.system.errors import EdgekitError
from edgekit.workspace import hunks, nofollow
from edgekit.workspace.patch import Patch
from edgekit.workspace.workspace import Workspace

_LOGS = ("verifier", "agent", "artifacts")


@dataclass(frozen=True)
class Grade:
    reward: float | None  # None: the tests wrote none, or were stopped
    output: str
    stopped_by: str | None
    set_aside: tuple[str, ...]  # changed files that were not graded

    @property
    def solved(self) -> bool:
        return self.reward is not None and self.reward >= 1


def grade(env: TaskEnv, patch: Patch, solution_files: Collection[str], time_factor: float) -> Grade:
    verifier = env.task.config.verifier
    files = enumerate(hunks.split(patch))
    suspect = {index: diff for index, diff in files if is_tampering(diff.change, env.project, solution_files)}
    set_aside = tuple(diff.change.path for diff in suspect.values())
    graded = hunks.without(patch, [(index, part) for index, diff in suspect.items() for part in range(diff.parts)])
    with env.scratch("graded") as folder, env.scratch("tests") as tests:
        workspace = Workspace(env.project, folder, ALL_FILES, env.policy().mounted)
        if graded and not workspace.restore(graded):
            raise EdgekitError("The patch does not fit a new copy of the task's project, so it cannot be graded.")
        # The logs go in .git, because commands can write only in the copy, and no patch can plant a reward there.
        logs = f".git/{secrets.token_hex(8)}"
        for name in _LOGS:
            with nofollow.folder(workspace.copy, f"{logs}/{name}", create=True):
                pass
        with env.sandbox(workspace.copy, tests) as sandbox:
            path_map = {f"/logs/{name}": sandbox.root / logs / name for name in _LOGS}
            seconds = verifier.timeout_sec * time_factor
            done = env.run_script(sandbox, tests / "test.sh", path_map, verifier.env, seconds)
        reward = None if done.interruption else read_reward(workspace.copy, f"{logs}/verifier")
    stopped_by = f"the limit on {done.interruption.replace('timeout', 'time')}" if done.interruption else None
    return Grade(reward, done.stdout.text, stopped_by, set_aside)
