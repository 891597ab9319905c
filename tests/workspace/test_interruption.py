"""An apply that fails or is killed half way."""

import errno
import itertools
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest
from hypothesis import given, settings

from edgekit.session.store.folder import SessionFolder
from edgekit.session.store.undo_stack import recover_applies
from edgekit.session.working_copy import WorkingCopy
from edgekit.system.errors import EdgekitError
from edgekit.workspace.transaction import Transaction
from edgekit.workspace.workspace import Workspace
from tests.support import PROJECT
from tests.workspace.trees import Link, changed, exactly, folder_of, projects_and_changes, read, scratch_project, write

START = {"a": b"old", "file": b"file", "folder/inner": b"inner", "gone/deep/x": b"x", "z": b"old"}
CHANGES = {"a": b"new", "file/inner": b"1", "folder": Link("a"), "gone": None, "new/deep/y": b"y", "z": b"new"}
APPLY_AND_WAIT = """
import signal, sys
from pathlib import Path
from edgekit.session.store.folder import SessionFolder
from edgekit.workspace.transaction import Transaction

transaction, folder = Transaction.read(Path(sys.argv[1])), SessionFolder(Path(sys.argv[2]))
with folder.locked():
    print(flush=True)
    transaction.commit(folder.pending_apply, folder.path / "done")
    signal.pause()
"""


@contextmanager
def failing(steps, error=None):
    """Of the calls that change a disk, those with these numbers fail."""
    count = itertools.count()

    def wrap(real):
        def call(*arguments, **options):
            if next(count) in steps:
                raise error or OSError(errno.ENOSPC, "No space left")
            return real(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patched:
        for name in ("rename", "unlink", "rmdir", "mkdir", "symlink", "fchmod"):
            patched.setattr(os, name, wrap(getattr(os, name)))
        patched.setattr(os, "fsync", wrap(lambda _: None))
        yield


def prepared(project, changes, scratch):
    workspace = Workspace(project, scratch / "workspace")
    write(workspace.copy, changes)
    return workspace.prepare(workspace.patch().content), read(workspace.copy)


def cut_short(project, changes):
    """As a kill leaves things just before the end."""
    (copy := changed(project, changes)).apply()
    folder = folder_of(copy)
    next(folder.undo.glob("*.apply")).rename(folder.pending_apply)
    return folder


@pytest.mark.slow
@settings(max_examples=10)
@given(projects_and_changes())
def test_a_failure_at_any_step_leaves_everything_as_before(case):
    with scratch_project(case[0]) as project:
        before, pending, done = exactly(project), project.parent / "pending", project.parent / "done"
        transaction, after = prepared(project, case[1], project.parent)
        for step in itertools.count():
            with suppress(OSError), failing({step}):
                transaction.commit(pending, done)
                break
            assert (exactly(project), done.exists()) == (before, False)
        assert (read(project), pending.exists()) == (after, False)


@pytest.mark.parametrize("action", ["apply", "undo"])
def test_a_failure_is_explained_and_the_step_can_be_tried_again(tmp_path, monkeypatch, action):
    copy = changed(write(tmp_path, START), CHANGES)
    after = read(copy.root)
    if action == "undo":
        copy.apply()
    before, rename, failures = exactly(tmp_path), os.rename, [PermissionError(errno.EACCES, "Permission denied")]

    def refuse_z_once(source, target, **options):
        if target == "z" and failures:
            raise failures.pop()
        rename(source, target, **options)

    monkeypatch.setattr(os, "rename", refuse_z_once)
    with pytest.raises(EdgekitError, match=r"Nothing was \w+ \(Permission denied\). Check"):
        getattr(copy, action)()
    assert exactly(tmp_path) == before
    getattr(copy, action)()
    assert read(tmp_path) == (after if action == "apply" else START)


def test_ctrl_c_takes_the_apply_back(tmp_path):
    before = exactly(project := write(tmp_path / "project", START))
    transaction, _ = prepared(project, CHANGES, tmp_path)
    with pytest.raises(KeyboardInterrupt), failing({15}, KeyboardInterrupt()):
        transaction.commit(tmp_path / "pending", None)
    assert exactly(project) == before


def test_a_roll_back_that_fails_too_is_finished_at_the_next_start(tmp_path):
    before, folder = exactly(project := write(tmp_path / "project", START)), SessionFolder.new()
    transaction, _ = prepared(project, CHANGES, tmp_path)
    with pytest.raises(EdgekitError, match="Nothing is lost"), failing(range(15, 999)):
        transaction.commit(folder.pending_apply, None)
    assert exactly(project) != before
    with pytest.raises(EdgekitError, match="cut short"):
        WorkingCopy(project, folder).apply()
    assert "back as they were" in next(recover_applies())
    assert (exactly(project), folder.holds_user_work) == (before, False)


@pytest.mark.parametrize(
    ("edits", "lost"),
    [({"a": b"user"}, None), ({"file/mine": b"user"}, "file"), ({"gone": b"user"}, "gone/deep/x")],
)
def test_recovery_leaves_what_the_user_has_edited_since_and_says_so(tmp_path, edits, lost):
    cut_short(write(tmp_path, START), CHANGES)
    write(tmp_path, edits)
    [message] = recover_applies()
    assert message.endswith(f"edited since: {next(iter(edits)).partition('/')[0]}.")
    assert read(tmp_path) == {name: content for name, content in START.items() if name != lost} | edits


def test_recovery_waits_for_an_open_session_and_for_a_missing_project(tmp_path):
    folder = cut_short(project := write(tmp_path / "project", START), CHANGES)
    with folder.locked():
        assert list(recover_applies()) == []
    project.rename(tmp_path / "moved")
    assert "Put that folder back" in "".join(recover_applies())
    (tmp_path / "moved").rename(project)
    assert (len(list(recover_applies())), read(project)) == (1, START)


@pytest.mark.slow
def test_a_kill_at_any_moment_leaves_all_of_the_apply_or_none(tmp_path):
    many = [f"many/{number % 5}/{number}" for number in range(30)]
    before = exactly(project := write(tmp_path / "project", START | dict.fromkeys(many[:20], b"old")))
    transaction, after = prepared(project, CHANGES | dict.fromkeys(many[10:], b"new"), tmp_path)
    transaction.commit(tmp_path / "pending", record := tmp_path / "record")
    undoing, chance, half_done = Transaction.read(record).reversed(), random.Random(0), 0
    started = time.perf_counter()
    undoing.commit(tmp_path / "pending", None)
    seconds = time.perf_counter() - started

    for _ in range(200):
        folder = SessionFolder.new()
        argv = [sys.executable, "-c", APPLY_AND_WAIT, record, folder.path]
        with subprocess.Popen(argv, cwd=PROJECT, stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(chance.uniform(0, 1.3 * seconds))
            child.kill()
        assert child.returncode == -signal.SIGKILL
        half_done += read(project) not in (before[0], after)
        list(recover_applies())
        if (folder.path / "done").exists():
            assert read(project) == after
            undoing.commit(tmp_path / "pending", None)
        assert (exactly(project), folder.pending_apply.exists()) == (before, False)
        if half_done == 20:
            break
    assert half_done == 20
