"""Stored tokens and saved states: what a resume need not read again, and what it must."""

import json
import os
import signal
from datetime import date
from threading import Event
from unittest import mock

import pytest

from edgekit.agent import events
from edgekit.profiles.layout import Overrides
from edgekit.session.store import quota
from edgekit.session.store.folder import SessionFolder
from tests.agent.support import (
    DONE,
    NOTE,
    READ_NOTE,
    SOURCE,
    calling,
    context_ids,
    context_text,
    first_read,
    of_kind,
    outputs,
    work,
)
from tests.mcp_servers.support import ROGUE, table


@pytest.fixture
def earlier(open_session):
    """A closed session with an unapplied change."""
    with open_session() as session:
        session.do("Write a note.", calling("Read", file_path="stats.py"), NOTE, DONE)
    return session.journal.folder


def test_a_resume_has_the_same_tokens_and_reads_only_the_new_message(open_session):
    with open_session() as session:
        session.do("Go.", calling("Read", file_path="stats.py"), NOTE, DONE)
        tokens = context_ids(session)
    with open_session(resume=session.journal.folder.name) as session:
        assert context_ids(session) == tokens
        assert first_read(session.do("More.", DONE)) < 20


def test_a_new_session_does_not_read_the_system_prompt_again(open_session, earlier):
    with open_session() as session:
        assert first_read(session.do("Another task.", DONE)) < 20


def test_another_day_and_another_agents_md_leave_the_system_prompt_as_it_was(
    open_session, make_speaker, qwen35_template, repository
):
    model = make_speaker(template="Today is {{ strftime_now('%d %b %Y') }}." + qwen35_template)
    (repository / "big.py").write_text(SOURCE)
    with (
        mock.patch("edgekit.session.conversation.date", **{"today.return_value": date(2020, 2, 3)}),
        open_session(model, 4096) as session,
    ):
        session.do("Go.", DONE)
    (repository / "AGENTS.md").write_text("New rules.")
    with open_session(model, 4096, resume=session.journal.folder.name) as session:
        stream = session.do("More.", *work(12), DONE)
        text = context_text(session)
    assert (first_read(stream) < 20, bool(of_kind(stream, events.Compacted))) == (True, True)
    assert (text[:21], "New rules" in text) == ("Today is 03 Feb 2020.", False)


@pytest.mark.parametrize("fault", ["another file", "another cache type", "a flipped byte", "half of it", "empty"])
def test_a_foreign_or_damaged_state_is_passed_over(open_session, earlier, make_speaker, home, fault):
    chosen = {"model": make_speaker()} if fault == "another file" else {}
    if fault == "another cache type":
        chosen = {"overrides": Overrides(16_384, kv_type="q8_0")}
    for path in home.rglob("*.state") if not chosen else ():
        data = path.read_bytes()
        path.write_bytes(
            {"a flipped byte": data[:-9] + b"\x7f" + data[-8:], "half of it": data[: len(data) // 2]}.get(fault, b"")
        )
    with open_session(resume=earlier.name, **chosen) as session:
        stream = session.do("More.", DONE)
        assert first_read(stream) == session.history.context_tokens - stream[-1].generated_tokens


def test_another_vocabulary_gets_the_conversation_from_its_text(open_session, earlier, smollm2):
    with open_session(smollm2, 4096, resume=earlier.name, strategy="tools") as session:
        assert of_kind(session.do("More.", "Done."), events.Compacted) == []
        wanted = session.backend.engine.tokenize(("Wrote note.txt (5 bytes).",))
        assert " ".join(map(str, wanted)) in " ".join(map(str, context_ids(session)))


def test_after_an_engine_crash_the_task_goes_on(open_session, script):
    with open_session() as session:
        script.set([NOTE, "Hm. " * 2000])
        for event in session.ask("Go."):
            if isinstance(event, events.Reasoning) and "Hm" in event.text and script.turns == []:
                script.set(["crashed"])
                os.kill(session.backend.engine.pid, signal.SIGSEGV)
    assert (event.reason, "crashed" in event.message) == ("error", True)
    with open_session(resume=event.session) as session:
        assert outputs(session.do(None, READ_NOTE, DONE)) == ["note.txt\n1. kept"]


def test_a_cancel_in_the_last_batch_of_a_prefill_is_not_read_again(open_session, script):
    with open_session(overrides=Overrides(16_384, ubatch=2048)) as session:
        session.do("Go.", DONE)
        script.set([DONE])
        for event in session.ask("word " * 2000, stop := Event()):
            if isinstance(event, events.Prefill):
                stop.set()
    with open_session(resume=event.session) as session:
        assert (event.reason, first_read(session.do(None, DONE)) < 30) == ("cancelled", True)


def test_the_cap_takes_states_then_copies_then_logs_and_never_a_patch(open_session, earlier, home, monkeypatch):
    with open_session() as session:
        session.do("No change.", DONE)

    def left_under(limit):
        monkeypatch.setenv("EDGEKIT_STATE_LIMIT", f"{limit}b")
        quota.trim()
        return sorted(path.name for path in home.glob("sessions/*/*") if path.name not in ("undo", "bases", "prefix"))

    states = sum(path.stat().st_size for path in home.rglob("*.state"))
    assert left_under(quota.used_bytes()).count("engine.state") == 2
    assert left_under(limit := quota.used_bytes() - states) == ["changes.patch", *["session.jsonl"] * 2, "workspace"]
    assert left_under(limit - 1) == ["changes.patch", *["session.jsonl"] * 2]
    assert (left_under(1), SessionFolder.all()) == (["changes.patch", "session.jsonl"], [earlier])
    assert any(earlier.undo.iterdir())


def test_stored_tokens_that_a_smaller_window_cannot_hold_are_compacted(open_session, repository):
    (repository / "big.py").write_text(SOURCE)
    with open_session() as session:
        assert session.do("Go.", *work(15), DONE)[-1].context_tokens > 4096
    with open_session(context=4096, resume=session.journal.folder.name) as session:
        assert session.do("More.", DONE)[-1].reason == "finished"


@pytest.mark.parametrize("last", ["prompt", "reply"])
def test_the_tokens_of_a_cut_log_leave_no_call_unanswered(open_session, earlier, last):
    lines = earlier.log.read_bytes().splitlines(keepends=True)
    second = [at for at, line in enumerate(lines) if json.loads(line)["type"] == last][1]
    earlier.log.write_bytes(b"".join(lines[: second + 1]))
    with open_session(resume=earlier.name) as session:
        assert session.do(None, DONE)[-1].reason == "finished"
        text = context_text(session).partition("Write a note.")[2]
    assert text.count("[<tool_call>]") == text.count("[<tool_response>]") > 0


def test_tokens_that_list_a_lost_tool_are_made_again(open_session):
    with open_session(servers={"rogue": table(ROGUE)}) as session:
        session.do("Go.", calling("rogue_do", what="resource"), DONE)
        assert '"name": "rogue_do"' in context_text(session)
    with open_session(resume=session.journal.folder.name) as session:
        session.do("More.", DONE)
        assert ('"name": "rogue_do"' in context_text(session), "inside" in context_text(session)) == (False, True)
