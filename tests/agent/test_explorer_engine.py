"""The explorer beside the main conversation: in one context, or with a model of its own."""

import pytest

from edgekit.agent import events
from edgekit.engine.machine import this_machine
from edgekit.system.display import GIB
from edgekit.system.errors import RefusedError
from tests.agent.support import (
    DONE,
    context_text,
    of_kind,
    outputs,
)
from tests.agent.test_explorer import ANSWER, ASK
from tests.standins.parrot import json_call, xml_call


def test_the_main_cache_survives_a_search_that_ends_under_the_grammar(open_session):
    searches = (xml_call("Grep", pattern=f"sorted|{n}") for n in range(5))
    with open_session(explore=True) as session:
        stream = session.do("Go.", ASK, *searches, ANSWER, DONE)
        assert ("stats.py:1-" in outputs(stream)[0], "sorted" in context_text(session)) == (True, False)
    assert of_kind(stream, events.Step)[-1].prompt_tokens_evaluated < 40


def test_without_room_on_disk_the_user_is_told_of_the_re_reading(open_session, monkeypatch):
    monkeypatch.setenv("EDGEKIT_STATE_LIMIT", "1kb")
    with open_session(explore=True) as session:
        stream = session.do("Go.", ASK, ANSWER, DONE)
    assert ("read again" in of_kind(stream, events.Notice)[0].text, stream[-1].reason) == (True, "finished")


def test_another_model_can_explore(open_session, make_speaker, qwen3_template):
    fastcontext = make_speaker("FastContext-1.0-4B", qwen3_template)
    with open_session(explorer=fastcontext) as session:
        stream = session.do("Go.", ASK, json_call("Grep", pattern="median", **{"-i": True}), ANSWER, DONE)
        assert not session.journal.folder.state.exists()  # nothing had to be set aside
    assert of_kind(stream, events.ExplorerCall)[0].arguments == {"pattern": "median", "-i": True}
    assert of_kind(stream, events.Step)[-1].prompt_tokens_evaluated < 40


def test_a_second_model_is_refused_where_the_plan_has_no_room(open_session, twins):
    reserve = max(0, this_machine().budget_bytes - GIB)
    with (
        pytest.raises(RefusedError, match="without --explorer"),
        open_session(explorer=twins["fastcontext"], reserve=reserve),
    ):
        pass
