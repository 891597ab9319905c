"""Applying onto files that the user has gone on editing."""

import os
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from edgekit.session.working_copy import WorkingCopy
from edgekit.system.errors import EdgekitError
from edgekit.workspace import metadata
from edgekit.workspace.lock import lock_project
from edgekit.workspace.merge import ConflictError, FileEdit, merge_edits
from edgekit.workspace.states import FileState
from tests.support import git
from tests.workspace.trees import BINARY, LINES, Link, Program, changed, exactly, folder_of, read, write

AGENT, USER = LINES + b"agent\n", b"user\n" + LINES
BOTH = b"user\n" + AGENT
START = {"a": LINES, "binary": BINARY, "in/file": b"1\n"}


@pytest.mark.parametrize(
    ("agent", "user", "merged"),
    [
        ({"a": AGENT}, {"a": USER, "mine": b"1"}, {"a": BOTH, "mine": b"1"}),
        ({"a": AGENT}, {"a": AGENT}, {"a": AGENT}),
        ({"a": AGENT}, {"a": Program(LINES)}, {"a": Program(AGENT)}),
        ({"a": Program(LINES)}, {"a": USER}, {"a": Program(USER)}),
        ({"a": None, "b": AGENT}, {"a": USER}, {"b": BOTH}),
        ({"a": None, "b": b"1"}, {"a": None}, {"b": b"1"}),
        ({"a": None, "a/b": AGENT}, {"a": USER}, {"a/b": BOTH}),
    ],
)
def test_the_users_edits_are_merged_and_outlast_an_undo(tmp_path, agent, user, merged):
    copy = changed(write(tmp_path, {"a": LINES}), agent)
    before = exactly(write(tmp_path, user))
    copy.apply()
    assert (read(tmp_path), copy.patch_file) == (merged, None)
    assert (copy.undo(), exactly(tmp_path)) == ("apply", before)


@pytest.mark.parametrize(
    ("agent", "user", "complaint"),
    [
        ({"a": AGENT}, {"a": LINES + b"user\n"}, "a: you have changed the same lines"),
        ({"a": AGENT}, {"a": None}, "a: you have deleted it"),
        ({"a": AGENT}, {"a": Link("binary")}, "a: you have changed it"),
        ({"a": None}, {"a": USER}, "a: you have changed it"),
        ({"binary": BINARY + b"1"}, {"binary": b"2" + BINARY}, "binary: you have changed it"),
        ({"b": b"agent"}, {"b": b"user"}, "b: you have another file of that name"),
        ({"a": None, "b": LINES}, {"b": b"user"}, "a: you have another file"),
        ({"b/c": b"agent"}, {"b": b"user"}, "b: it is in the way of a folder"),
        ({"in": b"agent"}, {"in/mine": b"user"}, "in: a folder of that name is in the way"),
        ({"in/new": b"agent"}, {"in": Link("../outside")}, "in: it is in the way of a folder"),
    ],
)
def test_a_conflict_is_named_and_changes_nothing(tmp_path, agent, user, complaint):
    project = write(tmp_path / "project", START)
    write(tmp_path / "outside", {})
    copy = changed(project, agent | {"0 first": b"", "z last": b""})
    write(project, user)
    before, patch = exactly(tmp_path), copy.patch
    with pytest.raises(EdgekitError, match=rf"Nothing was applied \({complaint}"):
        copy.apply()
    assert (exactly(tmp_path), copy.patch, copy.undoable) == (before, patch, "turn")
    assert complaint in WorkingCopy(project, folder_of(copy)).warnings[0]


def test_gits_folder_is_untouched_byte_for_byte(repository):
    def state():
        return exactly(repository / ".git"), {path: path.stat().st_mtime_ns for path in repository.glob(".git/**/*")}

    git(write(repository, {"staged": b"1"}), "add", "staged")
    write(repository, {"README.md": (repository / "README.md").read_bytes()})  # tempts git to refresh its index
    before = state()
    planted = dict.fromkeys((".git/hooks/pre-commit", ".GIT/config", "sub/.git/config", "other/.Git"), b"x")
    copy = changed(repository, planted | {"stats.py": b"new\n", "staged": None})
    assert [change.path for change in copy.patch.files] == ["staged", "stats.py"]
    copy.apply()
    assert state() == before
    copy.undo()
    assert state() == before


@pytest.mark.parametrize("name", [".git/hooks/pre-commit", "../outside"])
def test_a_saved_patch_that_reaches_past_the_project_is_refused(repository, name):
    copy = changed(repository, {"NAME": b"x\n"})
    folder_of(copy).patch_file.write_bytes(copy.patch.content.replace(b"NAME", name.encode()))
    copy.release()
    with pytest.raises(EdgekitError, match="no longer fits"):
        WorkingCopy(repository, folder_of(copy))
    assert not (repository / name).exists()


def test_permissions_outlast_an_apply_and_its_undo(tmp_path):
    write(tmp_path, {"private": b"1", "script": b"2", "closed/gone": b"3"})
    for name, permissions in {"private": 0o600, "script": 0o640, "closed": 0o700, "closed/gone": 0o400}.items():
        (tmp_path / name).chmod(permissions)
    before = exactly(tmp_path)
    copy = changed(tmp_path, {"private": b"new", "script": Program(b"2"), "closed": None})
    copy.apply()
    assert {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {
        "private": 0o600,
        "script": 0o750,
    }
    copy.undo()
    assert exactly(tmp_path) == before


def test_a_rename_that_the_disk_cannot_tell_apart_is_a_conflict_not_a_deletion(tmp_path):
    write(tmp_path, {"readme": b"text"})
    if not (tmp_path / "README").exists():  # stands in for a disk that ignores case
        (tmp_path / "README").hardlink_to(tmp_path / "readme")
    text = FileState("file", b"text")
    with pytest.raises(ConflictError, match="this disk takes it for README"):
        merge_edits(tmp_path, [FileEdit("README", text, text, "readme")])


@pytest.mark.parametrize("copy_is_kept", [True, False])
def test_a_patch_that_the_user_applied_is_not_applied_again(tmp_path, copy_is_kept):
    copy = changed(write(tmp_path, START), {"a": AGENT, "in": None})
    git(tmp_path, "apply", stdin=copy.patch.content)
    if not copy_is_kept:
        copy.release()
    again = WorkingCopy(tmp_path, folder_of(copy))
    assert (again.patch_file, "already have" in again.warnings[0]) == (None, True)


def test_a_copy_that_was_trimmed_is_rebuilt_from_the_patch(tmp_path):
    copy = changed(write(tmp_path, START), {"a": AGENT, "binary": None, "moved": BINARY, "in": Link("a")})
    copy.release()
    write(tmp_path, {"a": USER})
    WorkingCopy(tmp_path, folder_of(copy)).apply()
    assert read(tmp_path) == {"a": BOTH, "moved": BINARY, "in": Link("a")}


@pytest.mark.parametrize("damaged", ["original.json", "lent.json", "baseline.git/index", "baseline.git/HEAD", "copy"])
def test_a_damaged_workspace_is_rebuilt_from_the_patch(tmp_path, damaged):
    folder = folder_of(changed(write(tmp_path, START), {"a": AGENT}))
    write(folder.workspace, {damaged: b"junk"})
    WorkingCopy(tmp_path, folder).apply()
    assert read(tmp_path) == START | {"a": AGENT}


def described(path):
    with path.open("rb") as file:
        return metadata.read(file.fileno())


def test_the_group_and_extended_attributes_outlast_an_apply_and_its_undo(tmp_path):
    group = 4321 if os.geteuid() == 0 else os.getgroups()[-1]
    wanted = metadata.Metadata(os.geteuid(), group, ((b"user.note", b"a\0b"),))
    for name in read(write(tmp_path, {"edited": b"1", "deleted": b"2", "moved": LINES})):
        with (tmp_path / name).open("rb") as file:
            metadata.write(file.fileno(), wanted)
    before = described(tmp_path / "edited")
    assert (before.group, wanted.attributes[0] in before.attributes) == (group, True)
    (copy := changed(tmp_path, {"edited": Program(b"new"), "deleted": None, "moved": None, "to": LINES})).apply()
    assert list(map(described, tmp_path.iterdir())) == [before] * 2
    copy.undo()
    assert list(map(described, tmp_path.iterdir())) == [before] * 3


def test_what_cannot_be_kept_is_named_in_the_review(tmp_path, monkeypatch):
    project = write(tmp_path / "project", {"linked": b"1", "plain": b"2"})
    (tmp_path / "twin").hardlink_to(project / "linked")
    patch = changed(project, {"linked": b"new", "plain": b"new"}).patch
    assert [change.flag for change in patch.files] == ["has another hard link, which will keep the old content", None]
    monkeypatch.setattr(os, "geteuid", lambda: 4321)
    assert "another user" in metadata.what_is_lost(project / "plain")


def test_chosen_files_apply_while_a_conflicting_one_stays_in_the_patch(tmp_path):
    copy = changed(write(tmp_path, START), {"a": AGENT, "in/file": b"agent\n", "new": b"new"})
    whole, before = copy.patch, exactly(write(tmp_path, {"in/file": b"user\n"}))
    copy.apply([0, 2])
    assert read(tmp_path) == START | {"a": AGENT, "in/file": b"user\n", "new": b"new"}
    copy = WorkingCopy(tmp_path, folder_of(copy))
    assert ([change.path for change in copy.patch.files], copy.had_unsaved_changes) == (["in/file"], False)
    assert (copy.undo(), copy.patch, exactly(tmp_path)) == ("apply", whole, before)


def test_a_file_cannot_be_applied_without_the_deletion_that_makes_room_for_it(tmp_path):
    copy = changed(write(tmp_path, {"a": LINES}), {"a/b": b"new"})
    with pytest.raises(EdgekitError, match="a/b takes the place of a file"):
        copy.apply([1])


@pytest.mark.parametrize("other", [".", "in"])
def test_an_apply_waits_for_another_in_the_same_files(tmp_path, other):
    copy = changed(write(tmp_path, START), {"in/file": b"2\n"})
    with ThreadPoolExecutor() as threads:
        with lock_project(tmp_path / other):
            applying = threads.submit(copy.apply)
            assert (wait([applying], 0.3).done, read(tmp_path)) == (set(), START)
        applying.result()
    assert read(tmp_path)["in/file"] == b"2\n"


def test_housekeeping_does_not_make_a_session_seem_open(tmp_path):
    folder = folder_of(changed(tmp_path, {}))

    def use():
        with folder.locked():
            return folder.is_open

    with ThreadPoolExecutor() as threads:
        with folder.held_closed():
            using = threads.submit(use)
            assert (wait([using], 0.1).done, folder.is_open) == (set(), False)
        assert using.result()
