"""Accepting a patch by file and by hunk."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgekit.system.errors import RefusedError
from edgekit.workspace.hunks import split, without
from edgekit.workspace.states import parent_folders
from tests.support import git
from tests.workspace.trees import (
    BINARY,
    LINES,
    Link,
    Program,
    changed,
    folder_of,
    projects_and_changes,
    read,
    scratch_project,
    write,
)

FIRST = LINES.replace(b"line 2\n", b"two\n")
REPEATED = b"a\nb\nc\nd\ne\nf\ng\nh\n"
LAST = LINES.replace(b"line 30\n", b"thirty\n")
BOTH = FIRST.replace(b"line 30\n", b"thirty\n")


def test_each_kind_of_change_has_its_hunks_and_parts(tmp_path):
    before = {"binary": BINARY, "gone": b"1\n", "mode": b"2\n", "moved": b"3\n", "text": LINES, "type": b"4\n"}
    after = {"binary": BINARY * 2, "gone": None, "mode": Program(b"2\n"), "moved": None, "text": BOTH}
    after |= {"type": Link("text"), "empty": b"", "new": b"diff --git a/x b/x\n@@ -1 +1 @@\n", "zmoved": b"3\n"}
    patch = changed(write(tmp_path, before), after).patch
    diffs = split(patch)
    assert tuple(diff.change for diff in diffs) == patch.files
    assert {diff.change.path: (len(diff.hunks), diff.parts) for diff in diffs} == (
        dict.fromkeys(("binary", "empty", "mode", "zmoved"), (0, 1))
        | {"gone": (1, 1), "new": (1, 1), "text": (2, 2), "type": (2, 1)}
    )
    assert all(f"b/{diff.change.path}\n".encode() in diff.header for diff in diffs)
    assert all(hunk.startswith(b"@@ -") for diff in diffs for hunk in diff.hunks)
    assert without(patch, []) == patch.content


@pytest.mark.parametrize(
    ("rejected", "left"),
    [([(0, 0)], {"b": Program(LAST)}), ([(0, 1)], {"b": Program(FIRST)}), ([(0, 0), (0, 1)], {"a": LINES})],
)
def test_a_rename_and_a_mode_stay_while_any_hunk_does(tmp_path, rejected, left):
    copy = changed(write(tmp_path, {"a": LINES}), {"a": None, "b": Program(BOTH)})
    copy.reject(rejected)
    copy.apply()
    assert read(tmp_path) == left


def test_a_rejection_is_saved_and_is_one_step_to_undo(tmp_path):
    project = write(tmp_path / "project", {"a": LINES})
    copy = changed(project, {"a": BOTH, "b": b"new\n"}, patch_copy=tmp_path / "out.patch")
    whole = copy.patch
    copy.reject([])
    assert copy.undoable == "turn"
    copy.reject([(0, 0), (1, 0)])
    assert read(copy.root) == {"a": LAST}
    assert folder_of(copy).patch_file.read_bytes() == (tmp_path / "out.patch").read_bytes() == copy.patch.content
    assert (copy.undo(), copy.patch, copy.undoable) == ("discard", whole, "turn")


@pytest.mark.parametrize(("old", "new"), [("a", "a/b"), ("a/b", "a")])
def test_a_file_goes_with_the_rejected_deletion_that_made_room_for_it(tmp_path, old, new):
    copy = changed(write(tmp_path, {old: b"old\n"}), {new: b"new\n", "other": b""})
    copy.reject([([change.path for change in copy.patch.files].index(old), 0)])
    assert read(copy.root) == {old: b"old\n", "other": b""}


def test_rejecting_an_ignore_rule_lets_no_unreviewed_file_into_the_patch(tmp_path):
    copy = changed(tmp_path, {".gitignore": b"hidden\n", "hidden": b"unseen\n", "seen": b"seen\n"})
    copy.reject([(0, 0)])
    assert [change.path for change in copy.patch.files] == ["seen"]


@pytest.mark.parametrize("part", [(1, 0), (0, 1), (-1, 0)])
def test_a_part_that_is_not_in_the_patch_is_refused(tmp_path, part):
    copy = changed(tmp_path, {"a": b"new\n"})
    with pytest.raises(RefusedError, match="Review it again"):
        copy.reject([part])
    assert (read(copy.root), copy.undoable) == ({"a": b"new\n"}, "turn")


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(1, 30), st.booleans()), min_size=2, max_size=5), st.sampled_from([b"", b"end"]))
def test_a_hunk_lands_at_its_own_place_among_repeated_lines(insertions, end):
    def text(is_in):
        blocks = (REPEATED + b"new %d\n" % at * count * is_in(keep) for at, (count, keep) in enumerate(insertions))
        return b"".join(blocks) + REPEATED + end

    with scratch_project({"a": text(lambda _: False)}) as project:
        copy = changed(project, {"a": text(lambda _: True)})
        rejected = [(0, at) for at, (_, keep) in enumerate(insertions) if not keep]
        assert split(copy.patch)[0].parts == len(insertions)
        git(project, "apply", "--allow-empty", stdin=without(copy.patch, rejected))
        copy.reject(rejected)
        assert read(project) == read(copy.root) == {"a": text(bool)}


@settings(max_examples=12)
@given(projects_and_changes(), st.data())
def test_any_choice_of_files_leaves_a_valid_patch_of_the_rest(case, data):
    with scratch_project(case[0]) as project:
        before, copy = read(project), changed(project, case[1])
        after, diffs = read(copy.root), split(copy.patch)
        unwanted = [index for index in range(len(diffs)) if data.draw(st.booleans())]
        copy.reject([(index, hunk) for index in unwanted for hunk in range(diffs[index].parts)])
        left = read(copy.root)
        for index, change in enumerate(diff.change for diff in diffs):
            has_no_room = change.path in parent_folders(left) or left.keys() & parent_folders([change.path])
            expected = before if index in unwanted or (change.path in after and has_no_room) else after
            assert all(left.get(name) == expected.get(name) for name in (change.path, change.old_path))
        copy.apply()
        assert read(project) == left
