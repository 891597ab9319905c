"""A copy that is used again is the same as a new one."""

import os
import time

import pytest
from hypothesis import given, settings

from edgekit.session.store import quota, spares
from edgekit.session.working_copy import WorkingCopy
from edgekit.workspace import copying
from edgekit.workspace.patch import Patch
from edgekit.workspace.workspace import Workspace
from tests.support import git
from tests.workspace.trees import LINES, changed, folder_of, projects_and_changes, read, scratch_project, write

START = {"kept": b"kept", "a": LINES, "in/b": b"b", ".gitignore": b".env\n*.log\n", ".env": b"secret"}


@pytest.fixture(autouse=True)
def small_and_settled(monkeypatch):
    monkeypatch.setattr(spares, "MIN_FILES", 1)
    monkeypatch.setattr(copying, "RACY_NANOSECONDS", 0)


def identity(path):
    return path.stat().st_ino, path.stat().st_ctime_ns


def unignored(project):
    return {name: content for name, content in read(project).items() if name != ".env"}


@pytest.mark.slow
@settings(max_examples=20)
@given(projects_and_changes(), projects_and_changes())
def test_a_reset_gives_the_users_files_whatever_both_sides_did(case, other):
    with scratch_project(case[0] | {"kept": b"kept"}) as project:
        workspace = Workspace(project, project.parent / "workspace")
        kept = identity(workspace.copy / "kept")
        write(workspace.copy, case[1])
        workspace.patch()
        write(project, other[1])
        workspace.reset()
        assert (read(workspace.copy), workspace.patch()) == (read(project), Patch())
        assert (identity(workspace.copy / "kept"), git(workspace.copy, "status", "--porcelain")) == (kept, b"")
        assert workspace.baseline.tree == Workspace(project, project.parent / "new").baseline.tree


def test_the_next_session_takes_the_copy_and_nothing_that_the_last_one_left_in_it(tmp_path):
    first = changed(write(tmp_path, START), {"junk.log": b"1", ".git/hooks/x": b"planted"}, carry=[".env"])
    kept, stamp = identity(first.root / "kept"), (first.root / "in/b").stat()
    time.sleep(0.02)  # the clock's tick
    (first.root / "in/b").write_bytes(b"c")
    os.utime(first.root / "in/b", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    first.release()
    second = changed(write(tmp_path, {"a": b"user"}), {})
    assert (read(second.root), identity(second.root / "kept")) == (unignored(tmp_path), kept)
    assert not (second.root / ".git/hooks").exists()


def test_a_session_whose_copy_was_taken_still_merges_its_patch(tmp_path):
    first = changed(write(tmp_path, START), {"a": LINES + b"agent\n"}, carry=[".env"])
    kept = identity(first.root / "kept")
    first.set_aside()
    second = changed(write(tmp_path, {"a": b"user\n" + LINES}), {"second": b"2"})
    assert (identity(second.root / "kept"), first.root.exists()) == (kept, False)
    resumed = WorkingCopy(tmp_path, folder_of(first), carry=[".env"])
    assert (resumed.patch, resumed.had_unsaved_changes, read(resumed.root)[".env"]) == (first.patch, False, b"secret")
    assert git(resumed.root, "status", "--porcelain") == b" M a\n"
    resumed.apply()
    second.apply()
    assert read(tmp_path) == START | {"a": b"user\n" + LINES + b"agent\n", "second": b"2"}


@pytest.mark.parametrize("why", ["open", "has more than its patch", "killed"])
def test_a_copy_that_is_still_needed_is_not_taken(tmp_path, why):
    first = changed(write(tmp_path, START), {"a": b"1"} | ({"notes.log": b"1"} if why.startswith("has") else {}))
    if why != "killed":
        first.set_aside()
    with folder_of(first).locked() if why == "open" else open(os.devnull):  # noqa: PTH123
        changed(tmp_path, {})
    assert first.root.exists()


def test_a_file_saved_just_before_it_was_copied_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "RACY_NANOSECONDS", 10**12)
    workspace = Workspace(write(tmp_path / "project", START), tmp_path / "workspace")
    kept = identity(workspace.copy / "kept")
    time.sleep(0.02)
    workspace.reset()
    assert identity(workspace.copy / "kept") != kept


@pytest.mark.parametrize("why", ["the cap", "the project is gone"])
def test_a_spare_copy_is_counted_and_trimmed(tmp_path, monkeypatch, why):
    changed(write(tmp_path / "project", START), {}).release()
    quota.trim()
    assert quota.used_bytes() > 10_000
    if why == "the cap":
        monkeypatch.setenv("EDGEKIT_STATE_LIMIT", "0")
    else:
        (tmp_path / "project").rename(tmp_path / "moved")
    quota.trim()
    assert list(spares.spares_root().iterdir()) == []
