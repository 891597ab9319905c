"""`apply` and `undo`, as a user runs them."""

import json
from functools import partial

import pytest

from edgekit.agent import records
from edgekit.session.store.journal import Journal
from edgekit.session.working_copy import WorkingCopy
from tests.inprocess import call
from tests.support import edgekit, git, json_lines, sample_passes
from tests.workspace.trees import NOT_UTF8, Link, cut_short, exactly, read, take_turn, write

UNCONFINED = ("--sandbox", "none", "--ctx", 8192)


def store_session(project, changes):
    """A saved session with these changes, made with no model."""
    with Journal(None, project) as journal:
        journal.add(records.Task("Change it."))
        take_turn(WorkingCopy(project, journal.folder), changes)
    return journal.folder


@pytest.fixture
def stored(repository, monkeypatch):
    """Commands then run in the session's repository."""
    monkeypatch.chdir(repository)
    return partial(store_session, repository)


@pytest.mark.slow
def test_a_run_is_applied_undone_and_resumed(fixing_parrot, repository):
    before = exactly(repository)
    ran = edgekit("run", "Fix.", "--model", fixing_parrot, "--max-steps", 3, "--json", *UNCONFINED, cwd=repository)
    name = json_lines(ran)[-1]["session"]

    done = edgekit("apply", cwd=repository)
    assert (done.returncode, "stats.py  +1 -1" in done.stdout, f"edgekit undo {name}" in done.stderr) == (0, True, True)
    assert "ordered[~middle]" in (repository / "stats.py").read_text()

    assert "The apply is undone in your files; changes to 1 file are waiting" in edgekit("undo", name[-4:]).stdout
    assert exactly(repository) == before

    assert edgekit("run", "--resume", "--apply", *UNCONFINED, cwd=repository).returncode == 0
    assert sample_passes(repository)


def test_json_says_what_was_done_down_to_the_last_undo(stored, repository):
    before, folder = exactly(repository), stored({NOT_UTF8: b"1\n"})
    applied = json.loads(edgekit("apply", folder.name, "--json").stdout)
    assert [(change["path"], change["status"]) for change in applied["files"]] == [(NOT_UTF8, "added")]
    undone = [json.loads(edgekit("undo", folder.name, "--json").stdout) for _ in range(2)]
    assert [(step["undone"], step["patch"]) for step in undone] == [("apply", str(folder.patch_file)), ("turn", None)]
    assert (exactly(repository), folder.workspace.exists()) == (before, False)
    for command, complaint in {"undo": "nothing to undo", "apply": "no unapplied changes"}.items():
        done = edgekit(command, folder.name)
        assert (done.returncode, complaint in done.stderr) == (2, True)


def test_apply_warns_of_what_needs_a_look_and_shows_odd_names_safely(stored, repository):
    stored({".github/workflows/a.yml": b"1", "out": Link("/nowhere"), "a\x1b\nb": b"", NOT_UTF8: b""})
    done = edgekit("apply", cwd=repository)
    assert all(shown in done.stderr for shown in ("a.yml runs in CI", "out links outside the project"))
    assert all(shown in done.stdout for shown in ("4 files", r"a\x1b\nb", r"caf\udce9"))


def test_a_conflict_fails_and_keeps_the_patch(stored, repository):
    folder = stored({"stats.py": b"agent\n", "new": b""})
    before = exactly(write(repository, {"stats.py": b"user\n"}))
    done = call("apply")
    assert (done.exit_code, "Nothing was applied (stats.py: you have changed" in done.stderr) == (1, True)
    assert (exactly(repository), folder.patch_file.exists()) == (before, True)


def test_changes_that_the_files_have_already_are_not_undone_behind_the_users_back(stored, repository):
    stored(changes := {"new": b"1\n"})
    write(repository, changes)
    done = call("undo")
    assert (done.exit_code, "already have" in done.stderr, read(repository)["new"]) == (2, True, b"1\n")


def test_changes_that_the_files_have_already_are_not_applied_twice(stored, repository):
    stored(changes := {"new": b"1\n"})
    write(repository, changes)
    assert call("apply").stdout == "Your files already have these changes.\n"


def test_an_apply_that_was_killed_is_taken_back_first(stored, repository):
    folder = stored({"stats.py": b"agent\n", "new": b"1"})
    with cut_short():
        WorkingCopy(repository, folder).apply()
    write(repository, {"new": None})
    done = call("apply")
    assert (done.exit_code, "was cut short" in done.stderr, "2 files" in done.stdout) == (0, True, True)


def test_undo_after_a_killed_apply_restores_the_project_and_keeps_the_patch(stored, repository):
    before, folder = exactly(repository), stored({"stats.py": b"agent\n", "new": b"1"})
    patch = folder.read_patch()
    with cut_short():
        WorkingCopy(repository, folder).apply()
    assert "changes to 2 files are waiting" in call("undo").stdout
    assert (exactly(repository), folder.read_patch()) == (before, patch)
    assert "edgekit redo" in call("undo").stderr
    assert (json.loads(call("redo", "--json").stdout)["redone"], folder.read_patch()) == ("turn", patch)


@pytest.mark.parametrize("command", ["apply", "undo", "redo"])
def test_a_session_that_cannot_be_used_is_refused(stored, repository, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)

    def refusal(*arguments):
        done = call(command, *arguments)
        assert (done.exit_code, done.stdout) == (2, "")
        return done.stderr

    folder = stored({"new": b"1"})
    assert "There is no session for" in refusal()
    assert "Give an id from `edgekit sessions`" in refusal("nonsense")
    with folder.locked():
        assert "open in another edgekit" in refusal(folder.name)
    repository.rename(tmp_path / "moved")
    assert "which is gone" in refusal(folder.name)


def test_changes_that_the_saved_patch_did_not_show_need_another_review(stored, repository):
    write((folder := stored({"new": b"1"})).workspace, {"copy/unseen": b"from a command that was cut short"})
    done = call("apply")
    assert (done.exit_code, "Review" in done.stderr, "new" in read(repository)) == (2, True, False)
    assert b"unseen" in folder.patch_file.read_bytes()
    assert "2 files" in call("apply").stdout


def test_a_patch_in_the_older_form_without_renames_applies(stored, repository):
    folder = stored({"moved.py": (content := read(repository)["stats.py"]), "stats.py": None})
    older = git(folder.workspace / "baseline.git", "diff-index", "--cached", "--no-renames", "--patch", "HEAD")
    assert older != folder.patch_file.read_bytes()
    write(folder.path, {"changes.patch": older, "undo": None, "workspace/lent.json": None})
    assert (call("apply").exit_code, read(repository)["moved.py"]) == (0, content)


def test_a_backup_in_an_older_session_stops_an_apply_until_it_is_dealt_with(stored, repository):
    write((folder := stored({"new": b"1"})).path, {"backup/stats.py": b"the user's"})
    done = call("apply")
    assert (done.exit_code, str(folder.path / "backup") in done.stderr, "new" in read(repository)) == (1, True, False)
