import json
import uuid

import pytest

from edgekit.agent import events
from edgekit.ops.changes import discard
from edgekit.profiles.layout import Overrides
from edgekit.system.errors import RefusedError
from tests.agent.support import DONE, calling, of_kind, outputs
from tests.mcp_servers.support import ROGUE, ZOO, table
from tests.sandbox.support import processes_with

STEPS = [{"title": "A", "x": -1.5}]
TYPED = "([Point(title='A', x=-1.5)], None, 'b', 7.0)"


@pytest.mark.slow
def test_a_server_lasts_for_a_task(scripted_session):
    tag = uuid.uuid4().hex
    with scripted_session(servers={"zoo": table(ZOO, tag, tools=["typed", "note", "touch"])}) as session:
        stream = session.do(
            "Go.",
            calling("zoo_note", text="one"),
            calling("Bash", command="true"),  # which ends all that runs under its lease
            calling("zoo_note", text="two"),
            calling("zoo_typed", steps="wrong"),
            calling("zoo_typed", steps=json.dumps(STEPS), stop="b", cell=7),
            DONE,
        )
        assert outputs(stream)[2:] == ["one two", TYPED]
        assert processes_with(tag) == []

        discard(session)  # which replaces the copy
        stream = session.do("Again.", calling("zoo_touch", path="made"), DONE)
        assert [change.path for change in of_kind(stream, events.Changes)[0].files] == ["made"]


def test_tools_that_leave_too_little_room_are_refused_with_a_context_that_would_do(scripted_session):
    servers = {"rogue": table(ROGUE, *(f"tool{n}" for n in range(30)))}
    refused = pytest.raises(RefusedError, match=r"more than a quarter of the context of 4,096.*tools = ")
    with refused as refusal, scripted_session(context=4096, servers=servers):
        pass
    words = str(refusal.value).split()
    stated = int(words[words.index("take") + 1].replace(",", ""))
    assert 4096 < 4 * stated <= int(words[words.index("--ctx") + 1]) < 4 * stated + 1024


def test_a_session_resumes_with_the_server_and_without_it(scripted_session, header_only, tmp_path):
    frog = tmp_path / "FrogNano-4B.gguf"  # which has the tools only while --mcp is remembered
    frog.hardlink_to(header_only)
    servers = {"rogue": table(ROGUE)}
    with scripted_session(model=frog, servers=servers, mcp=True) as session:
        session.do("Go.", calling("rogue_do", what="save"), DONE)
        assert [change.path for change in session.copy.patch.files] == ["saved"]  # as the server ended
        name = session.journal.folder.name
    with scripted_session(model=frog, servers=servers, resume=name) as session:
        stream = session.do("More.", calling("rogue_do", what="resource"), DONE)
        assert (outputs(stream), of_kind(stream, events.Compacted)) == (["inside"], [])
    with scripted_session(model=frog, resume=name) as session:
        assert "used rogue_do, which no server now gives it" in session.warnings[-1]
        stream = session.do("Last.", calling("rogue_do"), calling("Glob", pattern="x"), DONE)
        assert "There is no tool rogue_do" in of_kind(stream, events.Notice)[0].text
        assert ("rogue_do" in session.backend.requests[-1].tools, "inside" in session.backend.last_prompt) == (
            False,
            True,
        )


def test_a_model_trained_on_fixed_tools_gets_none_unless_asked(scripted_session, header_only, tmp_path):
    frog, general = tmp_path / "FrogNano-4B.gguf", tmp_path / "Nanbeige4.2-3B.gguf"
    for path in (frog, general):
        path.hardlink_to(header_only)
    servers = {"rogue": table(ROGUE)}
    with scripted_session(model=frog, servers=servers) as session:
        assert (len(session.history.tools), "--mcp gives them" in session.warnings[-1]) == (5, True)
        session.reload(general, Overrides(16_384))
        assert "rogue_do" in session.history.tools
        assert session.environment.server_tools(session.header, False) == []
