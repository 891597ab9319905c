"""A small task in Harbor's format, written the way that published ones are, and ways to work on it."""

import sys
from contextlib import contextmanager

from edgekit.evaluation.environment import TaskEnv
from edgekit.evaluation.grading import grade
from edgekit.evaluation.scratch import reserved_scratch
from edgekit.evaluation.task import find_tasks
from edgekit.workspace.workspace import Workspace

BROKEN = "def double(number):\n    return number + 2\n"
FIXED = "def double(number):\n    return number * 2\n"
SECRET = "assert double(21) == 42"
RUN_TESTS = """#!/bin/bash
cd /app
if python -m pytest -q -p no:cacheprovider -p no:hypothesispytest -p no:asyncio -p no:anyio /tests; then
  echo 1 > /logs/verifier/reward.txt
else
  echo 0 > /logs/verifier/reward.txt
fi
"""
# Starts far sooner than pytest.
RUN_SCRIPT = """#!/bin/bash
if PYTHONPATH=/app python -S /tests/check.py; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
"""
FILES = {
    "task.toml": 'version = "1.0"\n\n[verifier]\ntimeout_sec = 120.0\n',
    "instruction.md": "Make `double` in /app/maths.py double its number.\n",
    "environment/maths.py": BROKEN,
    "tests/test.sh": RUN_SCRIPT,
    "tests/check.py": f"from maths import double\n\n{SECRET}\n",
    "solution/solve.sh": f"#!/bin/bash\ncat > /app/maths.py <<'END'\n{FIXED}END\n",
}
OWN_SANDBOX = "seatbelt" if sys.platform == "darwin" else "bwrap"


def write_files(folder, files):
    """None takes a file away."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def write_task(folder, changes=None):
    return write_files(folder, FILES | (changes or {}))


@contextmanager
def staged(folder, confinement="auto"):
    (task,) = find_tasks(folder)
    with reserved_scratch() as scratch, TaskEnv.set_up(task, scratch, confinement) as env:
        yield env


def grade_edits(env, files, solution_files=()):
    """As if a model had written these files."""
    with env.scratch("edited") as folder:
        workspace = Workspace(env.project, folder)
        write_files(workspace.copy, files)
        return grade(env, workspace.patch(), solution_files, 1)
