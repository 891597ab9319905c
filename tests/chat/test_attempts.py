"""What is a call, what is an answer, and what is neither and goes back to the model."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgekit.agent import records
from edgekit.agent.turn import Turn
from edgekit.chat.call_attempts import answer_part
from edgekit.chat.calls import accepted_formats
from edgekit.chat.formats.known import FORMATS
from edgekit.chat.messages import CallDraft, Text, ToolCall
from edgekit.chat.reply import ReplyParser
from tests.agent.support import TOOLS
from tests.chat.support import shown
from tests.standins.parrot import json_call, xml_call

READ = ToolCall("Read", {"file_path": "a.py"})
BARE = json.dumps({"name": "Read", "arguments": {"file_path": "a.py"}})
BY_NAME = {one.name: one for one in FORMATS}


def read(pieces, own=None, tools=TOOLS, cut_off=False):
    reply = ReplyParser(tools, starts_in_reasoning=False, formats=accepted_formats(BY_NAME.get(own)))
    fragments = [fragment for piece in pieces for fragment in reply.feed(piece)] + list(reply.flush())
    return fragments, *reply.message(cut_off=cut_off)


def is_answer(message):
    return Turn(records.Reply(message.reasoning, message.content, message.calls, (), False)).is_answer


@pytest.mark.parametrize(
    "text",
    [
        BARE,
        BARE.replace("arguments", "parameters"),
        json.dumps({"type": "function", "function": {"name": "Read", "arguments": '{"file_path": "a.py"}'}}),
        f"```json\n{BARE}\n```",
        f"\n~~~\n{json.dumps(json.loads(BARE), indent=2)}\n~~~\n",
        f"```xml\n{xml_call('Read', file_path='a.py')}\n```",
        f"<think>Hm.</think>\n```\n{json_call('Read', file_path='a.py')}\n```",
    ],
)
def test_a_reply_that_is_nothing_but_a_call_runs(text):
    fragments, message, error = read(text)
    assert (message.calls, error, shown(fragments, Text), answer_part(message.content)) == ((READ,), None, "", "")


@pytest.mark.parametrize("own", [None, "Llama 3", "Mistral"])
@pytest.mark.parametrize(
    "text",
    [
        f"A call looks like this:\n```json\n{BARE}\n```",
        f"```json\n{BARE}\n```\nThat is how a call looks.",
        f"Send\n{BARE.replace('arguments', 'parameters')}\nto read a file.",
        f"Send {BARE}",
        "Point(x=1, y=2)",
        '{"name": "my-package", "version": "1.0"}',
        '```json\n{"name": "my-package"}\n```',
        "Mistral writes `[TOOL_CALLS]Read[ARGS]{}` and Qwen `<tool_call>{}`.",
        "[Tool use](docs/tools.md) has the details.",
        "```python\nRead(file_path='a')\n```",
        "I fixed send(to=user) and functools.partial.\n>>> median\n{1: 2}",
    ],
)
def test_an_example_or_plain_data_is_an_answer(text, own):
    fragments, message, error = read(text, own)
    assert (message.calls, error, shown(fragments, Text), shown(fragments, CallDraft)) == ((), None, text, "")
    assert is_answer(message)


@pytest.mark.parametrize(
    "text",
    [
        '[TOOL_CALLS]Read[ARGS]{"file_path": "a.py"}',
        "<tool_call>Read<arg_key>file_path</arg_key><arg_value>a.py</arg_value></tool_call>",
        "Let me look.<|tool_call_start|>[Read(file_path='a.py')]<|tool_call_end|>",
        '<|channel|>commentary to=functions.Read<|message|>{"file_path": "a.py"}',
        '<function_calls>\n<invoke name="Read">',
        f"I will read it.\n{BARE}",
        f"{BARE}\n{BARE}",
        f"[{BARE}]",
        f"```json\n{BARE}\n```\n```json\n{BARE}\n```",
        f"Action:\n```json\n[{BARE.replace('name', 'tool_name')}]\n```",
        f"```python\nx = 1\n{xml_call('Read', file_path='a.py')}",
        BARE[:-1],
        BARE[:-4],
        BARE.replace("Read", "Open"),
    ],
)
def test_a_call_that_cannot_be_read_is_never_an_answer(text):
    _, message, error = read(text)
    assert (message.calls, error.is_format_error, is_answer(message)) == ((), True, False)
    _, message, error = read(text, tools={})
    assert (message.calls, error, message.content) == ((), None, text)


@pytest.mark.parametrize("text", ["[Read(file_path='a.py')]", 'Read("a.py")'])
def test_a_call_in_python_goes_back_to_the_model(text):
    _, message, error = read(text)
    assert (message.calls, error.fault) == ((), "malformed")
    assert not Turn(records.Reply("", text, (), (), False), [records.Result(str(error), True)]).is_answer


def test_the_answer_part_ends_where_a_call_in_any_format_starts():
    assert answer_part('Looking.\n\n[TOOL_CALLS]Read[ARGS]{"file_path": "a.py"}') == "Looking."
    assert answer_part(f"Looking.\n\n{xml_call('Read', file_path='a.py')}") == "Looking."


def glm_call(name, **arguments):
    values = "".join(f"<arg_key>{key}</arg_key><arg_value>{value}</arg_value>" for key, value in arguments.items())
    return f"<tool_call>{name}{values}</tool_call>"


def invoke_call(name, **arguments):
    values = "".join(f'<parameter name="{key}">{value}</parameter>\n' for key, value in arguments.items())
    return f'<minimax:tool_call>\n<invoke name="{name}">\n{values}</invoke>\n</minimax:tool_call>'


WRITERS = [("Qwen XML", xml_call), ("Qwen JSON", json_call), ("GLM", glm_call), ("MiniMax M2", invoke_call)]


@pytest.mark.parametrize(("own", "write"), WRITERS)
@pytest.mark.parametrize("frame", ["{0}", "# Calls\n{0}\nAnd:\n```\n{0}\n{0}\n```\nEnd.\n"])
@pytest.mark.parametrize("arguments", [{}, {"command": "ls", "timeout": 5}])
def test_a_page_that_quotes_a_whole_call_is_written_whole(own, write, frame, arguments):
    page = frame.format(write("Bash", **arguments))
    whole = write("Write", file_path="a.md", content=page)
    wanted = ToolCall("Write", {"file_path": "a.md", "content": page})
    assert read([whole + "\n" + write("Read", file_path="a.py")], own)[1].calls == (wanted, READ)
    assert read([write("Write", content=page, file_path="a.md")], own)[1].calls == (wanted,)
    for length in range(len(whole)):
        assert read([whole[:length]], own, cut_off=True)[1].calls in ((), (wanted,))


@pytest.mark.parametrize(("own", "write"), WRITERS)
@given(data=st.data())
def test_a_page_that_quotes_any_part_of_a_call_is_written_whole_or_refused(own, write, data):
    quoted = write("Write", file_path="b", unknown="c", content="d")
    tags = [at for at, character in enumerate(quoted) if character == "<"]
    start, end = sorted(data.draw(st.lists(st.sampled_from([*tags, len(quoted)]), min_size=2, max_size=2)))
    page = f"Before{data.draw(st.sampled_from(['', chr(10)]))}{quoted[start:end]}after."
    _, message, error = read([write("Write", file_path="a.md", content=page)], own)
    if error is None or message.calls:
        assert (message.calls, error) == ((ToolCall("Write", {"file_path": "a.md", "content": page}),), None)


@pytest.mark.parametrize("own", BY_NAME)
@settings(max_examples=25)  # for each format
@given(data=st.data(), cut_off=st.booleans())
def test_any_markup_streams_as_it_reads_whole(own, data, cut_off):
    markers = [marker.lstrip("^").replace("$start", "") for marker in BY_NAME[own].markers]
    filled = [
        m.replace("$name", "Read").replace("$key", "Read").replace("$id", "1").replace("$any", "") for m in markers
    ]
    text = "".join(data.draw(st.lists(st.sampled_from([*filled, BARE, "{", "}", "\n", "x", "`"]), max_size=8)))
    whole, pieces = read([text], own, cut_off=cut_off), read(text, own, cut_off=cut_off)
    assert [shown(pieces[0], kind) for kind in (Text, CallDraft)] == [
        shown(whole[0], kind) for kind in (Text, CallDraft)
    ]
    assert set(whole[1].calls and whole[1].calls[0].arguments) <= {"file_path"}
