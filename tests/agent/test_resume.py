"""session-v1.jsonl is a log as format 1 wrote it. It must open in every later release."""

import json
import resource
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.agent import events, records
from edgekit.ops.changes import discard
from edgekit.session.store import log
from edgekit.session.store.folder import InUseError
from edgekit.system.errors import EdgekitError, RefusedError
from tests.agent.support import (
    DONE,
    NOTE,
    READ_NOTE,
    SOURCE,
    calling,
    calls_and_results,
    outputs,
    work,
)
from tests.support import git


@pytest.fixture
def earlier(scripted_session):
    """A closed session with an unapplied change."""
    with scripted_session() as session:
        session.do("Write a note.", calling("Read", file_path="stats.py"), NOTE, DONE)
    return session.journal.folder


def test_a_resume_has_the_workspace_as_it_was(scripted_session, repository):
    (repository / ".gitignore").write_text("*.log\n")
    with scripted_session() as session:
        session.do("Go.", calling("Read", file_path="stats.py"), NOTE, calling("Bash", command="touch a.log"), DONE)
    (repository / "later.txt").touch()
    with scripted_session(resume=session.journal.folder.name) as session:
        rewrite = calling("Write", file_path="stats.py", content="")  # allowed, as it was read before
        stream = session.do("More.", calling("Bash", command="ls a.log later.txt note.txt 2>&-"), rewrite, DONE)
    assert outputs(stream) == ["Exit code: 2\nSTDOUT:\na.log\nnote.txt\nSTDERR:", "Wrote stats.py (0 bytes)."]


def test_a_smaller_window_compacts(scripted_session, repository):
    (repository / "big.py").write_text(SOURCE)
    with scripted_session() as session:
        assert session.do("Go.", *work(15), DONE)[-1].context_tokens > 4096
    with scripted_session(context=4096, resume=session.journal.folder.name) as session:
        assert session.do("More.", DONE)[-1].reason == "finished"


def test_a_log_cut_at_any_record_resumes_with_no_call_unanswered(scripted_session, earlier):
    lines = earlier.log.read_bytes().splitlines(keepends=True)
    first_task = next(at for at, line in enumerate(lines) if b'"task"' in line)
    for length in range(first_task + 1, len(lines)):
        earlier.log.write_bytes(b"".join(lines[:length]) + lines[length][:20])
        with scripted_session(resume=earlier.name) as session:
            assert session.do(None, DONE)[-1].reason == "finished"
            made, answered = calls_and_results(session.backend.requests[-1])
        assert made == answered
        assert earlier.log.read_bytes().startswith(b"".join(lines[:length]))
        assert isinstance(log.read(earlier.log)[-1], records.Ended)


def test_a_patch_applied_by_hand_is_not_offered_again(scripted_session, earlier, repository):
    git(repository, "apply", earlier.patch_file)
    with scripted_session(resume=earlier.name) as session:
        stream = session.do("More.", READ_NOTE, DONE)
    assert (outputs(stream), stream[-2].files) == (["note.txt\n1. kept"], ())


def test_a_workspace_that_was_cleared_away_is_rebuilt_from_the_patch(scripted_session, earlier, repository):
    shutil.rmtree(earlier.workspace)
    (repository / "note.txt").write_text("mine")
    with pytest.raises(RefusedError, match="no longer fits"), scripted_session(resume=earlier.name):
        pass
    (repository / "note.txt").unlink()
    with scripted_session(resume=earlier.name) as session:
        assert (session.copy.root / "note.txt").read_text() == "kept\n"
        discard(session)
        assert "There is no file" in outputs(session.do("More.", READ_NOTE, DONE))[0]


def test_a_resume_writes_the_patch_that_it_points_to_and_warns_of_a_conflict(
    scripted_session, earlier, repository, tmp_path
):
    (repository / "note.txt").write_text("kept, and then edited\n")
    with scripted_session(resume=earlier.name, patch_copy=tmp_path / "out.patch") as session:
        assert session.copy.patch_file.read_bytes() == earlier.patch_file.read_bytes()
        assert "conflict with your files" in session.warnings[-1]


def test_the_backup_of_a_killed_apply_is_named_and_not_overwritten(scripted_session, earlier):
    (earlier.path / "backup").mkdir()
    with scripted_session(resume=earlier.name) as session:
        assert "backup holds your files" in session.warnings[-1]
        with pytest.raises(EdgekitError, match="backup holds your files"):
            session.copy.apply()


def test_a_full_disk_leaves_no_half_line(earlier):
    before, limits = earlier.log.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            log.append(earlier.log, [records.Task("More than ten bytes.")])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert earlier.log.read_bytes() == before


def test_a_session_is_open_in_one_place_at_a_time(scripted_session, earlier):
    with scripted_session(resume=earlier.name), pytest.raises(InUseError), scripted_session(resume=earlier.name):
        pass


def test_format_1_opens_whole(scripted_session, home, repository):
    lines = (
        Path(__file__).with_name("session-v1.jsonl").read_text().replace("/project", json.dumps(str(repository))[1:-1])
    )
    (folder := home / "sessions/20260101-000000-0001").mkdir(parents=True)
    (folder / "session.jsonl").write_text(lines)
    assert log.encode(log.read(folder / "session.jsonl")).decode() == lines
    with scripted_session(resume=folder.name) as session:
        session.do("More.", DONE)
        text = session.backend.last_prompt
    assert all(said in text for said in ("Write a note.", "Wrote note.txt", "still fails", "More."))


@given(text=st.text(st.characters()), tokens=st.lists(st.integers(0, 2**20)))
def test_any_text_survives_the_log(tmp_path_factory, text, tokens):
    call = events.ToolCall("Write", {"content": text, "limit": 3})
    written = [
        records.SessionHeader(1, "", text),
        records.Task(text),
        records.Reply(text, text, (call,), tuple(tokens), False),
    ]
    log.append(path := tmp_path_factory.mktemp("log") / "session.jsonl", written)
    assert log.read(path) == written


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"type":"session","version":2}\n', "newer edgekit"),
        (b'{"type":"session","version":1,"created":"","repository":""}\n{"type":"task"}\n', "line 2"),
        (b"[]\n", "line 1"),
        (b"\xff\xfe\xfd\n", "line 1"),
        (b"", "empty"),
    ],
)
def test_a_log_that_cannot_be_read_says_why(tmp_path, content, message):
    (path := tmp_path / "session.jsonl").write_bytes(content)
    with pytest.raises(RefusedError, match=message):
        log.read(path)
