"""Taking back turns, discards and applies."""

import pytest

from edgekit.session.working_copy import WorkingCopy
from edgekit.system.errors import EdgekitError, RefusedError
from tests.support import git
from tests.workspace.trees import LINES, changed, exactly, folder_of, read, take_turn, write


@pytest.mark.parametrize("is_reopened", [False, True])
def test_each_undo_goes_one_step_further_back(tmp_path, is_reopened):
    copy = changed(write(tmp_path, {"a": b"0"}), {"a": b"1"})
    take_turn(copy, {"a": b"2"}).apply()
    take_turn(copy, {"a": b"3"}).discard()
    seen = []
    while copy.undoable:
        copy = WorkingCopy(tmp_path, folder_of(copy)) if is_reopened else copy
        seen.append((copy.undo(), read(tmp_path)["a"], read(copy.root)["a"]))
    assert seen == [
        ("discard", b"2", b"3"),
        ("turn", b"2", b"2"),
        ("apply", b"0", b"2"),
        ("turn", b"0", b"1"),
        ("turn", b"0", b"0"),
    ]
    with pytest.raises(RefusedError, match="nothing to undo"):
        copy.undo()


def test_a_turn_is_one_step_however_often_it_saves_and_none_if_it_changes_nothing(tmp_path):
    copy = changed(tmp_path, {"a": b"1"})
    write(copy.root, {"b": b"2"})
    copy.save()
    take_turn(copy, {}).undo()
    assert (read(copy.root), copy.undoable, copy.patch_file) == ({}, None, None)


@pytest.mark.parametrize("second", [{".gitignore": b"a\n", "a": b"2"}, {"a/b.py": b"2", "a/__pycache__/b.pyc": b""}])
def test_ignored_files_and_caches_do_not_stand_in_the_way(tmp_path, second):
    copy = take_turn(changed(tmp_path, {"a": b"1"}), second)
    assert (copy.undo(), read(copy.root)) == ("turn", {"a": b"1"})


@pytest.mark.parametrize("is_killed", [False, True])
def test_work_resumed_after_an_apply_is_a_turn_of_its_own(tmp_path, is_killed):
    (copy := changed(tmp_path, {"a": b"1"})).apply()
    copy = WorkingCopy(tmp_path, folder_of(copy))
    write(copy.root, {"b": b"2"})
    if is_killed:
        copy = WorkingCopy(tmp_path, folder_of(copy))
    else:
        copy.save()
    assert (copy.undo(), read(tmp_path)) == ("turn", {"a": b"1"})


def test_edits_made_after_an_apply_outlast_its_undo(tmp_path):
    (copy := changed(write(tmp_path, {"a": LINES}), {"a": LINES + b"agent\n", "new/b": b"b"})).apply()
    write(tmp_path, {"a": b"user\n" + LINES + b"agent\n", "new/mine": b"mine"})
    applied = read(tmp_path)
    copy.undo()
    assert (read(tmp_path), read(copy.root)) == ({"a": b"user\n" + LINES, "new/mine": b"mine"}, applied)


def test_an_undo_that_would_lose_an_edit_changes_nothing(tmp_path):
    (copy := changed(tmp_path, {"a": b"agent", "b": b"agent"})).apply()
    before = exactly(write(tmp_path, {"b": b"user"}))
    with pytest.raises(EdgekitError, match=r"Nothing was undone \(b: you have changed it"):
        copy.undo()
    assert (exactly(tmp_path), copy.undoable) == (before, "apply")


def test_changes_that_are_out_of_the_files_already_still_return_to_the_patch(tmp_path):
    patch = (copy := changed(write(tmp_path, {"a": b"old"}), {"a": b"new"})).patch
    copy.apply()
    write(tmp_path, {"a": b"old"})
    assert (copy.undo(), copy.patch) == ("apply", patch)


def test_a_discard_that_no_longer_fits_stays_on_record(tmp_path):
    (copy := changed(write(tmp_path, {"a": b"old"}), {"a": b"new"})).discard()
    write(tmp_path, {"a": b"user"})
    with pytest.raises(EdgekitError, match=r"Nothing was undone.*\.discard no longer fits"):
        copy.undo()
    write(tmp_path, {"a": b"old"})
    assert (copy.undo(), read(copy.root)) == ("discard", {"a": b"new"})


def test_an_empty_folder_returns_in_place_of_the_file_that_replaced_it(tmp_path):
    (tmp_path / "a").mkdir(mode=0o700)
    before = exactly(tmp_path)
    (copy := changed(tmp_path, {"a": b"file"})).apply()
    assert (read(tmp_path), copy.undo(), exactly(tmp_path)) == ({"a": b"file"}, "apply", before)


def test_no_step_is_too_old_to_undo(tmp_path):
    copy = changed(tmp_path, {})
    for number in range(22):
        take_turn(copy, {"a": b"%d" % number})
    for _ in range(21):
        copy.undo()
    assert read(copy.root) == {"a": b"0"}


@pytest.mark.parametrize("is_reopened", [False, True])
def test_redo_retraces_every_undo(tmp_path, is_reopened):
    copy = changed(write(tmp_path, {"a": b"0"}), {"a": b"1", "b": b"1"})
    copy.apply([1])
    take_turn(copy, {"a": b"2"}).apply()
    take_turn(copy, {"a": b"3"}).discard()
    undone, redone = [], []
    while copy.undoable:
        before = read(tmp_path), copy.patch
        undone.append((copy.undo(), *before))
    for _ in undone:
        copy = WorkingCopy(tmp_path, folder_of(copy)) if is_reopened else copy
        redone.append((copy.redo(), read(tmp_path), copy.patch))
    assert (redone, len(redone)) == (undone[::-1], 6)
    with pytest.raises(RefusedError, match="nothing to redo"):
        copy.redo()


def test_an_undone_turn_can_be_brought_back_after_other_work_which_is_kept_too(tmp_path):
    (copy := changed(tmp_path, {"a": b"first"})).undo()
    take_turn(copy, {"b": b"second"})
    assert (copy.redo(), read(copy.root)) == ("turn", {"a": b"first"})
    assert (copy.undo(), read(copy.root)) == ("turn", {"b": b"second"})


def test_new_work_is_never_applied_by_a_redo(tmp_path):
    (copy := changed(tmp_path, {"a": b"reviewed"})).apply()
    copy.undo()
    with pytest.raises(RefusedError, match="nothing to redo"):
        take_turn(copy, {"a": b"not reviewed"}).redo()


def test_a_file_that_the_user_has_come_to_ignore_returns_to_the_patch(tmp_path):
    (copy := changed(tmp_path, {"notes": b"agent"})).apply()
    write(tmp_path, {".gitignore": b"notes\n"})
    copy.undo()
    WorkingCopy(tmp_path, folder_of(copy)).apply()
    assert read(tmp_path)["notes"] == b"agent"


def test_steps_from_before_a_patch_was_applied_by_hand_stay_as_files(tmp_path):
    copy = take_turn(changed(tmp_path, {"a": b"draft\n"}), {"a": b"final\n"})
    write(tmp_path, {"a": b"final\n"})
    assert not WorkingCopy(tmp_path, folder_of(copy)).undoable
    assert any(b"+draft" in path.read_bytes() for path in folder_of(copy).earlier.glob("*/undo/*"))
    assert b"+final" in (folder_of(copy).earlier / "1/changes.patch").read_bytes()


def test_a_damaged_record_is_named(tmp_path):
    (copy := changed(tmp_path, {"a": b"1"})).apply()
    next(folder_of(copy).undo.glob("*.apply")).write_bytes(b"\x93junk")
    with pytest.raises(EdgekitError, match=r"\.apply is damaged"):
        copy.undo()


@pytest.mark.parametrize("how", ["discard", "redo after an apply", "trimmed"])
def test_an_old_patch_is_merged_and_never_lands_in_a_place_that_only_looks_the_same(tmp_path, how):
    body = b"".join(b"    line %d\n" % number for number in range(9))
    start, fixed = b"one\n" + body + b"two\n" + body, body.replace(b"line 4", b"fixed")
    copy = changed(write(tmp_path, {"a": start}), {"a": (wanted := b"one\n" + fixed + b"two\n" + body)})
    if how == "redo after an apply":
        take_turn(copy, {"b": b"b"}).undo()
        copy.apply()
        copy.redo()
    else:
        copy.discard() if how == "discard" else copy.release()
        write(tmp_path, {"a": start.replace(b"line 2", b"user", 1)})
        wanted, copy = wanted.replace(b"line 2", b"user", 1), WorkingCopy(tmp_path, folder_of(copy))
        copy.undo() if how == "discard" else None
    copy.apply()
    assert read(tmp_path)["a"] == wanted


def test_the_paths_of_a_patch_stay_right_when_the_folder_becomes_a_repository(repository):
    (copy := changed(write(repository / "sub", {"a": b"1"}), {"new": b"2"})).undo()
    git(repository / "sub", "init")
    (copy := WorkingCopy(repository / "sub", folder_of(copy))).redo()
    assert [change.path for change in copy.patch.files] == ["new"]
