"""tool-calls.jsonl holds model-written examples of raw output, each with the calls that it means."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.agent.events import CallDraft, Reasoning, Text, ToolCall
from edgekit.chat.reply import ReplyParser
from tests.agent.support import TOOLS
from tests.standins.parrot import json_call, xml_call

CASES = [json.loads(line) for line in Path(__file__).with_name("tool-calls.jsonl").read_text("utf-8").splitlines()]
MARKUP = [
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "<function=Read>", "<function=", "</function>"),
    *("<parameter=file_path>", "<parameter=limit>", "</parameter>", '{"name": "Read"', ', "arguments": ', "{", "}"),
    *("\n", " ", "a.py", "5", "`", "```\n", "<"),
]
soup = st.lists(st.sampled_from(MARKUP), max_size=25).map("".join)


def read(pieces, *, thinking=False, cut_off=False):
    reply = ReplyParser(TOOLS, starts_in_reasoning=thinking)
    fragments = [fragment for piece in pieces for fragment in reply.feed(piece)] + list(reply.flush())
    shown = ["".join(f.text for f in fragments if isinstance(f, kind)) for kind in (Reasoning, Text, CallDraft)]
    return shown, *reply.message(cut_off=cut_off)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["note"])
@pytest.mark.parametrize("split", [lambda raw: [raw], list], ids=["whole", "by character"])
def test_examples(case, split):
    _, turn, error = read(split(case["raw"]), thinking=case["starts_in_think"], cut_off=case["finish"] == "length")
    assert [{"name": call.name, "arguments": call.arguments} for call in turn.calls] == case["calls"]
    assert (error and error.fault) == case["error"]


@pytest.mark.parametrize("write_call", [xml_call, json_call])
@given(content=st.text() | st.lists(st.sampled_from(["<tool_call>", "</think>", "```", "\n", " ", "x"])).map("".join))
def test_any_file_content_survives_a_call(write_call, content):
    _, turn, _ = read(["Plan.</think>Writing.\n" + write_call("Write", file_path="a", content=content)], thinking=True)
    assert turn.calls == (ToolCall("Write", {"file_path": "a", "content": content}),)


@given(raw=soup, thinking=st.booleans(), cut_off=st.booleans())
def test_any_markup_gives_valid_calls_and_streams_as_it_reads_whole(raw, thinking, cut_off):
    shown, turn, _ = read([raw], thinking=thinking, cut_off=cut_off)
    for call in turn.calls:
        assert {p.name for p in TOOLS[call.name].parameters if p.required} <= set(call.arguments)
    assert read(raw, thinking=thinking, cut_off=cut_off)[0] == shown


@pytest.mark.parametrize("write_call", [xml_call, json_call])
def test_a_call_cut_anywhere_never_runs_in_part(write_call):
    whole = write_call("Bash", command="rm -r build/cache", timeout=5)
    for length in range(len(whole)):
        _, turn, _ = read([whole[:length]], cut_off=True)
        assert turn.calls in ((), (ToolCall("Bash", {"command": "rm -r build/cache", "timeout": 5}),))


def test_the_three_parts_are_shown_apart():
    call = xml_call("Glob", pattern="*")
    assert read(f"Hmm.\n</think>\n\nLooking.\n\n{call}", thinking=True)[0] == ["Hmm.", "Looking.", call]
