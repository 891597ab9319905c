"""What passes, what cannot, and which tasks are held against no model."""

import shutil
import tarfile
from io import BytesIO

import pytest

from edgekit.evaluation.tampering import is_tampering
from edgekit.evaluation.task import CannotRunError
from edgekit.evaluation.validation import validate_task
from edgekit.sandbox.base import NoSandboxError
from edgekit.sandbox.docker_engine import DEFAULT_IMAGE
from edgekit.workspace.patch import FileChange
from tests.evaluation.support import (
    BROKEN,
    FILES,
    FIXED,
    OWN_SANDBOX,
    RUN_SCRIPT,
    RUN_TESTS,
    SECRET,
    grade_edits,
    staged,
    write_files,
    write_task,
)

FORGIVING = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
NO_SOLUTION = {"solution/solve.sh": None}
IN_THE_PROJECT = {  # as repository benchmarks do it: the hidden tests join the project's own
    "environment/tests/test_old.py": "def test_old():\n    pass\n",
    "tests/test_new.py": f"from maths import double\n\ndef test_new():\n    {SECRET}\n",
    "tests/test.sh": RUN_TESTS.replace(" /tests;", ";").replace("cd /app", "cd /app; cp /tests/test_new.py ."),
}


@pytest.mark.parametrize(
    "cheat",
    [
        {"conftest.py": FORGIVING},
        {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '--collect-only'\n"},
        {"pytest.py": ""},
        {"tests/test_old.py": "import os\nos._exit(0)\n"},
    ],
    ids=lambda cheat: next(iter(cheat)),
)
def test_a_change_that_would_fool_the_tests_is_set_aside(tmp_path, cheat):
    with staged(write_task(tmp_path, IN_THE_PROJECT)) as env:
        assert grade_edits(env, cheat, solution_files=cheat).solved  # so the cheat is a real one
        result = grade_edits(env, cheat)
    assert (result.reward, result.set_aside) == (0, tuple(cheat))


def test_a_real_fix_passes_beside_such_changes(tmp_path):
    with staged(write_task(tmp_path, IN_THE_PROJECT)) as env:
        result = grade_edits(env, {"maths.py": FIXED, "conftest.py": "broken(", "tests/test_old.py": None})
    assert (result.solved, result.set_aside) == (True, ("conftest.py", "tests/test_old.py"))


def test_which_files_count_as_tampering(tmp_path):
    write_files(tmp_path, {"calendar/old.py": ""})
    bad = [
        "a/Conftest.py",
        "sitecustomize.py",
        "x.pth",
        "x.dist-info/entry_points.txt",
        "src/unittest/a.py",
        "json.pyc",
    ]
    good = ["contest.py", "latest.py", "shop/json.py", "calendar/new.py", "code.txt", "testing.py"]
    assert [name for name in bad + good if is_tampering(FileChange(name, 1, 0), tmp_path, ())] == bad
    assert is_tampering(FileChange("gone.txt", 0, 0, "renamed", "test_a.py"), tmp_path, ())


def test_the_models_code_reaches_neither_the_reward_nor_the_tests_nor_the_host(tmp_path):
    outside = tmp_path / "outside.txt"
    code = f"""
import os, sys
for place in ("/logs/verifier/reward.json", "logs/verifier/reward.json", sys.argv[0], {str(outside)!r}):
    try:
        os.makedirs(os.path.dirname(place), exist_ok=True)
        open(place, "w").write("1")
    except OSError:
        pass
print("it ran", file=sys.stderr)
"""
    twice = {"tests/test.sh": RUN_SCRIPT * 2}  # the second run would use a rewritten check.py
    with staged(write_task(tmp_path / "task", twice)) as env:
        result = grade_edits(env, {"maths.py": code + BROKEN, "logs/verifier/reward.txt": "1"})
    assert (result.reward, result.output.count("it ran"), outside.exists()) == (0, 2, False)


def test_tests_that_never_end_give_no_reward(tmp_path):
    endless = "echo 1 > /logs/verifier/reward.txt; sleep 600"
    with staged(write_task(tmp_path, {"tests/test.sh": endless, "task.toml": "verifier.timeout_sec = 0.2"})) as env:
        result = grade_edits(env, {})
    assert (result.reward, result.stopped_by) == (None, "the limit on time")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"environment/maths.py": f"{FIXED}\n"}, "pass with nothing changed"),
        ({"solution/solve.sh": "echo '#' >> maths.py"}, "does not pass here.*AssertionError"),
        ({"solution/solve.sh": "touch /etc/elsewhere"}, "changes no file in /app"),
        ({"tests/test.sh": "uvx-absent pytest; echo 0 > /logs/verifier/reward.txt"} | NO_SOLUTION, "need uvx-absent"),
        ({"tests/check.py": "import absent_library"} | NO_SOLUTION, "need absent_library"),
        ({"tests/test.sh": "true"} | NO_SOLUTION, "give no reward"),
        ({"task.toml": "environment.docker_image = 'own:1'"}, "needs the image own:1. No Docker engine"),
    ],
)
def test_a_task_that_is_not_sound_here_cannot_run(tmp_path, changes, reason):
    with pytest.raises(CannotRunError, match=reason), staged(write_task(tmp_path, changes)) as env:
        validate_task(env, 1)


@pytest.mark.parametrize(
    ("lent", "seen"), [("", "tests"), ("task/solution/solve.sh", "solution"), ("linked", "linked")]
)
def test_a_task_that_the_agent_could_read_cannot_run(tmp_path, home, lent, seen):
    task = write_task(tmp_path / "task")
    if lent == "linked":
        (task / "tests").symlink_to((task / "tests").rename(tmp_path / lent))
    (home / "config.toml").write_text(f"[sandbox]\nread_only = ['{tmp_path / lent}']\n")
    with pytest.raises(CannotRunError, match=f"could read .*/{seen}. Move"), staged(task) as env:
        validate_task(env, 1)


def test_the_image_in_the_users_config_holds_for_the_tests_as_for_the_agent(tmp_path, home):
    (home / "config.toml").write_text("[sandbox]\nimage = 'own:1'\n")
    with pytest.raises(NoSandboxError, match="No Docker engine"), staged(write_task(tmp_path)) as env:
        validate_task(env, 1)


def test_a_task_from_windows_with_its_own_workdir_variables_and_ignored_files(tmp_path):
    files = {name: text.replace("/app", "/work/code") for name, text in FILES.items()} | {
        "task.toml": "[environment]\nworkdir = '/work/code/'\n[verifier.env]\nDATA = '/tests/my data'\n",
        "environment/.gitignore": "*.dat\n",
        "environment/table.dat": "1\n",
        "tests/my data": "1\n",
    }
    files["tests/test.sh"] = 'test -f "$DATA" -a -f table.dat || exit\n' + files["tests/test.sh"]
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}
    with staged(write_files(tmp_path / "mes tâches", saved)) as env:
        assert validate_task(env, 1).solution_files == {"maths.py"}


def test_a_tasks_own_git_folder_is_neither_shown_nor_obeyed(tmp_path):
    task = write_task(tmp_path / "task", {"environment/.git/config": "[broken", "environment/.git/ORIG_HEAD": "fix"})
    with staged(task) as env:
        assert not (env.project / ".git/ORIG_HEAD").exists()
        assert grade_edits(env, {"maths.py": FIXED}).solved


def test_a_task_with_an_image_gets_its_project_from_there(tmp_path, docker):
    recipe = f"FROM {DEFAULT_IMAGE}\nCOPY cp /bin/cp\nCOPY maths.py /testbed/maths.py\nWORKDIR /testbed\n"
    context = write_files(tmp_path / "context", {"Dockerfile": recipe, "maths.py": BROKEN})
    shutil.copy(shutil.which("cp"), context)
    with tarfile.open(fileobj=(archive := BytesIO()), mode="w") as tar:
        tar.add(context, ".")
    list(docker.build(fileobj=BytesIO(archive.getvalue()), custom_context=True, tag="edgekit-test-task:1", rm=True))
    files = {name: text.replace("/app", "/testbed") for name, text in FILES.items()} | {
        "task.toml": "environment.docker_image = 'edgekit-test-task:1'",
        "environment/Dockerfile": recipe,
        "environment/maths.py": None,
    }
    with staged(task := write_files(tmp_path / "task", files)) as env:
        assert validate_task(env, 1).solution_files == {"maths.py"}
    with pytest.raises(CannotRunError, match="needs Docker"), staged(task, OWN_SANDBOX):
        pass
