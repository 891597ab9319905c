"""OpenAI's SDK, which here checks every reply against its own types."""

import json

import openai
import pydantic
import pytest

from tests.server.support import CONTEXT, READ, TOOLS, cached, said, system, user
from tests.standins.parrot import turn, xml_call

TWO_CALLS = turn("Both.", f"Reading.\n\n{xml_call('read', path='a é.py', limit=5)}\n{xml_call('read', path='007')}")
ARGUMENTS = [{"path": "a é.py", "limit": 5}, {"path": "007"}]
either_way = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])


def chat(served, streams, **options):
    if not streams:
        return served.openai.chat.completions.create(model="any", **options)
    with served.openai.chat.completions.stream(
        model="any", stream_options={"include_usage": True}, **options
    ) as stream:
        return stream.until_done().current_completion_snapshot


def respond(served, streams, **options):
    if not streams:
        return served.openai.responses.create(model="any", **options)
    with served.openai.responses.stream(model="any", **options) as stream:
        events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.item.id for event in events if event.type == "response.output_item.done"] == [
        item.id for item in events[-1].response.output
    ]
    return events[-1].response


def test_any_name_is_the_loaded_model(scripted):
    (listed,) = scripted.openai.models.list()
    assert (listed.id, listed.max_model_len) == ("speaker", CONTEXT)
    assert scripted.openai.models.retrieve("owner/other").id == "speaker"
    assert scripted.http.get("/health").json() == {"status": "ok", "requests": 0}


@either_way
def test_a_chat_has_reasoning_and_parallel_calls_and_goes_on_from_the_cache(scripted, streams):
    scripted.say(TWO_CALLS, turn("Good.", "Done."))
    messages = [user(f"Read two files. {streams}")]

    first = chat(scripted, streams, messages=messages, tools=TOOLS)

    (choice,) = first.choices
    reply = choice.message
    assert (reply.content, reply.reasoning_content, choice.finish_reason) == ("Reading.", "Both.", "tool_calls")
    assert [json.loads(call.function.arguments) for call in reply.tool_calls] == ARGUMENTS
    messages.append(reply.model_dump())
    messages += [{"role": "tool", "tool_call_id": call.id, "content": "Text."} for call in reply.tool_calls]
    second = chat(scripted, streams, messages=messages, tools=TOOLS)
    assert (second.choices[0].message.content, second.choices[0].finish_reason) == ("Done.", "stop")
    assert second.usage.prompt_tokens_details.cached_tokens == first.usage.total_tokens


@either_way
def test_a_response_has_reasoning_and_parallel_calls_and_goes_on_from_the_cache(scripted, streams):
    scripted.say(TWO_CALLS, turn("Good.", "Done."))
    options = {
        "instructions": "Be brief.",
        "tools": [{"type": "function", "strict": False} | READ, {"type": "web_search"}],
    }
    items = [{"role": "developer", "content": "Use tools."}, user([{"type": "input_text", "text": f"Go. {streams}"}])]

    first = respond(scripted, streams, input=items, **options)

    thought, _, *calls = first.output
    assert (thought.content[0].text, first.output_text, first.status) == ("Both.", "Reading.", "completed")
    assert [json.loads(call.arguments) for call in calls] == ARGUMENTS
    assert 0 < first.usage.output_tokens_details.reasoning_tokens < first.usage.output_tokens
    items += [item.model_dump() for item in first.output]
    items += [{"type": "function_call_output", "call_id": call.call_id, "output": "Text."} for call in calls]
    second = respond(scripted, streams, input=items, **options)
    assert (second.output_text, second.usage.input_tokens_details.cached_tokens) == ("Done.", first.usage.total_tokens)


@either_way
def test_a_reply_that_is_cut_off_says_so(scripted, streams):
    scripted.say(*["one two three four five six"] * 2)
    (choice,) = chat(scripted, streams, messages=[user("Count.")], max_tokens=2, reasoning_effort="none").choices
    response = respond(scripted, streams, input="Count.", max_output_tokens=2, reasoning={"effort": "none"})
    assert (choice.message.content, choice.finish_reason) == ("one two", "length")
    assert (response.output_text, response.incomplete_details.reason) == ("one two", "max_output_tokens")


@either_way
def test_a_stop_string_ends_the_answer_but_not_the_reasoning(scripted, streams):
    scripted.say(turn("Stop at END.", "One, two, EN D, three END four"))
    (choice,) = chat(scripted, streams, messages=[user("Count.")], stop=["END", "zebra"]).choices
    assert (choice.message.reasoning_content, choice.message.content) == ("Stop at END.", "One, two, EN D, three ")
    assert choice.finish_reason == "stop"


def test_a_text_is_continued_with_no_template(scripted):
    scripted.say(*[" a + b\n\ndef other"] * 3)
    create, options = scripted.openai.completions.create, {"model": "any", "stop": "\n\n"}

    whole = create(prompt="def add(a, b): return", **options)
    by_tokens = create(prompt=scripted.tokens("def add(a, b): return"), **options)
    streamed = scripted.post("completions", prompt=["def add(a, b): return"], stream=True, **options).text

    *chunks, done = (line.removeprefix("data: ") for line in streamed.split("\n\n")[:-1])
    assert (whole.choices[0].text, by_tokens.choices[0].text, done) == (" a + b", " a + b", "[DONE]")
    assert "".join(json.loads(chunk)["choices"][0]["text"] for chunk in chunks) == " a + b"
    assert [list(request.prompt) for request in scripted.prompts[-3:]] == [scripted.tokens("def add(a, b): return")] * 3


@pytest.mark.parametrize(
    ("choice", "script", "names", "text"),
    [
        ({"tool_choice": "none"}, "No call.", [], "No call."),
        ({"parallel_tool_calls": False}, xml_call("read", path="a") + "\n" + xml_call("list"), ["read"], None),
        ({"tool_choice": "required"}, xml_call("list") + "\n" + xml_call("list"), ["list", "list"], None),
        ({}, xml_call("unheard_of", a=1), ["unheard_of"], None),
        ({}, "<tool_call>\nnonsense\n</tool_call>", [], "<tool_call>\nnonsense\n</tool_call>"),
    ],
)
def test_calls_follow_the_choice_and_nothing_written_is_lost(scripted, choice, script, names, text):
    scripted.say(script)
    tools = [*TOOLS, {"type": "function", "function": {"name": "list"}}]
    reply = said(scripted.chat(user("Go."), tools=tools, reasoning_effort="none", **choice))
    assert ([call["function"]["name"] for call in reply.get("tool_calls", [])], reply["content"]) == (names, text)


def test_a_named_tool_is_called_by_a_model_that_would_rather_talk(scripted):
    scripted.say(turn("No.", "I will not."))
    tools, choice = [*TOOLS, {"type": "function", "function": {"name": "list"}}], {"function": {"name": "list"}}
    reply = said(scripted.chat(user("Go."), tools=tools, tool_choice=choice))
    assert ([call["function"] for call in reply["tool_calls"]], reply["content"]) == (
        [{"name": "list", "arguments": "{}"}],
        None,
    )


def test_no_call_is_written_where_none_is_allowed(scripted):
    scripted.say(xml_call("read", path="a"))
    reply = said(scripted.chat(user("Go."), tools=TOOLS, tool_choice="none", reasoning_effort="none"))
    assert "tool_calls" not in reply
    assert "<tool_call>" not in reply["content"]


class Verdict(pydantic.BaseModel):
    passed: bool
    score: int = pydantic.Field(ge=3, le=7)


def test_a_schema_is_followed_after_the_reasoning_whatever_the_model_wants(scripted):
    scripted.say(*[turn("Hm.", "It passed, I think.")] * 2)
    parsed = scripted.openai.chat.completions.parse(model="any", messages=[user("Judge.")], response_format=Verdict)
    response = scripted.openai.responses.parse(model="any", input="Judge.", text_format=Verdict)
    assert parsed.choices[0].message.reasoning_content == "Hm."
    assert {type(parsed.choices[0].message.parsed), type(response.output_parsed)} == {Verdict}


def test_with_tools_and_a_schema_the_model_may_call_or_answer(scripted):
    scripted.say(xml_call("read", path="a"), '{"a": 1}')
    options = {"tools": TOOLS, "response_format": {"type": "json_object"}, "reasoning_effort": "none"}
    calling, answering = (said(scripted.chat(user("Go."), **options)) for _ in range(2))
    assert (calling["tool_calls"][0]["function"]["name"], answering["content"]) == ("read", '{"a": 1}')


def test_a_prompt_that_is_too_long_is_refused_with_both_numbers_even_in_a_stream(scripted):
    with pytest.raises(openai.BadRequestError) as refusal:
        chat(scripted, True, messages=[user("7" * 5000)])
    error = refusal.value.body
    assert (refusal.value.code, error["context"]) == ("context_length_exceeded", CONTEXT)
    assert 5000 < error["prompt_tokens"] < 5030
    assert f"maximum context length is {CONTEXT} tokens" in error["message"]
    assert str(error["prompt_tokens"]) in error["message"]


def test_a_request_as_leaf_sends_it(scripted):
    scripted.say(turn("Look.", xml_call("read", path="a")), turn("Fine.", "Done."))
    options = {"tools": TOOLS, "tool_choice": "auto", "parallel_tool_calls": True, "temperature": 0.7, "top_p": 0.9}
    options |= {
        "top_k": 30,
        "min_p": 0.05,
        "repetition_penalty": 1.1,
        "chat_template_kwargs": {"enable_thinking": True},
    }
    messages = [system("You are Leaf."), user("Fix it.")]

    first = scripted.chat(*messages, **options)
    result = {"role": "tool", "tool_call_id": said(first)["tool_calls"][0]["id"], "content": "Text."}
    second = scripted.chat(*messages, said(first), result, **options)

    sampling = scripted.prompts[-1].sampling
    assert (sampling.temperature, sampling.top_p, sampling.top_k, sampling.min_p) == (0.7, 0.9, 30, 0.05)
    assert (sampling.repeat_penalty, said(second)["content"]) == (1.1, "Done.")
    assert cached(second) == first["usage"]["total_tokens"] < second["usage"]["prompt_tokens"]


def test_a_request_as_fastcontext_sends_it(scripted):
    scripted.say(xml_call("read", path="a"), "a:1-2")
    options = {"tools": TOOLS, "max_completion_tokens": 32000, "chat_template_kwargs": {"enable_thinking": False}}

    first = scripted.chat(user("Where?"), **options)
    stray = said(first) | {"model": "qwen", "usage": first["usage"], "tool_call_id": None}
    result = {"role": "tool", "tool_call_id": stray["tool_calls"][0]["id"], "content": "Text."}
    second = scripted.chat(user("Where?"), stray, result, **options)

    assert (said(second), cached(second)) == ({"role": "assistant", "content": "a:1-2"}, first["usage"]["total_tokens"])
    assert scripted.prompts[-1].max_tokens == CONTEXT - second["usage"]["prompt_tokens"]
