"""The grammars that bind a retry, a planning step and a model that knows no tools."""

import json
from dataclasses import replace

import pytest

from tests.agent.support import (
    DONE,
    calling,
    context_text,
    outputs,
)
from tests.agent.test_servers import STEPS, TYPED
from tests.mcp_servers.support import ZOO, table
from tests.standins.parrot import json_call, xml_call


@pytest.mark.parametrize("dialect", ["xml", "json"])
def test_after_a_malformed_call_the_retry_can_only_be_a_valid_call(open_session, make_speaker, request, dialect):
    """The script's next turn wants to ramble. The grammar overrules it, and leaves the twin's own even scores."""
    write, template = (xml_call, "qwen35_template") if dialect == "xml" else (json_call, "qwen3_template")
    with open_session(make_speaker(template=request.getfixturevalue(template)), 2048, thinking=False) as session:
        good = session.do("Go.", write("Glob", patern="*"), write("Write", file_path="a", content="<p>\n</p>"), "Done.")
        assert (outputs(good), good[-1].reason) == (["Wrote a (8 bytes)."], "finished")
        session.new_conversation()
        session.options, session.backend.max_reply_tokens = replace(session.options, max_steps=2), 110
        session.do("Go.", "<tool_call>\nGlob *\n</tool_call>", "Sorry, I cannot. " * 9)
        opener = "<tool_call>\n" + ("<function=" if dialect == "xml" else "{")
        assert session.history.steps[-1].reply.text.index(opener) <= 82


def test_the_retry_may_reason_first_but_not_only_reason(open_session):
    with open_session(max_steps=2) as session:
        session.backend.max_reply_tokens = 110
        session.do("Go.", calling("Find", pattern="x"), "I see my mistake.")
        reply = session.history.steps[-1].reply
    assert (reply.reasoning, "<tool_call>" in reply.text) == ("I see my mistake.", True)


def test_the_planning_step_must_be_a_checklist(open_session):
    with open_session(checklist=True, max_steps=1) as session:
        session.backend.max_reply_tokens = 110
        session.do("Go.", calling("Bash", command="ls"))
        assert "<function=Checklist>" in session.history.steps[-1].reply.text


def test_a_model_that_knows_no_tools_calls_a_server_under_the_grammar(open_session, make_speaker):
    plain = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>a\n"
    servers = {"zoo": table(ZOO, tools=["typed", "note"])}
    with open_session(make_speaker("plain", plain), servers=servers, strategy="tools") as session:
        calls = json_call("zoo_typed", steps=STEPS, stop="b", cell=7), json_call("zoo_note")
        stream = session.do("Go.", *calls, json_call("zoo_note", text="x"), "Done.")
        assert outputs(stream) == [TYPED, "The tool returned nothing.", " x"]


def test_a_retry_can_give_a_server_its_typed_arguments(open_session):
    with open_session(servers={"zoo": table(ZOO, tools=["typed", "note"])}) as session:
        retry = calling("zoo_typed", steps=json.dumps(STEPS), stop="b", cell=7)
        assert outputs(session.do("Go.", calling("zoo_typed", steps="wrong"), retry, DONE)) == [TYPED]
        system = context_text(session).partition("[<|im_end|>]")[0]
    assert r"Repeats <|im_end|> its \\x1b[2J arguments." in system  # a server's text is never a special token
