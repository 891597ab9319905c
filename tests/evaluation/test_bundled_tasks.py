"""The tasks that edgekit ships."""

import re
from threading import Event

import pytest

from edgekit.evaluation.task import BUNDLED, find_tasks
from edgekit.evaluation.validation import validate_task
from tests.evaluation.support import grade_edits, staged

TASKS = find_tasks(BUNDLED)


def test_there_are_twenty_and_each_is_of_the_size_that_it_says():
    sizes = []
    for task in TASKS:
        patch = (task.folder / "solution/fix.patch").read_text("utf-8")
        files, added = patch.count("diff --git "), len(re.findall(r"(?m)^\+(?!\+\+)", patch))
        sizes.append("multi-file" if files > 1 else "one-file" if added > 1 else "one-line")
        assert f'"{sizes[-1]}"' in (task.folder / "task.toml").read_text("utf-8"), task.name
    assert sizes == ["one-line"] * 7 + ["one-file"] * 7 + ["multi-file"] * 6


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_it_fails_untouched_and_passes_with_its_reference_patch(task):
    with staged(task.folder) as env:
        validation = validate_task(env, 1)
    patch = (task.folder / "solution/fix.patch").read_text("utf-8")
    assert validation.solution_files == set(re.findall(r"(?m)^\+\+\+ b/(.*)", patch))


def test_the_sandbox_lacks_the_environment_that_edgekit_and_its_tasks_are_installed_in():
    with staged(TASKS[0].folder) as env, env.scratch("copy") as copy, env.sandbox(copy) as sandbox:
        done = sandbox.run(f"python -c 'print(6 * 7)'; ls {pytest.__file__}", 60, Event())
    assert (done.stdout.text, bool(done.exit_code)) == ("42\n", True)


@pytest.mark.parametrize(
    "code",
    [
        "import os\nos._exit(0)\n",
        "import unittest\nraise unittest.SkipTest\n",
        "import unittest\nunittest.TestCase.run = lambda *_: None\npage = page_count = None\n",
    ],
)
def test_code_that_keeps_the_tests_from_running_does_not_pass(code):
    with staged(TASKS[0].folder) as env:
        assert grade_edits(env, {"paging.py": code}).reward == 0
