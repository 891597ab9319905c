import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from edgekit.agent import describe
from edgekit.agent.mcp.schemas import served
from edgekit.chat.calls import parse_calls
from edgekit.chat.formats.known import QWEN
from edgekit.chat.style import ToolStyle, tool_prompt_text
from edgekit.chat.tools import CallError
from tests.standins.parrot import json_call, xml_call


def tool_of(schema):
    return served("s", {"name": "t", "description": None, "inputSchema": schema}).tool


def read(part, text):
    (call,) = parse_calls({"s_t": tool_of({"properties": {"a.b": part}})}, text, cut_off=False)
    return call.arguments.get("a.b")


@pytest.mark.parametrize(
    ("part", "written", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "number"}, "-1.5", -1.5),
        ({"type": "array"}, '["Aa", 1]', ["Aa", 1]),
        ({"type": "object"}, '{"K": "two\nlines"}', {"K": "two\nlines"}),
        ({"type": ["boolean", "null"]}, "True", True),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "null", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "42", "42"),
        ({"type": ["string", "number"]}, "42", 42),
        ({"type": ["string", "array"]}, "42", "42"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"enum": [1, 2]}, "1", 1),
        ({}, "NaN", "NaN"),
        ({}, "null", "null"),
        (True, "[1]", [1]),
        ({"$ref": "https://example.invalid/schema"}, "text", "text"),
    ],
)
def test_a_value_gets_the_type_that_its_schema_allows(part, written, value):
    assert repr(read(part, xml_call("s_t", **{"a.b": written}))) == repr(value)


def test_a_quoted_value_stays_text_where_text_is_allowed():
    assert read({"type": ["string", "number"]}, json_call("s_t", **{"a.b": "42"})) == "42"


@pytest.mark.parametrize(
    ("kind", "written"), [("number", "1e999"), ("array", "{}"), ("integer", "true"), ("array", "[" * 99 + "]" * 99)]
)
def test_a_value_of_another_type_goes_back_to_the_model(kind, written):
    with pytest.raises(CallError, match=f"must be of type {kind}"):
        read({"type": kind}, xml_call("s_t", **{"a.b": written}))


def test_references_are_put_in_place_and_a_cycle_is_cut():
    node = {"type": "object", "title": "Node", "properties": {"title": {"$ref": "#/$defs/Node"}}}
    schema = {"$defs": {"Node": node}, "properties": {"top": {"allOf": [{"$ref": "#/$defs/Node"}]}}}
    assert tool_of(schema).parameters[0].as_schema() == {"type": "object", "properties": {"title": {}}}


def test_a_tool_that_no_model_could_call_is_left_out():
    doubling = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 9} for n in range(9)}
    for schema, why in [
        ({"properties": {"a>b": {}}}, "could not spell"),
        ({"oneOf": [{"properties": {"a": {}}}]}, "does not list"),
        ({"$defs": doubling, "properties": {"a": {"$ref": "#/$defs/0"}}}, "too large"),
    ]:
        with pytest.raises(ValueError, match=why):
            tool_of(schema)


WORDS = st.sampled_from(["type", "properties", "required", "anyOf", "allOf", "$ref", "enum", "const", "default"])
LEAVES = st.sampled_from(["#", "#/properties", "null", "string", "array", "type", None, True, 1.5])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3))


@given(st.dictionaries(WORDS, JUNK, max_size=2), st.dictionaries(WORDS, JUNK, max_size=3))
def test_any_schema_gives_a_tool_that_can_be_listed(outer, part):
    assume("#" not in str(outer.get("required")))  # no call could spell such a parameter
    tool = tool_of(outer | {"properties": {"a": part}})
    for call_format in QWEN:
        style = ToolStyle({"s_t": tool}, call_format, native=True)
        assert "a" in json.loads(tool_prompt_text(tool, native=True))["function"]["parameters"]["properties"]
        assert "s_t" in style.grammar("required", [])
        assert len(style.call_markup) == (style.dialect == "xml")


def test_a_servers_arguments_are_not_shown_as_an_edit():
    tools = {"s_t": tool_of({"properties": {"content": {"type": "array"}, "path": {"type": "integer"}}})}
    (call,) = parse_calls(tools, xml_call("s_t", content="[1]", path=2), cut_off=False)
    assert describe.display_call(call) == describe.CallDisplay("s_t", "content=[1], path=2")
