"""A release's session opens whole."""

from tests.golden.shapes import cut_to
from tests.golden.support import printed, printed_json, records
from tests.support import git


def changes(project):
    git(project, "add", "--all")
    return git(project, "diff", "--cached", "--binary")


def test_every_record_of_the_log_is_read(session):
    stored = records((session / "session.jsonl").read_text())
    assert cut_to(stored, records(printed("sessions", "export", session.name, "--format", "jsonl"))) == stored


def test_it_is_listed(session, project):
    (listed,) = printed_json("sessions")["sessions"]
    facts = {"id": session.name, "repository": str(project), "task": "Translate the notes.", "status": "finished"}
    facts |= {"model": str(project.parent / "models/second.gguf"), "steps": 7, "patch": str(session / "changes.patch")}
    assert cut_to(facts, listed) == facts


def test_its_patch_applies(session, project):
    assert [file["path"] for file in printed_json("apply", session.name)["files"]] == ["third.txt"]
    assert (project / "third.txt").read_text() == "third\n"


def test_an_apply_that_was_cut_short_is_taken_back(session, project):
    (record,) = session.glob("undo/*.apply")
    record.rename(session / "applying")
    printed("undo", session.name)
    assert (changes(project), (session / "applying").exists()) == (b"", False)
