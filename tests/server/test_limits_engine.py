"""Who is let in, what is refused, and what happens when a client or the engine goes away."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from edgekit.server import app, body, queue
from edgekit.server.access import Access, listen
from edgekit.system.errors import RefusedError
from tests.server.support import TOOLS, running, said, user, wait_for

HELLO = {"messages": [user("Hello.")], "reasoning_effort": "none"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@contextmanager
def frozen(served):
    os.kill(pid := served.serving.engine.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def unanswered(served, **request):
    """A connection that has sent a request, and reads nothing."""
    address, content = urlsplit(served.url), json.dumps(HELLO | request)
    connection = socket.create_connection((address.hostname, address.port))
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    connection.sendall((head + content).encode())
    return connection


@pytest.mark.parametrize(
    ("path", "request_", "reason"),
    [
        ("chat/completions", {"messages": [user([IMAGE])]}, "text-only"),
        ("responses", {"input": [user([{"type": "input_image", "image_url": "a"}])]}, "text-only"),
        ("chat/completions", {"messages": [user([{"type": "input_audio"}])]}, "only text"),
        ("chat/completions", {"messages": []}, "`messages`"),
        ("chat/completions", {"messages": [{"role": "King"}]}, "`messages[0].role`"),
        ("chat/completions", HELLO | {"temperature": "hot"}, "`temperature`"),
        ("chat/completions", HELLO | {"n": 2}, "one reply"),
        ("chat/completions", HELLO | {"tools": TOOLS * 2}, "twice"),
        ("chat/completions", HELLO | {"tool_choice": "required"}, "not among the tools"),
        ("chat/completions", HELLO | {"response_format": {"type": "json_object", "schema": {"type": 7}}}, "schema"),
        ("chat/completions", HELLO | {"chat_template_kwargs": {"enable_thinking": "false"}}, "true or false"),
        (
            "chat/completions",
            HELLO | {"response_format": {"type": "json_object", "schema": {"maximum": 10**30}}},
            "schema",
        ),
        ("messages", {"messages": [{"role": "assistant", "content": "{"}], "output_format": {"schema": {}}}, "begun"),
        ("responses", {"input": "On.", "previous_response_id": "resp_1"}, "whole conversation"),
        ("completions", {"prompt": ""}, "empty"),
        ("completions", {"prompt": [2**40]}, "token that this model lacks"),
        ("completions", {"prompt": ["a", "b"]}, "one prompt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(scripted, path, request_, reason):
    answer = scripted.post(path, **request_)
    assert (answer.status_code, answer.json()["error"]["type"]) == (400, "invalid_request_error")
    assert reason in answer.json()["error"]["message"]


@pytest.mark.parametrize(
    ("content", "status", "reason"),
    [
        (b"{", 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        (b'{"messages": [{"role": "user"}], "temperature": NaN}', 400, "mistake"),
        (b"[" * 70 + b"]" * 70, 400, "64 levels"),
        (b"[" * 100_000, 400, "64 levels"),
        (b" " * (body.MAX_BYTES + 1), 413, "4 MiB"),
        ([b" " * 2**20] * 5, 413, "4 MiB"),  # with no length given
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_told_why(scripted, content, status, reason):
    answer = scripted.http.post("/v1/chat/completions", content=content)
    assert (answer.status_code, reason in answer.json()["error"]["message"]) == (status, True)


def test_a_body_with_a_bom_and_half_an_emoji_is_read(scripted):
    scripted.say("Hi.")
    content = json.dumps(HELLO | {"messages": [user("\ud83d")]}).encode("utf-8-sig")
    assert said(scripted.http.post("/v1/chat/completions", content=content).json())["content"] == "Hi."


@pytest.mark.parametrize(("method", "path"), [("POST", "/chat/completions"), ("GET", "/v1/responses"), ("GET", "/")])
def test_a_wrong_route_lists_the_right_ones(scripted, method, path):
    answer = scripted.http.request(method, path)
    assert (answer.status_code, "POST /v1/chat/completions" in answer.json()["error"]["message"]) == (404, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "LOCALHOST:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.rebound.example"}, 403),
        ({"host": "192.0.2.1"}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
    ],
    ids=str,
)
def test_a_foreign_host_or_origin_is_refused(scripted, headers, status):
    assert scripted.http.get("/v1/models", headers=headers).status_code == status


def test_another_address_than_loopback_needs_a_key():
    with pytest.raises(RefusedError, match="needs a key"):
        listen(Access("0.0.0.0"), 0)


def test_a_port_that_is_taken_is_refused(scripted):
    with pytest.raises(RefusedError, match=r"already in use\. Give another"):
        listen(Access(), urlsplit(scripted.url).port)


def test_a_key_is_required_in_either_header_and_never_logged(speaker):
    with running(speaker, Access(api_key="s3cret", allowed_hosts=("Desk",))) as served:
        tried = [{}, {"authorization": "Bearer s3cre"}, {"authorization": "Bearer s3cret"}, {"x-api-key": "s3cret"}]
        tried += [{"x-api-key": "s3cret", "host": host} for host in ("desk:1", "192.0.2.1", "rebound.example")]
        statuses = [served.http.get("/v1/models", headers=headers).status_code for headers in tried]
        assert (statuses, served.http.get("/health").status_code) == ([401, 401, 200, 200, 200, 200, 403], 200)
    assert "401" in str(served.log)
    assert "s3cre" not in str(served.log)


@pytest.mark.parametrize("streams", [False, True])
def test_a_client_that_leaves_stops_its_generation(scripted, streams):
    scripted.say("7" * 4000, "Next.")
    engine, before, ended = scripted.serving.engine, len(scripted.prompts), []
    generate = engine.generate

    def watched(request, stop):
        for update in generate(request, stop):
            ended.append(update)
            yield update

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "generate", watched)
        with unanswered(scripted, stream=streams):
            wait_for(lambda: "7" in ended)
        assert said(scripted.chat(*HELLO["messages"], reasoning_effort="none"))["content"] == "Next."
    assert len(scripted.prompts) == before + 2
    assert [update.finish for update in ended if hasattr(update, "finish")] == ["cancelled", "stop"]


def test_a_full_queue_refuses_at_once_and_those_who_leave_it_never_run(scripted):
    scripted.say("Next.", "Next.")
    before = len(scripted.prompts)
    with frozen(scripted):
        with ExitStack() as waiting:
            for _ in range(queue.MAX_REQUESTS):
                waiting.enter_context(unanswered(scripted))
            wait_for(lambda: scripted.http.get("/health").json()["requests"] == queue.MAX_REQUESTS)
            refused = scripted.post("chat/completions", **HELLO)
        wait_for(lambda: scripted.server.queue.length == 0)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "5")
    assert scripted.post("chat/completions", **HELLO).status_code == 200
    assert len(scripted.prompts) <= before + 2


@pytest.mark.parametrize(
    ("path", "silence", "failure"),
    [
        ("chat/completions", '"delta": {}', '{"error": {'),
        ("responses", "event: response.in_progress", "event: response.failed"),
        ("messages", "event: ping", "event: error"),
    ],
)
def test_a_silent_stream_is_kept_alive_and_a_crash_fails_only_that_request(
    scripted, monkeypatch, path, silence, failure
):
    monkeypatch.setattr(app, "KEEP_ALIVE_SECONDS", 0.05)
    scripted.say("7" * 4000)
    with scripted.http.stream("POST", f"/v1/{path}", json=HELLO | {"input": "Hello.", "stream": True}) as answer:
        lines = answer.iter_lines()
        next(line for line in lines if '"7"' in line)
        os.kill(pid := scripted.serving.engine.pid, signal.SIGSTOP)
        next(line for line in lines if silence in line)
        os.kill(pid, signal.SIGKILL)
        assert failure in "".join(lines)
    scripted.say("Back.")
    assert said(scripted.post("chat/completions", **HELLO).json())["content"] == "Back."


def test_a_stream_that_waits_long_begins_and_gets_its_refusal_as_an_event(scripted, monkeypatch):
    monkeypatch.setattr(app, "QUEUED_SECONDS", 0.05)
    with ExitStack() as stack:
        with frozen(scripted):
            request = {"input": "7" * 5000, "stream": True}
            answer = stack.enter_context(scripted.http.stream("POST", "/v1/responses", json=request))
        assert '"code": "context_length_exceeded"' in answer.read().decode()


def test_many_clients_at_once_each_get_their_own_answer(scripted):
    def ask(number):
        schema = {"type": "json_object", "schema": {"const": number}}
        return said(scripted.post("chat/completions", **HELLO, response_format=schema).json())["content"]

    scripted.say(*[""] * 96)
    with ThreadPoolExecutor(32) as clients:
        assert list(clients.map(ask, range(96))) == list(map(str, range(96)))


def test_too_many_connections_get_503_until_some_close(speaker, monkeypatch):
    monkeypatch.setattr(app, "_MOST_CONNECTIONS", 3)
    with running(speaker) as served:
        address = urlsplit(served.url)
        with ExitStack() as idle:
            for _ in range(3):
                idle.enter_context(socket.create_connection((address.hostname, address.port)))
            wait_for(lambda: served.http.get("/v1/models").status_code == 503)
        wait_for(lambda: served.http.get("/v1/models").status_code == 200)
