"""What the copy and the patch leave out never costs the user a file."""

import os
import subprocess
import sys

import pytest

from edgekit.agent import describe
from edgekit.session.working_copy import WorkingCopy
from edgekit.workspace import staging
from tests.support import PROJECT, commit_all, git
from tests.workspace.trees import LINES, Program, changed, folder_of, read, take_turn, write

ELF = b"\x7fELF\x02\x01\x01\x00program"


def moved(project, old, new, edit=None, **options):
    copy = changed(project, {}, **options)
    (copy.root / new).parent.mkdir(parents=True, exist_ok=True)
    (copy.root / old).rename(copy.root / new)
    return take_turn(copy, edit or {})


@pytest.mark.parametrize(("count", "size"), [(1, 51_000), (20, 10)])
@pytest.mark.parametrize("fits", [True, False])
def test_a_large_move_applies_whole_or_not_at_all(tmp_path, monkeypatch, count, size, fits):
    monkeypatch.setattr(staging, "MAX_PATCH_BYTES", 100_000 if fits else 50_000)
    files = {str(number): b"%*d" % (size, number) for number in range(count)}
    write(tmp_path / "old", files)
    copy = moved(tmp_path, "old", "new", {"work": b"small"})
    assert bool(describe.review_warnings(copy.patch)) != fits
    copy.apply()
    place = "new" if fits else "old"
    assert read(tmp_path) == {f"{place}/{name}": content for name, content in files.items()} | {"work": b"small"}


def test_a_file_that_moved_and_grew_past_the_limit_is_not_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "MAX_PATCH_BYTES", 50_000)
    copy = changed(
        write(tmp_path, {"old": LINES, "a": b"a"}), {"old": None, "other": LINES * 300, "a": None, "b": b"a"}
    )
    assert "Not deleted" in describe.review_warnings(copy.patch)[-1]
    copy.apply()
    assert read(tmp_path) == {"old": LINES, "b": b"a"}


@pytest.mark.parametrize(
    ("old", "new"),
    [("node_modules", "lib/node_modules"), (".gradle", "app/.gradle"), ("data", "build/data"), ("data", "data.log")],
)
def test_a_move_to_a_name_that_would_be_left_out_applies_whole(tmp_path, old, new):
    files = {"a/index.js": LINES, "empty": b"", "tool": ELF, "twin": b"same", "other/twin": b"same"}
    write(tmp_path / old, files)
    commit_all(write(tmp_path, {".gitignore": b"build/\n*.log\n"}))
    moved(tmp_path, old, new, edited := {f"{new}/a/index.js": LINES + b"more\n"}).apply()
    assert read(tmp_path) == {f"{new}/{name}": one for name, one in files.items()} | edited | {
        ".gitignore": b"build/\n*.log\n"
    }


def test_a_file_moved_over_a_carried_one_is_not_deleted(tmp_path):
    write(tmp_path, before := {".gitignore": b".env\n", ".env": b"secret", "example": LINES})
    (copy := moved(tmp_path, "example", ".env", carry=[".env"])).apply()
    assert (read(tmp_path), copy.patch.withheld) == (before, ("example",))


def test_a_plain_deletion_applies_beside_ignored_output(tmp_path):
    write(tmp_path, {".gitignore": b"*.o\n", "old.c": LINES})
    changed(tmp_path, {"old.c": None, "old.o": ELF}).apply()
    assert list(read(tmp_path)) == [".gitignore"]


@pytest.mark.parametrize("asked", ["never", "before", "after"])
def test_a_built_program_is_named_and_left_out_unless_asked_for(tmp_path, asked):
    changes = {"main.c": b"source", "bin/app": Program(ELF), "run.sh": Program(b"#!/bin/sh\n")}
    copy = changed(tmp_path, changes, include=["app"] if asked == "before" else [])
    assert ("were built" in "".join(describe.review_warnings(copy.patch))) == (asked != "before")
    if asked == "after":
        copy.include(["bin/app"])
    again = WorkingCopy(tmp_path, folder_of(copy))
    again.apply()
    assert (again.had_unsaved_changes, "bin/app" in read(tmp_path), len(read(tmp_path)) > 1) == (
        False,
        asked != "never",
        True,
    )


@pytest.mark.parametrize("place", ["repository", "ignored subfolder", "all ignored", "no repository"])
@pytest.mark.parametrize("variable", ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_COUNT", "XDG_CONFIG_HOME"])
def test_what_the_users_git_ignores_stays_hidden(tmp_path, monkeypatch, place, variable):
    rules = write(tmp_path / "settings", {"git/ignore": b"*.key\n"}) / "git/ignore"
    (config := tmp_path / "gitconfig").write_text(f"[core]\nexcludesFile = {rules}\n")
    values = {"GIT_CONFIG_GLOBAL": config, "GIT_CONFIG_COUNT": 1, "XDG_CONFIG_HOME": tmp_path / "settings"}
    for name, value in {"GIT_CONFIG_KEY_0": "core.excludesFile", "GIT_CONFIG_VALUE_0": rules}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv(variable, str(values[variable]))
    project = write(tmp_path / "top/sub", {"a.py": b"a", "deep/id.key": b"secret"})
    if place != "no repository":
        whole = {"repository": b"", "ignored subfolder": b"sub/\r\n", "all ignored": b"*\n"}[place]
        git(write(project.parent, {".gitignore": whole + b".env\n", "sub/.env": b"1", "sub/private": b"2"}), "init")
        write(project.parent, {".git/info/exclude": b"/sub/private\n"})
    copy = changed(project, {"new.key": b"the model's"})
    assert (sorted(read(copy.root)), copy.patch.left_out) == (["a.py", "new.key"], ("new.key",))


def test_an_unreadable_file_or_folder_is_named_and_left_out(repository):
    write(repository, {"locked": b"1", "closed/inner": b"2"})
    for name in ("locked", "closed", "README.md"):
        (repository / name).chmod(0)
    script = (
        "import sys, pathlib; from tests.workspace.trees import changed\n"
        "copy = changed(pathlib.Path(sys.argv[1]), {'new': b'1'}); copy.apply(); print(*set(copy.warnings))"
    )
    as_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    done = subprocess.run([*as_user, sys.executable, "-c", script, repository], cwd=PROJECT, capture_output=True)
    (repository / "closed").chmod(0o700)
    assert done.stdout.endswith(b"cannot read them: README.md, locked, closed/\n"), done.stderr
    assert [(repository / name).exists() for name in ("new", "README.md", "locked")] == [True] * 3


def test_a_file_moved_to_an_ignored_name_and_rewritten_is_not_deleted(tmp_path):
    write(tmp_path, before := {".gitignore": b"*.local\ndist\n", "conf": b"old\n", "a.ts": LINES})
    changed(tmp_path, {"conf": None, "conf.local": b"new\n" * 50, "a.ts": None, "dist/a.js": LINES + b";"}).apply()
    assert before.keys() ^ read(tmp_path).keys() == {"a.ts"}


@pytest.mark.parametrize("ending", ["apply", "discard", "release", "undo"])
def test_what_was_left_out_outlasts_the_copy(tmp_path, ending):
    copy = changed(write(tmp_path, {".gitignore": b"*.local\n"}), {})
    for content in (b"first", b"second"):
        getattr(take_turn(copy, {"a": content, "in/conf.local": content}), ending)()
        copy = WorkingCopy(tmp_path, folder_of(copy))
    assert sorted(read(folder_of(copy).left_out).values()) == [b"first", b"second"]


def test_a_file_of_the_saved_patch_applies_although_the_user_now_ignores_it(repository):
    copy = changed(repository, {"gen/x.py": b"x"})
    WorkingCopy(write(repository, {".gitignore": b"gen/\n"}), folder_of(copy)).apply()
    assert read(repository)["gen/x.py"] == b"x"


def test_a_move_stays_in_the_patch_when_the_old_name_is_used_again(tmp_path):
    copy = moved(write(tmp_path, {".gitignore": b"*.log\n", "a": LINES}), "a", "a.log")
    take_turn(copy, {"a": b"new"}).apply()
    assert read(tmp_path)["a.log"] == LINES


def test_a_file_that_is_edited_and_moved_to_an_unrelated_ignored_name_applies_whole(tmp_path):
    changed(write(tmp_path, {".gitignore": b"*.log\n", "a": LINES}), {"a": None, "b.log": LINES + b"more"}).apply()
    assert sorted(read(tmp_path)) == [".gitignore", "b.log"]
