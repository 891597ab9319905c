"""What the agent's copy holds."""

import os
import shutil

import pytest

from edgekit.system.errors import RefusedError
from edgekit.workspace import listing, rollback
from edgekit.workspace.patch import Patch
from edgekit.workspace.workspace import Workspace
from tests.support import commit_all, git
from tests.workspace.trees import ODD_NAMES, Link, Program, read, write


@pytest.fixture
def open_workspace(tmp_path):
    return lambda folder, **options: Workspace(folder, tmp_path / "workspace", **options)


@pytest.mark.parametrize("history", ["commits", "no commits", "no git"])
def test_the_copy_has_uncommitted_work_and_nothing_ignored(repository, open_workspace, history):
    if history != "commits":
        shutil.rmtree(repository / ".git")
    if history == "no commits":
        git(repository, "init")
    write(repository, {".gitignore": b".env\n", "new.py": Program(b"new"), "stats.py": b"edited", "README.md": None})
    write(repository, dict.fromkeys(ODD_NAMES, b"odd"))
    expected = read(repository)
    write(repository, dict.fromkeys((".env", ".venv/pyvenv.cfg", "a/__pycache__/b.pyc"), b"left out"))
    os.mkfifo(repository / "pipe")
    workspace = open_workspace(repository)
    assert (read(workspace.copy), workspace.patch()) == (expected, Patch())
    assert git(workspace.copy, "status", "--porcelain") == b""


def test_a_tracked_file_is_copied_even_if_a_rule_ignores_it(repository, open_workspace):
    workspace = open_workspace(write(repository, {".gitignore": b"*.py\n"}))
    write(workspace.copy, {"stats.py": b"new\n"})
    assert [(change.path, change.status) for change in workspace.patch().files] == [("stats.py", "modified")]


def test_a_subfolder_is_copied_alone_under_the_rules_above_it(repository, open_workspace):
    write(repository, {".gitignore": b".env\n", "lib/.env": b"secret", "lib/a.py": b"a"})
    assert read(open_workspace(repository / "lib").copy) == {"a.py": b"a"}


def test_submodules_and_nested_repositories_are_plain_folders(repository, open_workspace, tmp_path):
    library = write(tmp_path / "library", {"a.py": b"old\n", ".gitignore": b".env\n"})
    commit_all(library)
    for name in ("sub", "absent", "broken"):
        git(repository, "-c", "protocol.file.allow=always", "submodule", "add", library, name)
    git(repository, "submodule", "deinit", "--force", "absent", "broken")
    (repository / "broken/.git").mkdir()
    commit_all(write(repository / "nested", {"b.py": b"b"}))
    expected = read(write(repository, {"sub/untracked": b"u"}))
    workspace = open_workspace(write(repository, {"sub/.env": b"secret"}))
    assert read(workspace.copy) == expected
    assert list(workspace.copy.glob("*/.git")) == []

    write(workspace.copy, {"sub/a.py": b"new\n", "sub/new.py": b"new\n"})
    (transaction := workspace.prepare(workspace.patch().content)).run()
    rollback.clean_up(transaction, tmp_path / "kept")
    assert git(repository / "sub", "status", "--porcelain") == b" M a.py\n?? new.py\n?? untracked\n"


def test_links_are_copied_as_links_and_never_followed(tmp_path, open_workspace):
    outside = write(tmp_path / "outside", {"key": b"secret"})
    commit_all(project := write(tmp_path / "project", {"was_folder/key": b"tracked"}))
    links = {"was_folder": Link(str(outside)), "file": Link("../outside/key"), "loop": Link("loop")}
    workspace = open_workspace(write(project, links))
    assert read(workspace.copy) == links
    write(workspace.copy, {"loop/a": b"a"})
    assert [change.path for change in workspace.patch().files] == ["loop", "loop/a"]


def test_empty_folders_are_copied_but_not_the_shape_of_ignored_ones(repository, open_workspace):
    write(repository, {".gitignore": b"private\n", "private/key": b"secret", "src/a.py": b""})
    for name in ("out/deep", "src/empty", "private/empty", "mounted"):
        (repository / name).mkdir(parents=True)
    copy = open_workspace(repository, mounted=["mounted"]).copy
    folders = {str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_dir() and ".git" not in path.parts}
    assert folders == {"out", "out/deep", "src", "src/empty"}


def test_a_path_too_long_to_walk_is_not_taken_for_deleted(repository, open_workspace):
    assert open_workspace(write(repository, {"/".join(["x" * 180] * 4): b"deep"})).patch() == Patch()


def test_the_state_folder_is_left_out_of_a_project_that_holds_it(repository, monkeypatch):
    monkeypatch.setenv("EDGEKIT_HOME", str(repository / "state"))
    expected = read(repository)
    write(repository, {"state/sessions/other/session.jsonl": b"private"})
    assert read(Workspace(repository, repository / "state/sessions/own/workspace").copy) == expected


@pytest.mark.parametrize("excess", ["bytes", "files"])
def test_a_project_past_a_limit_is_refused_before_copying(repository, open_workspace, tmp_path, monkeypatch, excess):
    if excess == "files":
        monkeypatch.setattr(listing, "MAX_FILES", 2)
    else:
        os.truncate(repository / "stats.py", listing.MAX_BYTES + 1)
    with pytest.raises(RefusedError, match="too much to copy. Give a subfolder"):  # noqa: RUF043
        open_workspace(repository)
    assert not (tmp_path / "workspace").exists()


@pytest.mark.parametrize(
    ("place", "complaint"),
    [
        (".", "whole home folder"),
        ("..", "whole home folder"),
        (".git/hooks", "git's own"),
        ("stats.py", "not a folder"),
    ],
)
def test_what_is_no_project_is_refused(repository, monkeypatch, place, complaint):
    monkeypatch.setenv("HOME", str(repository))
    with pytest.raises(RefusedError, match=f"{complaint}.*--repo"):
        listing.check_repository(repository / place)


@pytest.mark.parametrize("carried_from", ["the start", "a resume"])
def test_carried_files_are_never_in_the_patch(repository, open_workspace, carried_from):
    secrets = {".env": b"secret", "data/deep/set.csv": b"1,2"}
    write(repository, secrets | {".gitignore": b".env\ndata/\nother\n", "other": b"not asked for"})
    if carried_from == "a resume":
        open_workspace(repository)
    workspace = open_workspace(repository, carry=[".env", "data/", "*.py"])
    assert secrets.items() <= read(workspace.copy).items()
    assert not (workspace.copy / "other").exists()

    for root in (workspace.copy, repository):
        write(root, {".gitignore": b""})
    write(workspace.copy, {".env": b"secret, edited", "stats.py": b""})
    for opened in (workspace, open_workspace(repository)):
        assert [change.path for change in opened.patch().files] == [".gitignore", "stats.py"]


@pytest.mark.parametrize("size", [0, 2**20 - 1, 2**20, 2**20 + 1, 3 * 2**20])
@pytest.mark.parametrize("change", [0, -5, 5])
def test_a_file_is_copied_whole_even_if_its_size_changes_once_it_is_listed(
    tmp_path, open_workspace, monkeypatch, size, change
):
    project = write(tmp_path / "project", {"a": bytes(size)})
    listed, content = listing.list_files(project), os.urandom(max(0, size + change))
    monkeypatch.setattr("edgekit.workspace.workspace.list_files", lambda _: listed)
    workspace = open_workspace(write(project, {"a": content}))
    assert read(workspace.copy)["a"] == git(tmp_path / "workspace/baseline.git", "show", "HEAD:a") == content
