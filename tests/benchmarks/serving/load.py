"""Decoding speed as a client sees it, and many clients at once."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil

from edgekit.engine.load_request import load_request
from edgekit.system.display import MIB
from tests.benchmarks.agent.server import serving
from tests.benchmarks.agent.stage import Stage
from tests.benchmarks.measuring import row
from tests.server.support import LONG, running, said, system, user

_TOKENS, _ROUNDS = 64, 7
_CLIENTS, _REQUESTS = 32, 1000


def speed(_scratch, options):
    """The two take turns, so that both see the same drift. Neither speculates, and only ours has a reply to parse."""
    with (
        running(options.model, context=2048, speculate=False) as ours,
        serving(options.llama_server, load_request(options.model, ours.serving.engine.plan)) as theirs,
    ):
        chat = f"{ours.url}/v1/chat/completions", {"messages": [user("Tell a long story.")]}
        _tokens_per_second(*chat)
        plain = f"{theirs.url}/v1/completions", {"prompt": list(ours.prompts[0].prompt)}
        rounds = [[_tokens_per_second(*each) for each in (chat, plain)] for _ in range(_ROUNDS)]
    ratios = sorted(first / second for first, second in rounds)
    row("edgekit, tokens/s", "llama-server", "Ratio", "Range")
    medians = (f"{statistics.median(each):.2f}" for each in (*zip(*rounds, strict=True), ratios))
    row(*medians, f"{ratios[0]:.2f}-{ratios[-1]:.2f}")


def _tokens_per_second(url, request):
    options, times = {"max_tokens": _TOKENS, "temperature": 0, "stream": True}, []
    with httpx2.stream("POST", url, json=request | options, timeout=None, trust_env=False) as answer:
        for event in httpx2.EventSource(answer):
            if event.data == "[DONE]":
                break
            (choice,) = (chunk := json.loads(event.data))["choices"]
            if choice.get("text") or choice.get("delta", {}).get("content"):
                times.append(time.perf_counter())
    return (chunk["usage"]["completion_tokens"] - 1) / (times[-1] - times[0])


def many_clients(scratch, _options):
    """A schema makes each answer its own request's number."""
    model = Stage(scratch, "", None).write("small-hybrid-q4", words=24_000)
    with running(model) as served, ThreadPoolExecutor(_CLIENTS) as clients:

        def is_own(number):
            messages = system(f"{LONG} Client {number % 4}."), user(f"Say {number}.")
            schema = {"type": "json_object", "schema": {"const": number}}
            answer = served.chat(*messages, response_format=schema, reasoning_effort="none")
            return said(answer)["content"] == str(number)

        row("Requests", "Mixed up", "Server with its clients, MiB", "Engine, MiB")
        for done in range(0, _REQUESTS, step := _REQUESTS // 5):
            wrong = list(clients.map(is_own, range(done, done + step))).count(False)
            sizes = (psutil.Process(pid).memory_info().rss // MIB for pid in (None, served.serving.engine.pid))
            row(done + step, wrong, *sizes)
