"""Anthropic's SDK, which here checks every reply against its own types."""

import anthropic
import pydantic
import pytest

from tests.server.support import CONTEXT, READ, user
from tests.server.test_openai_engine import ARGUMENTS, TWO_CALLS, either_way
from tests.standins.parrot import turn

TOOLS = [{"name": READ["name"], "description": READ["description"], "input_schema": READ["parameters"]}]
THINKING = {"type": "enabled", "budget_tokens": 1024}


class Flag(pydantic.BaseModel):
    passed: bool


def send(served, streams, **options):
    options = {"model": "any", "max_tokens": 2000} | options
    if not streams:
        return served.anthropic.messages.create(**options)
    with served.anthropic.messages.stream(**options) as stream:
        return stream.get_final_message()


def total(usage):
    return usage.input_tokens + usage.cache_read_input_tokens + usage.output_tokens


@either_way
def test_a_message_has_thinking_and_parallel_calls_and_goes_on_from_the_cache(scripted, streams):
    scripted.say(TWO_CALLS, turn("Good.", "Done."))
    messages, options = [user(f"Go. {streams}")], {"tools": TOOLS, "thinking": THINKING}

    def system(changing):
        return [
            {"type": "text", "text": text} for text in (f"x-anthropic-billing-header: cch={changing};", "Be brief.")
        ]

    counted = scripted.anthropic.messages.count_tokens(model="any", messages=messages, system="Be brief.", **options)
    first = send(scripted, streams, messages=messages, system=system("12345"), **options)

    thought, text, *calls = first.content
    assert (thought.thinking, text.text, [call.input for call in calls]) == ("Both.", "Reading.", ARGUMENTS)
    assert (first.stop_reason, counted.input_tokens) == ("tool_use", total(first.usage) - first.usage.output_tokens)
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "Text."} for call in calls]
    messages += [{"role": "assistant", "content": [block.model_dump() for block in first.content]}, user(results)]
    second = send(scripted, streams, messages=messages, system=system("abcde"), **options)
    assert (second.content[-1].text, second.stop_reason) == ("Done.", "end_turn")
    assert second.usage.cache_read_input_tokens == total(first.usage)


@either_way
def test_the_reason_for_stopping_is_given(scripted, streams):
    scripted.say(*["one two three four"] * 2)
    stopped = send(scripted, streams, messages=[user("Count.")], stop_sequences=[" three"])
    cut_off = send(scripted, streams, messages=[user("Count.")], max_tokens=1)
    assert (stopped.content[0].text, stopped.stop_reason, stopped.stop_sequence) == (
        "one two",
        "stop_sequence",
        " three",
    )
    assert (cut_off.content[0].text, cut_off.stop_reason) == ("one", "max_tokens")


def test_a_reply_that_the_client_began_is_continued(scripted):
    scripted.say(" is 4.")
    reply = send(scripted, False, messages=[user("2 + 2?"), {"role": "assistant", "content": "The answer"}])
    ending = scripted.tokens("The answer")
    assert (reply.content[0].text, list(scripted.prompts[-1].prompt[-len(ending) :])) == (" is 4.", ending)


def test_a_schema_and_a_required_tool_are_enforced(scripted):
    scripted.say("No.", "No.")
    parsed = scripted.anthropic.messages.parse(
        model="any", max_tokens=500, messages=[user("Judge.")], output_format=Flag
    )
    tools = [{"name": "list", "input_schema": {"type": "object"}}]
    called = send(scripted, False, messages=[user("Go.")], tools=tools, tool_choice={"type": "tool", "name": "list"})
    assert parsed.parsed_output.passed in (True, False)
    assert [(block.name, block.input) for block in called.content] == [("list", {})]


def test_refusals_have_this_apis_shape(scripted):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    refused = {
        "text-only": [user([{"type": "tool_result", "tool_use_id": "a", "content": [image]}])],
        rf"prompt is too long: 50\d\d tokens > {CONTEXT} maximum": [user("7" * 5000)],
    }
    for reason, messages in refused.items():
        with pytest.raises(anthropic.BadRequestError, match=reason) as refusal:
            send(scripted, True, messages=messages)
        assert (refusal.value.body["type"], refusal.value.body["error"]["type"]) == ("error", "invalid_request_error")


def test_the_model_is_listed(scripted):
    assert [model.display_name for model in scripted.anthropic.models.list()] == ["speaker"]
