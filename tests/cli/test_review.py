"""`diff`, `apply` of chosen files, and `apply --commit`."""

import json
import os

import pytest

from edgekit.workspace.nofollow import remove_tree
from tests.cli.test_changes import store_session
from tests.cli.test_changes import stored as stored
from tests.inprocess import call
from tests.support import commit_all, git
from tests.workspace.trees import LINES, NOT_UTF8, Link, Program, exactly, read, write

CHANGES = {"stats.py": b"agent\n", "a dir/é.txt": b"\xff\r\n", "README.md": None}


@pytest.fixture(autouse=True)
def author(monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "The User")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "user@example.com")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.delenv("GIT_EDITOR", raising=False)


def committed(repository):
    return git(repository, "show", "--format=%an: %B", "--name-only", "-z").decode().replace("\0", "\n").split()


@pytest.mark.parametrize("state", ["closed", "open", "trimmed"])
def test_diff_prints_the_patch_byte_for_byte(stored, state):
    folder = stored(CHANGES | {NOT_UTF8: b"\x1b[2J\n"})
    if state == "trimmed":
        remove_tree(folder.workspace)
    with folder.locked() if state == "open" else folder.log.open():
        assert call("diff").stdout_bytes == folder.read_patch()
        assert call("diff", "--stat", "stats.py").stdout == "stats.py  +1 -11\n"
        as_json = json.loads(call("diff", folder.name, "--json").stdout)
    assert as_json["patch"].encode(errors="surrogateescape") == folder.read_patch()


def test_files_are_named_from_the_current_folder_and_the_rest_stay(stored, repository, monkeypatch):
    (repository / "a dir").mkdir()
    folder = stored(CHANGES)
    monkeypatch.chdir(repository / "a dir")
    assert "The patch still has 2 files" in call("apply", "e\u0301.txt").stdout
    assert json.loads(call("apply", folder.name, "../stats.py", "--json").stdout)["files_left"] == 1
    assert (read(repository)["stats.py"], call("diff", "--stat").stdout) == (
        b"agent\n",
        "README.md  +0 -3  (deleted)\n",
    )


def test_a_name_that_is_not_in_the_patch_applies_nothing(stored, repository):
    stored(CHANGES)
    before, done = exactly(repository), call("apply", "stats.py", "Stats.py")
    assert (done.exit_code, "Stats.py is not in the patch" in done.stderr, exactly(repository)) == (2, True, before)


def test_a_built_file_is_applied_when_asked_for(stored, repository):
    stored({"app": Program(b"\x7fELF\0"), "main.c": b"1"})
    assert "Those left out are: app" in call("apply", "--include", "other").stderr
    assert "2 files" in call("apply", "--include", "./app").stdout


def test_the_commit_has_the_patch_alone_and_staged_work_stays_staged(stored, repository):
    commit_all(write(repository, {"shared": LINES, "other": b"0\n"}))
    git(write(repository, {"shared": b"staged\n" + LINES, "other": b"staged\n"}), "add", "--all")
    write(repository, {"other": b"unstaged\n", "untracked": b"1"})
    stored(CHANGES | {"shared": b"staged\n" + LINES + b"agent\n"})
    staged, unstaged = git(repository, "diff", "--cached", "--stat"), git(repository, "diff")
    done = call("apply", "--commit", "--json")
    assert json.loads(done.stdout)["commit"] == git(repository, "rev-parse", "HEAD").decode().strip()
    assert " ".join(committed(repository)) == "The User: Change it. README.md a dir/é.txt shared stats.py"
    assert git(repository, "show", "HEAD:shared") == LINES + b"agent\n"
    assert (git(repository, "diff", "--cached", "--stat"), git(repository, "diff")) == (staged, unstaged)


@pytest.mark.parametrize("how", ["editor", "-m"])
def test_the_message_can_be_edited_or_given(stored, repository, monkeypatch, how):
    monkeypatch.setenv("GIT_EDITOR", "perl -pi -e s/Change/Edit/")
    stored(CHANGES)
    call("apply", "--commit", "stats.py", *(["-m", "Given $(it)."] if how == "-m" else []))
    assert committed(repository)[2:] == [*(["Edit", "it."] if how == "editor" else ["Given", "$(it)."]), "stats.py"]


def test_a_commit_uses_the_users_line_ending_rules_and_works_in_a_subfolder(repository, monkeypatch):
    commit_all(write(repository, {".gitattributes": b"* text eol=crlf\n", "lib/a": b"1\r\n", "lib/b": LINES}))
    store_session(write(repository / "lib", {"b": b"user\n" + LINES}), {"a": b"2\r\n"})
    monkeypatch.chdir(repository / "lib")
    assert call("apply", "--commit").exit_code == 0
    assert (git(repository, "show", "HEAD:lib/a"), git(repository, "status", "--porcelain")) == (b"2\n", b" M lib/b\n")


@pytest.mark.parametrize(
    ("trouble", "complaint"),
    [
        ({"stats.py": b"uncommitted\n"}, "builds on changes of yours that are not committed (stats.py)"),
        ({".git/MERGE_HEAD": b"0" * 40}, "A merge is under way"),
        ({".git/index.lock": b""}, "Another git command"),
        ({".git": None}, "not in a git repository"),
    ],
)
def test_what_could_not_be_committed_is_not_applied(stored, repository, trouble, complaint):
    before = read(write(repository, trouble))
    stored(CHANGES)
    done = call("apply", "--commit")
    assert (done.exit_code, complaint in done.stderr, read(repository)) == (2, True, before)


def test_a_hook_that_refuses_leaves_the_index_alone_and_says_how_to_go_on(stored, repository):
    stored(CHANGES)
    write(repository, {".git/hooks/pre-commit": Program(b"#!/bin/sh\nexit 1\n")})
    done = call("apply", "--commit")
    assert (done.exit_code, "applied, but git made no commit" in done.stderr) == (1, True)
    assert (git(repository, "diff", "--cached"), read(repository)["stats.py"]) == (b"", b"agent\n")


def test_a_session_says_that_it_is_applied_until_that_is_undone(stored):
    def is_applied():
        return json.loads(call("sessions", "--json").stdout)["sessions"][0]["applied"]

    stored(CHANGES)
    assert [(call(command), is_applied())[1] for command in ("diff", "apply", "undo", "redo")] == [False, True] * 2


@pytest.mark.parametrize("how", ["--skip-worktree", "--assume-unchanged", "untracked"])
def test_private_lines_that_git_status_does_not_show_are_never_committed(stored, repository, how):
    git(repository, *(["rm", "--cached"] if how == "untracked" else ["update-index", how]), "stats.py")
    git(repository, "commit", "--allow-empty", "--message", "Second")
    write(repository, {"stats.py": b"PASSWORD\n" + LINES})
    stored({"stats.py": b"PASSWORD\n" + LINES + b"agent\n"})
    assert (call("apply", "--commit").exit_code, committed(repository)[2]) == (2, "Second")


def test_a_folder_that_a_link_replaces_is_committed(stored, repository):
    commit_all(write(repository, {"d/a": LINES}))
    stored({"d": Link("e"), "e/a": LINES})
    assert (call("apply", "--commit").exit_code, git(repository, "status", "--porcelain")) == (0, b"")


def test_diff_names_what_is_left_out_and_apply_says_where_it_is(stored):
    folder = stored({"app": Program(b"\x7fELF\0"), "main.c": b"1"})
    assert "they were built" in call("diff").stderr
    assert str(folder.left_out) in call("apply").stderr


def test_a_file_that_looks_like_an_id_is_a_file_and_a_refusal_changes_nothing(stored, repository):
    old = stored({"old": b"1"})
    os.utime(old.log, (1, 1))
    year = stored({f"{old.name[:4]}/a": b"1", "other": b"2"}).name[:4]
    assert [call("apply", *words).exit_code for words in ([old.name, "nope"], ["last", ""], [year])] == [2, 2, 0]
    assert {"old", f"{year}/a", "other"} & read(repository).keys() == {f"{year}/a"}
