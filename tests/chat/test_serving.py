"""The parts of serving that need no engine."""

from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.chat.backend import GenerationSettings
from edgekit.chat.calls import parse_calls
from edgekit.chat.messages import SystemMessage, ToolMessage, UserMessage
from edgekit.chat.serving.history import normalized
from edgekit.chat.serving.model import ServedModel
from edgekit.chat.serving.queries import ChatQuery, ToolChoice, ToolResult, Turn
from edgekit.chat.serving.stop_strings import StopStrings
from edgekit.chat.tool_schemas import from_client
from edgekit.chat.tools import typed_arguments
from edgekit.chat.write_calls import write_qwen_calls
from edgekit.model.catalog import Sampling
from tests.agent.support import TOOLS
from tests.chat.support import backend_for, templates
from tests.chat.test_round_trip import EDIT, NOT_FOR_CHAT, READ

letters = st.text("abc", max_size=4)


@given(st.lists(letters, max_size=8), st.lists(letters, max_size=3))
def test_text_ends_before_the_first_stop_string_however_it_is_cut(fragments, stops):
    text, cutter = "".join(fragments), StopStrings(stops)
    shown = "".join(map(cutter.feed, fragments)) + cutter.flush()
    ends = (end for end in range(len(text) + 1) if text[:end].endswith(tuple(filter(None, stops))))
    end = next(ends, None)
    assert shown + (cutter.found or "") == text[:end]
    assert (cutter.found is None) == (end is None)


@given(st.lists(st.one_of(*(letters.map(kind) for kind in (SystemMessage, UserMessage, Turn)))))
def test_any_messages_become_one_system_message_and_alternating_turns_with_no_text_lost(messages):
    def texts(some):
        return "".join(one.text if isinstance(one, Turn) else one.content for one in some).replace("\n", "")

    history = normalized(messages)
    shape = "".join(type(message).__name__[0] for message in history)
    assert (shape[:2], "S" in shape[1:], "TT" in shape) == ("SU", False, False)
    assert texts(history) == texts(messages)


def test_results_are_put_in_the_order_of_their_calls():
    turn, results = (
        Turn(calls=(EDIT, READ)),
        [ToolResult("2", READ.id), ToolResult("?", "lost"), ToolResult("1", EDIT.id)],
    )
    assert normalized([UserMessage("Go."), turn, *results])[3:] == [
        ToolMessage("1", EDIT),
        ToolMessage("2", READ),
        UserMessage("?"),
    ]


@pytest.mark.parametrize("dialect", ["xml", "json"])
def test_written_calls_parse_back(dialect):
    assert list(parse_calls(TOOLS, write_qwen_calls([EDIT, READ], dialect), cut_off=False)) == [EDIT, READ]


def test_every_template_takes_a_history_with_calls_from_elsewhere():
    messages = [UserMessage("Go."), Turn("Now.", calls=(READ,)), ToolResult("Result.", READ.id)]
    lost = []
    for name in templates().keys() - NOT_FOR_CHAT:
        backend = backend_for(name)
        backend.engine.turns, backend.count = ["Done."], len
        list(ServedModel(backend, GenerationSettings(), Sampling()).chat(ChatQuery(messages, tools=TOOLS), Event()))
        prompt = backend.engine.text(backend.engine.requests[0].prompt)
        if not all(text in prompt for text in ("Go.", "Now.", "b c.py", "Result.")):
            lost.append(name)
    assert lost == []


def test_template_variables_reach_the_template_but_cannot_replace_its_messages():
    backend = backend_for("openai-gpt-oss-120b")
    backend.engine.turns = ["Done."]
    query = ChatQuery([UserMessage("Go.")], template_variables={"reasoning_effort": "high", "messages": [], "self": 1})
    list(ServedModel(backend, GenerationSettings(), Sampling()).chat(query, Event()))
    prompt = backend.engine.text(backend.engine.requests[0].prompt)
    assert "Reasoning: high" in prompt
    assert "Go." in prompt


def test_a_required_call_is_begun_in_the_models_own_format():
    backend = backend_for("mistralai-Ministral-3-14B-Reasoning-2512")
    backend.engine.turns = ["Done."]
    query = ChatQuery([UserMessage("Go.")], tools=TOOLS, tool_choice=ToolChoice("required", "Read"))
    list(ServedModel(backend, GenerationSettings(), Sampling()).chat(query, Event()))
    assert backend.engine.requests[0].grammar == 'root ::= "[TOOL_CALLS]" ("Read") .*'


def test_a_null_is_passed_on_only_where_the_schema_allows_one():
    properties = {
        "a": {"type": ["string", "null"]},
        "b": {"type": "string"},
        "c": {"type": "integer"},
        "d": {"type": "integer"},
    }
    tool, written = from_client("t", "", {"properties": properties}), {"a": "null", "b": "null", "c": "", "d": "x"}
    assert typed_arguments(tool, written, unquoted=True) == {"a": None, "b": "null", "d": "x"}
