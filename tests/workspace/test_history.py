"""The copy's own repository has the project's commits, and nothing else of the user's .git."""

import subprocess

import pytest

from edgekit.workspace import history
from edgekit.workspace.workspace import Workspace
from tests.support import commit_all, git
from tests.workspace.trees import exactly, write


@pytest.fixture
def opened(tmp_path):
    return lambda project, with_history=True: Workspace(project, tmp_path / "workspace", with_history=with_history)


def commit(folder, message, files):
    git(write(folder, files), "add", "--all")
    git(folder, "commit", "--quiet", "--message", message)


def subjects(folder):
    return git(folder, "log", "--format=%s").decode().split("\n")[:-1]


def all_objects(folder):
    return git(folder, "cat-file", "--batch-all-objects", "--batch")


def test_log_blame_and_tags_are_the_projects(repository, opened):
    git(repository, "checkout", "--quiet", "-b", "wörk/1")
    git(repository, "tag", "--annotate", "v1", "--message", "One")
    commit(repository, "Second", {"a": b"a\n"})
    before = exactly(repository / ".git")
    copy = opened(repository).copy
    for arguments in (["log"], ["blame", "stats.py"], ["describe"], ["status", "--porcelain", "--branch"], ["fsck"]):
        assert git(copy, *arguments) == git(repository, *arguments)
    assert exactly(repository / ".git") == before


def test_uncommitted_work_is_a_commit_on_top_so_that_the_diff_is_the_models(repository, opened):
    copy = write(opened(write(repository, {"stats.py": b"user\n"})).copy, {"README.md": b"model\n"})
    assert (subjects(copy), git(copy, "diff", "--name-only")) == (["Uncommitted changes", "Start"], b"README.md\n")


def test_stashes_remotes_hooks_and_other_branches_are_absent(repository, opened):
    git(write(repository, {"stats.py": b"SECRET stashed"}), "stash")
    git(repository, "checkout", "--quiet", "-b", "other")
    commit(repository, "SECRET branch", {"b": b"SECRET"})
    git(repository, "tag", "SECRET")
    git(repository, "checkout", "--quiet", "-")
    git(repository, "remote", "add", "origin", "https://user:SECRET@example.com/x")
    git(write(repository, {".git/hooks/pre-commit": b"SECRET"}), "gc", "--quiet")
    copy = opened(repository).copy
    files = b"".join(path.read_bytes() for path in (copy / ".git").rglob("*") if path.is_file())
    assert b"SECRET" not in files + all_objects(copy)
    assert b"median" in all_objects(copy)


def test_new_commits_are_added_and_an_amended_one_is_gone(repository, opened):
    write(repository, {"many": b"1"})
    workspace = opened(repository)
    commit(repository, "Oops", {"key": b"SECRET"})
    workspace.reset()
    assert subjects(workspace.copy) == ["Oops", "Start"]
    git(repository, "reset", "--quiet", "--hard", "HEAD^")
    workspace.reset()
    assert (subjects(workspace.copy), b"SECRET" in all_objects(workspace.copy)) == (["Start"], False)


def test_a_subfolder_has_only_its_own_history(repository, opened):
    commit(repository, "Add the library", {"a lib/a.py": b"1\n"})
    commit(repository, "Elsewhere", {"private": b"SECRET"})
    commit(repository, "Change the library", {"a lib/a.py": b"1\n2\n", "private": b"SECRET too"})
    copy = opened(repository / "a lib").copy
    assert (subjects(copy), git(copy, "fsck")) == (["Change the library", "Add the library"], b"")
    assert (b"SECRET" in all_objects(copy), git(copy, "blame", "a.py").count(b"(test ")) == (False, 2)


@pytest.mark.parametrize("kind", ["--depth=1", "--filter=blob:none", "worktree"])
def test_shallow_partial_and_linked_checkouts_work_without_fetching(repository, tmp_path, opened, kind):
    commit(repository, "Second", {"stats.py": b"new\n"})
    git(repository, "config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "clone"
    git(repository, *(["worktree", "add"] if kind == "worktree" else ["clone", kind, repository.as_uri()]), clone)
    objects = sorted(clone.glob(".git/objects/**/*"))
    workspace = opened(clone)
    assert (subjects(workspace.copy), workspace.warnings) == (subjects(clone), [])
    assert sorted(clone.glob(".git/objects/**/*")) == objects


def test_the_setting_holds_also_for_a_resumed_session(repository, opened):
    commit(repository, "Second", {"stats.py": b"new\n"})
    write((workspace := opened(repository)).copy, {"stats.py": b"model\n"})
    workspace.patch()
    copy = opened(repository, with_history=False).copy
    assert (subjects(copy), b"median(values):" in all_objects(copy)) == (["Baseline"], False)
    assert git(copy, "status", "--porcelain") == b" M stats.py\n"


@pytest.mark.parametrize("trouble", ["over", "SHA-256"])
def test_a_history_that_cannot_be_given_is_named(tmp_path, opened, monkeypatch, trouble):
    project = write(tmp_path / "project", {"a": b"a"})
    monkeypatch.setattr(history, "MAX_BYTES", 0)
    subprocess.run(["git", "init", "-q", f"--object-format={'sha1' if trouble == 'over' else 'sha256'}"], cwd=project)
    commit_all(project)
    workspace = opened(project)
    assert (subjects(workspace.copy), trouble in workspace.warnings[0]) == (["Baseline"], True)
