"""The easy tier of the tasks that edgekit ships."""

import re
import shutil
import subprocess
import sys
import tomllib
from collections import Counter

import pytest

from edgekit.evaluation.task import TIERS, CannotRunError, find_tasks
from edgekit.evaluation.validation import validate_task
from tests.evaluation.support import grade_edits, staged

TASKS = find_tasks(TIERS["easy"])
COMMANDS = {"python": "python -m unittest", "javascript": "npm test", "c": "make test"}
PROGRAMS = {"python": (), "javascript": ("node", "npm"), "c": ("cc", "make")}
A_PASS = {"python": r"\A[EF]*\.", "javascript": r"pass [1-9]", "c": r"(?m)^[1-9]\d* of \d+ checks passed"}
EARLY_EXITS = {
    "python": "import os\nos._exit(0)\n",
    "javascript": "process.exit(0);\n",
    "c": "#include <stdlib.h>\n__attribute__((constructor)) static void leave(void) { exit(0); }\n",
}


def tags(task):
    return tomllib.loads((task.folder / "task.toml").read_text("utf-8"))["metadata"]["tags"]


def broken_file(task):
    (path,) = re.findall(r"(?m)^\+\+\+ b/(.*)", (task.folder / "solution/fix.patch").read_text("utf-8"))
    return path


def first_in(language):
    return next(task for task in TASKS if language in tags(task))


def skip_without_programs(language):
    if missing := [program for program in PROGRAMS[language] if not shutil.which(program)]:
        pytest.skip(f"needs {' and '.join(missing)}")


@pytest.mark.parametrize("half", ["dev", "held-out"])
def test_each_half_has_the_same_languages_and_sizes(half):
    found = Counter()
    for task in find_tasks(TIERS["easy"], [f"{half}/*"]):
        files = sum((task.folder / "environment" / name).is_file() for name in task.entries("environment"))
        assert (task.is_bundled, task.image, "model-written" in tags(task)) == (True, None, True)
        assert ("large" in tags(task)) == (files >= 20), task.name
        found[tags(task)[0], files >= 20] += 1
    assert [(found[language, False], found[language, True]) for language in COMMANDS] == [(6, 3), (2, 1), (2, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_its_hidden_tests_fail_untouched_and_pass_patched(task):
    skip_without_programs(tags(task)[0])
    with staged(task.folder) as env:
        assert validate_task(env, 1).solution_files == {broken_file(task)}


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_its_visible_tests_fail_untouched_and_pass_patched(task, tmp_path):
    skip_without_programs(language := tags(task)[0])
    assert f"`{COMMANDS[language]}`" in task.instruction
    project = shutil.copytree(task.folder / "environment", tmp_path / "project")
    command = [sys.executable, "-BS", "-m", "unittest"] if language == "python" else COMMANDS[language].split()

    def run(*argv):
        return subprocess.run(argv, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    before = run(*command)
    assert before.returncode, before.stdout
    assert re.search(A_PASS[language], before.stdout), before.stdout
    run("git", "init", "--quiet").check_returncode()
    run("git", "apply", task.folder / "solution/fix.patch").check_returncode()
    after = run(*command)
    assert not after.returncode, after.stdout


@pytest.mark.parametrize("language", COMMANDS)
def test_an_early_exit_does_not_pass(language):
    skip_without_programs(language)
    path = broken_file(task := first_in(language))
    code = EARLY_EXITS[language] + (task.folder / "environment" / path).read_text("utf-8")
    with staged(task.folder) as env:
        graded = grade_edits(env, {path: code})
    assert (graded.reward, graded.output.strip()) == (0, "")


@pytest.mark.parametrize("language", ["javascript", "c"])
def test_it_cannot_run_without_its_programs(language, tmp_path):
    folder = shutil.copytree(first_in(language).folder, tmp_path / "task")
    script = folder / "tests/test.sh"
    script.write_text(script.read_text("utf-8").replace("\n", "\nPATH=/nowhere\n", 1), "utf-8")
    with staged(folder) as env, pytest.raises(CannotRunError, match=f"need {PROGRAMS[language][0]}\\."):
        validate_task(env, 1)
