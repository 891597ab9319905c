"""What the patch holds, and what it leaves out."""

import os

import pytest
from hypothesis import example, given, settings

from edgekit.workspace import staging
from edgekit.workspace.patch import FileChange, Patch
from tests.support import commit_all, git
from tests.workspace.trees import (
    BINARY,
    LINES,
    ODD_NAMES,
    Link,
    Program,
    changed,
    exactly,
    projects_and_changes,
    read,
    scratch_project,
    take_turn,
    write,
)

KINDS = {"file": {"x": b"file\n"}, "folder": {"x/y/z": b"inner\n"}, "link": {"x": Link("elsewhere")}}


def apply_by(who, copy):
    if who == "git":
        git(copy.repository, "apply", stdin=copy.patch.content)
    else:
        copy.apply()


@pytest.mark.parametrize("place", ["", "a lib/é"])
@pytest.mark.parametrize("who", ["edgekit", "git"])
def test_every_kind_of_change_arrives_byte_for_byte(repository, who, place):
    before = {"dos": b"\xef\xbb\xbfa\r\ncaf\xe9\r\n", "gone": b"gone\n", "old": LINES, "on": b"1", "off": Program(b"2")}
    project = write(repository / place, before | {"image": BINARY} | dict.fromkeys(ODD_NAMES, b"odd\n"))
    untouched = exactly(project)
    changes = {"dos": b"\xef\xbb\xbfb\r\ncaf\xe9\r\n", "gone": None, "old": None, "new/name": LINES + b"more\n"}
    changes |= {"on": Program(b"1"), "off": b"2", "image": BINARY[::-1], "empty": b"", "link": Link("dos")}
    copy = changed(project, changes | dict.fromkeys(ODD_NAMES, b"even\n"))
    assert exactly(project) == untouched
    assert set(copy.patch.files) == {
        FileChange("dos", 1, 1),
        FileChange("gone", 0, 1, "deleted"),
        FileChange("new/name", 1, 0, "renamed", "old"),
        FileChange("on", 0, 0, mode="executable"),
        FileChange("off", 0, 0, mode="not executable"),
        FileChange("image", None, None),
        FileChange("empty", 0, 0, "added"),
        FileChange("link", 1, 0, "added", mode="link"),
        *(FileChange(name, 1, 1) for name in ODD_NAMES),
    }
    apply_by(who, copy)
    assert read(project) == read(copy.root)


@pytest.mark.parametrize(("old", "new"), [(old, new) for old in KINDS for new in KINDS if old != new])
def test_files_folders_and_links_trade_places_and_back(tmp_path, old, new):
    before = exactly(write(tmp_path, KINDS[old]))
    copy = changed(tmp_path, KINDS[new])
    copy.apply()
    assert read(tmp_path) == KINDS[new]
    copy.undo()
    assert (exactly(tmp_path), read(copy.root)) == (before, KINDS[new])


@pytest.mark.slow
@settings(max_examples=15)
@given(projects_and_changes())
@example(({"a /b": b"1", "a /c": BINARY}, {"a /b": Program(b"1"), "a /c": BINARY * 2, "a /d": b""}))
@example(({"a": Link("x")}, {"a/b": Link("x")}))
def test_an_apply_gives_the_copy_as_git_would_and_each_undo_restores(case):
    with scratch_project(case[0]) as project, scratch_project(case[0]) as twin:
        before, copy = exactly(project), changed(project, case[1])
        after, patch = read(copy.root), copy.patch
        git(twin, "apply", "--allow-empty", stdin=patch.content)
        copy.apply()
        assert read(project) == read(twin) == after
        if patch.files:
            assert (copy.undo(), exactly(project), copy.patch) == ("apply", before, patch)
            assert (copy.undo(), read(copy.root), copy.patch) == ("turn", before[0], Patch())


@pytest.mark.parametrize("attributes", [b"", b"* text=auto\n", b"* text eol=lf ident\n", b"* text eol=crlf -diff\n"])
def test_line_endings_stay_whatever_git_is_told(repository, attributes):
    git(repository, "config", "core.autocrlf", "true")
    commit_all(write(repository, {".gitattributes": attributes, "dos": b"a\r\nb\r\n", "unix": b"a\n$Id: 1 $\n"}))
    copy = changed(repository, changes := {"dos": b"a\r\nc\r\n", "unix": b"b\n$Id: 1 $\n", "mixed": b"a\r\nb\nc\r"})
    assert [(change.added, change.removed) for change in copy.patch.files] == [(1, 1), (3, 0), (1, 1)]
    copy.apply()
    assert changes.items() <= read(repository).items()


def test_caches_go_unmentioned_and_ignored_files_are_named(repository):
    copy = changed(write(repository, {".gitignore": b"*.log\n"}), {})
    os.mkfifo(copy.root / "pipe")
    caches = ("a/__pycache__/a.pyc", ".pytest_cache/v", ".coverage.1", "x.egg-info/PKG-INFO", ".edgekit-partial")
    take_turn(copy, dict.fromkeys((*caches, "run.log"), b"x"))
    assert copy.patch == Patch(left_out=("run.log",))


def test_ignore_rules_above_the_project_count_and_a_tracked_cache_is_none(repository):
    commit_all(write(repository, {"lib/node_modules/a.js": b""}))
    write(repository, {".gitignore": b".env\n"})
    copy = changed(repository / "lib", dict.fromkeys((".env", ".venv/pyvenv.cfg"), b"x") | {"node_modules/a.js": b"x"})
    assert [change.path for change in copy.patch.files] == ["node_modules/a.js"]
    assert copy.patch.left_out == (".env", ".venv/pyvenv.cfg")


@pytest.mark.parametrize("who", ["edgekit", "git"])
def test_a_folder_that_its_repository_ignores_can_be_the_project(repository, who):
    write(repository, {".gitignore": b"scratch/\n", "scratch/a.py": b"old\n"})
    apply_by(who, changed(repository / "scratch", changes := {"a.py": b"new\n", "b.py": b"b\n"}))
    assert read(repository / "scratch") == changes


def test_the_largest_changes_are_left_out_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "MAX_PATCH_BYTES", 50_000)
    copy = changed(write(tmp_path, {"old": b"1"}), {"old": bytes(60_000), "new": bytes(60_000), "small": b"1"})
    assert ([change.path for change in copy.patch.files], copy.patch.too_large) == (["small"], ("new", "old"))
    take_turn(copy, {"old": b"2"})
    assert ([change.path for change in copy.patch.files], copy.patch.too_large) == (["old", "small"], ("new",))


def test_files_that_were_only_touched_take_no_room(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "MAX_PATCH_BYTES", 50_000)
    same = {str(number): b"same" for number in range(20)} | {"large": bytes(60_000)}
    copy = changed(write(tmp_path, same), {"work": bytes(9_000)})
    for name in same:
        os.utime(copy.root / name, (1, 1))
    copy.save()
    assert ([change.path for change in copy.patch.files], copy.patch.too_large) == (["work"], ())


def test_the_model_may_commit_or_wreck_its_own_repository(repository):
    copy = changed(repository, {"stats.py": b"new\n"})
    patch = copy.patch
    git(copy.root, "commit", "--all", "--message", "Mine")
    assert take_turn(copy, {}).patch == take_turn(copy, {".git": b"gitdir: nowhere"}).patch == patch


def test_nothing_written_in_the_copy_runs_on_the_host(repository, tmp_path, monkeypatch):
    marker = tmp_path / "ran"
    script = Program(f"#!/bin/sh\ntouch {marker}\n".encode())
    copy = changed(write(repository, {"text": LINES}), {"nested/a": b"a\n"})
    commit_all(copy.root / "nested")
    hooks = ("pre-commit", "post-index-change", "post-checkout", "reference-transaction", "pre-applypatch")
    for folder in (copy.root, copy.root / "nested"):
        write(folder, {f".git/hooks/{hook}": script for hook in hooks})
        write(folder, {".gitattributes": b"* filter=x diff=x merge=x\n", "git": script, "rm": script})
        for key in ("filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external", "core.fsmonitor"):
            git(folder, "config", key, f"touch {marker}; cat")
    for key in ("filter.x.clean", "filter.x.smudge", "merge.x.driver"):  # the user's own, which the model can name
        git(repository, "config", key, f"touch {marker}; cat")
    write(repository, {"text": b"the user's\n" + LINES})

    with monkeypatch.context() as patched:
        patched.setenv("PATH", f".:{os.environ['PATH']}")
        take_turn(copy, {"nested/a": b"b\n", "text": LINES + b"the agent's\n"})
        assert "nested/a" in [change.path for change in copy.patch.files]
        assert not marker.exists()
        patched.undo()
    copy.apply()
    take_turn(copy, {"text": b""}).undo()
    copy.undo()
    assert not marker.exists()
    git(repository, "apply", stdin=copy.patch.content)
    git(repository, "add", "text")
    assert marker.exists(), "the trap works"
