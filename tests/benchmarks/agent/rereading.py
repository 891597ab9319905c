"""Prompt tokens evaluated over a session with tool turns, a follow-up and a cancel. Counts need no large twin."""

import json
from threading import Event

from edgekit.agent import events, records
from edgekit.agent.tools.registry import SYSTEM_PROMPT
from edgekit.engine.load_request import load_request
from tests.agent.support import cache_of
from tests.benchmarks.agent.scripts import Turn, cache_session
from tests.benchmarks.agent.server import saying, serving
from tests.benchmarks.measuring import row

_CANCELLED = Turn("other", "They may want the same for the tokenizer, so I will go through that file too. " * 20)
_AFTER_CANCEL = Turn("other", "They only want to know.", "No other file prints anything for debugging.")


def compare(stage):
    with stage.session(stage.small) as (session, script, made):
        for task, turns in [*cache_session(), ("Anything else?", [_CANCELLED]), ("Just tell me.", [_AFTER_CANCEL])]:
            script.set(turn.text for turn in turns)
            for event in session.ask(task, stop := Event()):
                if turns == [_CANCELLED] and isinstance(event, events.Reasoning) and "too" in event.text:
                    stop.set()
        replies = [generation.tokens for _, generation, _ in made]
        assert [generation.finish for _, generation, _ in made].count("cancelled") == 1
        new = session.history.context_tokens - sum(map(len, replies))
        chats, tools = list(_chats(session.history.steps)), cache_of(session).style.schemas
        load, end = load_request(stage.small, session.plan), session.backend.engine.tokenize(("<|im_end|>",))[0]
    counts = {"edgekit": [generation.prompt_tokens_evaluated for _, generation, _ in made]}
    if stage.llama_server:
        counts["llama-server"] = list(_served(stage.llama_server, load, tools, zip(chats, replies, strict=True)))
    counts["llama-cpp-python"] = list(_chat_api(load, tools, zip(chats, replies, strict=True), end))
    row("Harness", "Evaluated", f"Per new token ({new:,})", "By turn")
    for name, evaluated in counts.items():
        row(name, f"{sum(evaluated):,}", f"{sum(evaluated) / new:.3f}", " ".join(map(str, evaluated)))


def _chats(steps):
    """The messages that a client of a chat API would send for each turn, with the reasoning kept."""
    messages = [{"role": "system", "content": SYSTEM_PROMPT}]
    for step in steps[:-1]:
        if reply := step.reply:
            calls = [
                {"type": "function", "id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
                for call in reply.calls
            ]
            said = {"role": "assistant", "reasoning_content": reply.reasoning, "content": "" if calls else reply.text}
            messages.append(said | ({"tool_calls": calls} if calls else {}))
        for said in step.inputs:
            is_result = isinstance(said, records.Result)
            messages.append(
                {"role": "tool", "content": said.output} if is_result else {"role": "user", "content": said.text}
            )
        yield json.loads(json.dumps(messages))


def _served(program, load, tools, turns):
    with serving(program, load) as server:
        for messages, reply in turns:
            # It takes a grammar beside tools only with tool_choice none, which leaves the prompt as it is.
            body = {"messages": messages, "tools": tools, "tool_choice": "none", "grammar": saying(reply)}
            answer = server.post("/v1/chat/completions", **body, max_tokens=len(reply) + 1)
            assert answer["timings"]["predicted_n"] >= len(reply)
            yield answer["timings"]["prompt_n"]


def _chat_api(load, tools, turns, end):
    from llama_cpp import Llama, LogitsProcessorList

    llama = Llama(str(load.path), n_ctx=load.context, n_threads=load.threads, flash_attn=True, verbose=False)
    evaluate, batches = llama.eval, []
    llama.eval = lambda tokens: (batches.append(len(tokens)), evaluate(tokens))
    for messages, reply in turns:
        wanted = iter([*reply, end])

        def choose(_tokens, scores, wanted=wanted):
            scores[next(wanted)] = 1000
            return scores

        batches.clear()
        llama.create_chat_completion(messages, tools=tools, logits_processor=LogitsProcessorList([choose]))
        assert next(wanted, None) is None
        yield batches[0]
