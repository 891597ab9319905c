"""An apply or an undo that fails, is killed, or meets a save, at each of its system calls."""

import errno
import itertools
import os
import shutil
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings

from edgekit.session.store import write_ahead
from edgekit.session.store.folder import SessionFolder
from edgekit.session.working_copy import WorkingCopy
from edgekit.system.errors import EdgekitError
from edgekit.workspace import renames
from edgekit.workspace.transaction import Transaction
from edgekit.workspace.workspace import Workspace
from tests.workspace import tracing
from tests.workspace.trees import (
    Link,
    changed,
    cut_short,
    exactly,
    folder_of,
    projects_and_changes,
    read,
    scratch_project,
    write,
)

START = {"a": b"old", "file": b"file", "folder/inner": b"inner", "gone/deep/x": b"x", "z": b"old"}
CHANGES = {"a": b"new", "file/inner": b"1", "folder": Link("a"), "gone": None, "new/deep/y": b"y", "z": b"new"}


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
        patched.setattr(renames, "_rename", wrap(renames._rename))
        yield


@pytest.fixture(params=["atomic exchange", "plain renames"])
def disk(request, monkeypatch):
    if request.param == "plain renames":  # as on NFS or exFAT
        monkeypatch.setattr(renames, "_rename_with_flags", None)
    return request.param


class Trial:
    """One journal entry, which can be run again and again on the project as it was at first."""

    def __init__(self, project, changes):
        self.project, self.folder = project, SessionFolder.new()
        workspace = Workspace(project, project.parent / "workspace")
        write(workspace.copy, changes)
        self._transaction = workspace.prepare(workspace.patch().content)
        self.before, self.after = exactly(project), read(workspace.copy)
        self._original = shutil.copytree(project, project.parent / "original", symlinks=True)
        self.step = self.folder.undo / "000001.apply"
        self.reset()

    def reset(self):
        for folder in (self.project, self.folder.path):
            shutil.rmtree(folder)
        shutil.copytree(self._original, self.project, symlinks=True)
        self.folder.save_patch(b"the patch")

    def commit(self):
        entry = write_ahead.Entry(
            transaction=replace(self._transaction), step=self.step, content=None, spent=(), patch=b"", baseline=None
        )
        write_ahead.commit(self.folder, entry)

    def traced_commit(self):
        tracing.begin()
        self.commit()

    def traced_recovery(self):
        tracing.begin()
        write_ahead.recover(self.folder)

    def check_all_or_none(self):
        """Returns whether it is all."""
        is_applied = self.step.exists()
        assert (read(self.project) == self.after) if is_applied else (exactly(self.project) == self.before)
        assert (self.folder.read_patch(), self.folder.unfinished_apply) == (b"" if is_applied else b"the patch", None)
        return is_applied


@pytest.fixture
def trial(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # no kill can tell
    # One swap of each kind: the tests below take the square of the number of system calls.
    start, changes = {"a": b"old", "file": b"file", "gone/x": b"x"}, {"a": b"new", "file/inner": b"1", "gone": None}
    return Trial(write(tmp_path / "project", start), changes)


@pytest.mark.slow
@settings(max_examples=10)
@given(projects_and_changes())
def test_a_failure_at_any_step_leaves_all_of_the_apply_or_none(case):
    with scratch_project(case[0]) as project:
        trial = Trial(project, case[1])
        for step in itertools.count():
            with suppress(OSError, EdgekitError), failing({step}):
                trial.commit()
                break
            write_ahead.recover(trial.folder)
            trial.check_all_or_none()
            trial.reset()
        assert trial.check_all_or_none()


@pytest.mark.slow
@tracing.needs_ptrace
@pytest.mark.usefixtures("disk")
def test_a_kill_at_every_system_call_leaves_all_of_the_apply_or_none(trial):
    seen = set()
    for calls in itertools.count():
        ending, _ = tracing.interrupted(trial.traced_commit, calls)
        was_half_done = read(trial.project) not in (trial.before[0], trial.after)
        write_ahead.recover(trial.folder)
        seen.add((was_half_done, trial.check_all_or_none()))
        assert not trial.folder.kept.exists()
        if ending == tracing.DONE:
            break
        trial.reset()
    assert len(seen) == 4


@pytest.mark.slow
@tracing.needs_ptrace
@pytest.mark.usefixtures("disk")
def test_a_kill_at_every_system_call_of_the_recovery_is_recovered_from_too(trial):
    for calls in itertools.count():
        with cut_short():
            trial.commit()
        ending, _ = tracing.interrupted(trial.traced_recovery, calls)
        write_ahead.recover(trial.folder)
        assert not trial.check_all_or_none()
        if ending == tracing.DONE:
            break
    assert calls > 100


def save_in_place(path):
    path.write_bytes(b"the user's save")


def save_by_rename(path):
    path.with_name("swap").write_bytes(b"the user's save")
    path.with_name("swap").replace(path)


@pytest.mark.slow
@tracing.needs_ptrace
@pytest.mark.parametrize("save", [save_in_place, save_by_rename])
@pytest.mark.parametrize("name", ["changed", "deleted", "added"])
def test_a_save_at_every_system_call_stays_in_its_file(tmp_path, monkeypatch, save, name):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    project = write(tmp_path / "project", {} if name == "added" else {name: b"old"})
    trial, endings = Trial(project, {name: None if name == "deleted" else b"new", "other": b"other"}), set()
    for calls in itertools.count():
        ending, made = tracing.interrupted(trial.traced_commit, calls, lambda: save(project / name))
        if made < calls:
            break
        others = trial.after if ending == tracing.DONE else trial.before[0]
        assert read(project) == others | {name: b"the user's save"}
        endings.add(ending)
        trial.reset()
    assert endings == {tracing.DONE, tracing.REFUSED}


@tracing.needs_ptrace
def test_a_file_that_is_open_for_writing_is_a_conflict(tmp_path):
    copy = changed(write(tmp_path, START), CHANGES)
    with (tmp_path / "z").open("ab", buffering=0) as file:
        with pytest.raises(EdgekitError, match=r"Nothing was applied \(z: another program is writing"):
            copy.apply()
        file.write(b" and more")
    assert read(tmp_path) == START | {"z": b"old and more"}


def test_a_save_over_a_file_that_is_done_is_a_conflict_and_what_it_replaced_is_kept(tmp_path, monkeypatch):
    copy, exchange = changed(write(tmp_path, START), CHANGES), renames.exchange

    def exchange_and_save(root, source, target):
        exchange(root, source, target)
        write(root, {"a": b"user"})

    monkeypatch.setattr(renames, "exchange", exchange_and_save)
    with pytest.raises(EdgekitError, match=r"a: you changed it just now.* What your saves replaced is in"):
        copy.apply()
    assert (read(tmp_path), list(read(folder_of(copy).kept).values())) == (START | {"a": b"user"}, [b"old"])


@pytest.mark.usefixtures("disk")
@pytest.mark.parametrize("action", ["apply", "undo", "redo"])
def test_a_failure_is_explained_and_the_step_can_be_tried_again(tmp_path, monkeypatch, action):
    copy = changed(write(tmp_path, START), CHANGES)
    after = read(copy.root)
    for earlier in {"apply": (), "undo": ("apply",), "redo": ("apply", "undo")}[action]:
        getattr(copy, earlier)()
    before, exchange, failures = exactly(tmp_path), renames.exchange, [OSError(errno.EACCES, "Permission denied")]

    def refuse_z_once(root, source, target):
        if target == "z" and failures:
            raise failures.pop()
        exchange(root, source, target)

    monkeypatch.setattr(renames, "exchange", refuse_z_once)
    with pytest.raises(EdgekitError, match=r"Nothing was \w+ \(Permission denied\). Check"):
        getattr(copy, action)()
    assert exactly(tmp_path) == before
    getattr(copy, action)()
    assert read(tmp_path) == (START if action == "undo" else after)


def test_ctrl_c_takes_the_apply_back(trial):
    with pytest.raises(KeyboardInterrupt), failing({14}, KeyboardInterrupt()):
        trial.commit()
    assert not trial.check_all_or_none()


def test_a_roll_back_that_fails_too_is_finished_at_the_next_start(trial):
    with pytest.raises(EdgekitError, match="Nothing is lost"), failing(range(14, 999)):
        trial.commit()
    assert exactly(trial.project) != trial.before
    assert "back as they were" in next(write_ahead.recover_all()).message
    assert not trial.check_all_or_none()


def test_an_apply_that_could_not_be_recorded_is_recorded_before_the_next_turn(tmp_path, monkeypatch):
    copy = changed(tmp_path, {"a": b"1"})
    with monkeypatch.context() as patched, pytest.raises(EdgekitError, match="could not record it"):  # noqa: PT012
        patched.setattr(SessionFolder, "save_patch", lambda *_: os.read(-1, 1))
        copy.apply()
    copy.begin_turn()
    assert (copy.patch.files, copy.undo(), read(tmp_path), read(copy.root)) == ((), "apply", {}, {"a": b"1"})


def killed_apply(project):
    copy = changed(write(project, START), CHANGES)
    with cut_short():
        copy.apply()
    return folder_of(copy)


@pytest.mark.parametrize(
    ("edits", "displaced"),
    [({"a": b"user"}, "a"), ({"file/mine": b"user"}, "file"), ({"gone": b"user"}, "gone/deep/x")],
)
def test_recovery_leaves_what_the_user_has_edited_since_and_keeps_what_was_there(tmp_path, edits, displaced):
    folder = killed_apply(tmp_path)
    write(tmp_path, edits)
    [recovery] = write_ahead.recover_all()
    assert f"edited since: {next(iter(edits)).partition('/')[0]}" in recovery.message
    assert read(tmp_path) == {name: content for name, content in START.items() if name != displaced} | edits
    assert [path.read_bytes() for path in folder.kept.glob(f"*/{displaced}")] == [START[displaced]]
    assert str(folder.kept) in recovery.message


def test_recovery_needs_none_of_the_temporary_files(tmp_path):
    killed_apply(tmp_path)
    for path in list(tmp_path.rglob(".edgekit-*")):  # as `git clean` would
        path.unlink()
    assert (len(list(write_ahead.recover_all())), read(tmp_path)) == (1, START)


def test_recovery_waits_for_an_open_session_and_for_a_missing_project(tmp_path):
    folder = killed_apply(project := tmp_path / "project")
    with folder.locked():
        assert list(write_ahead.recover_all()) == []
    project.rename(tmp_path / "moved")
    assert "Put that folder back" in next(write_ahead.recover_all()).message
    (tmp_path / "moved").rename(project)
    assert "back as they were" in WorkingCopy(project, folder).warnings[0]
    assert read(project) == START


def test_another_sessions_killed_apply_is_taken_back_before_this_one(tmp_path):
    copy = changed(write(tmp_path, START), {"a": b"second"})
    killed_apply(tmp_path)
    copy.apply()
    assert read(tmp_path) == START | {"a": b"second"}


def test_no_two_transactions_share_a_temporary_name(trial):
    swaps = trial._transaction.swaps
    names = [slot for _ in range(2) for _, slot in Transaction(trial.project, swaps).slots]
    assert len(set(names)) == 2 * len(swaps)
