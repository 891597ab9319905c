"""Four families' own formats on the real engine. A script chooses the tokens, so this shows nothing about skill."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import pytest

from edgekit.agent import events
from edgekit.chat.messages import Reasoning, Text
from edgekit.profiles.layout import Overrides
from edgekit.session.options import SessionOptions
from tests.agent.support import watched_session
from tests.chat.support import shown, special_tokens, templates
from tests.standins import twin
from tests.standins.scripted import scripted_engines

CONTENT = '  say("é") \\n [{<x>}]\n'
ARGUMENTS = json.dumps({"file_path": "new.py", "content": CONTENT}, ensure_ascii=False)
UNREAD = " This is never said."


@dataclass(frozen=True)
class Family:
    template: str
    call: str
    result_follows: str
    broken_call: str
    answer: str
    reasoning: str = ""


FAMILIES = {
    "Llama 3.1": Family(
        "meta-llama-Llama-3.1-8B-Instruct",
        f'<|python_tag|>{{"name": "Write", "parameters": {ARGUMENTS}}}<|eom_id|>',
        "}}<|eot_id|><|start_header_id|>ipython<|end_header_id|>\n\n",
        '{"name": "Read", "parameters": {"file_path": }}<|eot_id|>',
        "Done.<|eot_id|>",
    ),
    "Mistral Small": Family(
        "Mistral-Small-3.2-24B-Instruct-2506",
        f"[TOOL_CALLS]Write[CALL_ID]Ab3dEf6hI[ARGS]{ARGUMENTS}<|im_end|>",
        "}<|im_end|>[TOOL_RESULTS]Ab3dEf6hI[TOOL_CONTENT]",
        "[TOOL_CALLS]Read<|im_end|>",
        "Done.<|im_end|>",
    ),
    "GLM 4.7": Family(
        "GLM-4.7-Flash",
        "Hm.</think><tool_call>Write<arg_key>file_path</arg_key><arg_value>new.py</arg_value>"
        f"<arg_key>content</arg_key><arg_value>{CONTENT}</arg_value></tool_call><|observation|>",
        "</tool_call><|observation|><tool_response>",
        "</think><tool_call>Read a.py</tool_call><|observation|>",
        "</think>Done.<|user|>",
        "Hm.",
    ),
    "gpt-oss": Family(
        "openai-gpt-oss-120b",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
        f"<|channel|>commentary to=functions.Write <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
        "}<|call|><|start|>functions.Write to=assistant<|channel|>commentary<|message|>",
        "<|channel|>commentary to=functions.Read<|message|>a.py<|call|>",
        "<|channel|>final<|message|>Done.<|return|>",
        "Hm.",
    ),
}


@pytest.fixture
def open_session(tmp_path, repository):
    """On a twin whose vocabulary is single bytes and the template's control tokens."""

    @contextmanager
    def opened(name, **options):
        source, path = templates()[name], tmp_path / "twin.gguf"
        own = sorted({*special_tokens(source), "<|constrain|>"} - {*twin.CONTROL, *twin.TAGS, "<s>", "</s>"})
        with mock.patch.object(twin, "CONTROL", twin.CONTROL + own):
            twin.write_twin(path, twin.Shape("qwen3", 1, 256, 256, 1, 1, 256, 512), *twin.SIZES["q4"], source)
        words = [bytes([byte]) for byte in range(256)] + [token.encode() for token in twin.CONTROL + own + twin.TAGS]
        chosen = SessionOptions(repository, sandbox="none", test="", overrides=Overrides(16_384, threads=1), **options)
        with scripted_engines(tmp_path / "script") as script, watched_session(path, chosen) as session:

            def context_text():
                tokens = session.backend.cache_for(session.history.request()).transcript.tokens
                return b"".join(words[token] if token < len(words) else b"  " for token in tokens).decode()

            session.script, session.context_text = script, context_text
            yield session

    return opened


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_a_call_runs_a_broken_one_goes_back_and_the_answer_is_plain(open_session, family):
    with open_session(family.template) as session:
        session.script.set([turn + UNREAD for turn in (family.broken_call, family.call, family.answer)])
        stream = list(session.ask("Write new.py."))
        calls = [event for event in stream if isinstance(event, events.ToolCall)]
        assert calls == [events.ToolCall("Write", {"file_path": "new.py", "content": CONTENT})]
        assert (stream[-1].reason, shown(stream, Text), shown(stream, Reasoning)) == (
            "finished",
            "Done.",
            family.reasoning,
        )
        text = session.context_text()
        assert family.result_follows in text
        assert (text.count("The tool call did not run"), UNREAD in text) == (1, False)
        steps = [event for event in stream if isinstance(event, events.Step)]
        length = len(session.backend.cache_for(session.history.request()).transcript.tokens)
        assert sum(step.prompt_tokens_evaluated + step.generated_tokens for step in steps) <= length + len(steps)


def test_reasoning_over_its_budget_is_closed_in_the_models_own_way(open_session):
    with open_session("openai-gpt-oss-120b", thinking_budget=13) as session:
        session.script.set(["<|channel|>analysis<|message|>Hmmm<|channel|>final<|message|>Done.<|return|>"])
        stream = list(session.ask("Say done."))
        assert session.context_text().endswith("Hmm<|end|><|start|>assistant<|channel|>final<|message|>Done.")
        assert (shown(stream, Reasoning), shown(stream, Text)) == ("Hmm", "Done.")


def test_an_unsupported_format_is_reported_at_load(open_session):
    with open_session("LFM2.5-8B-A1B") as session:
        assert not session.backend.supports_tools
        assert sum("format that is unsupported" in warning for warning in session.warnings) == 1
