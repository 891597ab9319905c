"""The remote backend, on a mock server that answers as other servers do."""

import json
import socket
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest

from edgekit.agent import events
from edgekit.chat.backend import Request
from edgekit.chat.messages import AssistantMessage, Reasoning, SystemMessage, Text, ToolCall, ToolMessage, UserMessage
from edgekit.chat.remote import RemoteBackend
from edgekit.model.remote import RemoteModel, connect
from edgekit.session.options import SessionOptions
from edgekit.system.errors import EdgekitError, RefusedError
from tests.agent.support import SOURCE, TOOLS, drain, of_kind, watched_session
from tests.chat.support import shown
from tests.standins.parrot import json_call

START = [SystemMessage("Be brief."), UserMessage("Go.")]
READ = ToolCall("Read", {"file_path": "a.py"})


@contextmanager
def mock_server(answer):
    """`answer(handler)` writes each response. Gives the URL, and the bodies that were posted."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer(self)

        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            answer(self)

        def reply(self, text, status=200, kind="text/event-stream", **headers):
            self.send_response(status)
            for name, value in {"content-type": kind, **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", bodies
        finally:
            server.shutdown()


def stream(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"finish_reason": finish}]}] if finish else []
    return ": a comment\r\n\r\n" + "".join(f"data:{json.dumps(chunk)}\r\n\r\n" for chunk in chunks)


def part(index=0, **function):
    return {"tool_calls": [{"index": index, "function": function}]}


def complete(answer, messages=START, stop=None):
    with mock_server(answer) as (url, bodies):
        backend = RemoteBackend(RemoteModel(url, "m", api_key="s3cret"), 8192, 1000)
        return *drain(backend.complete(Request(messages, TOOLS), stop or Event())), bodies


@pytest.mark.parametrize(
    "deltas",
    [
        [
            {"reasoning": "Hm."},
            {"content": "Now."},
            part(name="Read"),
            part(arguments='{"file_'),
            part(arguments='path":"a.py"}'),
        ],
        [{"content": "<think>Hm.</thi"}, {"content": "nk>Now.\n"}, {"content": json_call("Read", file_path="a.py")}],
    ],
    ids=["parsed by the server", "left in the text"],
)
def test_reasoning_text_and_calls_are_read(deltas):
    streamed, completion, _ = complete(lambda server: server.reply(stream(*deltas)))
    assert (shown(streamed, Reasoning), shown(streamed, Text)) == ("Hm.", "Now.")
    assert (completion.message.reasoning, completion.message.calls, completion.error) == ("Hm.", (READ,), None)


@pytest.mark.parametrize(
    ("call", "finish", "fault"),
    [
        (part(name="Read", arguments='{"file_path": "a'), "length", "truncated"),
        (part(name="Read", arguments="{nonsense"), "tool_calls", "malformed"),
        (part(name="Fly"), "tool_calls", "unknown_tool"),
    ],
)
def test_a_bad_call_is_an_error_for_the_model_and_its_answer_needs_no_id(call, finish, fault):
    _, completion, _ = complete(lambda server: server.reply(stream(call, finish=finish)))
    assert (completion.message.calls, completion.error.fault) == ((), fault)
    later = [
        *START,
        completion.message,
        ToolMessage("No."),
        AssistantMessage("-", calls=(READ,)),
        ToolMessage("Text.", READ),
    ]
    *_, (body,) = complete(lambda server: server.reply(stream({"content": "Done."})), later)
    *_, calling, result = body["messages"]
    assert [message["role"] for message in body["messages"][2:]] == ["assistant", "user", "assistant", "tool"]
    assert result["tool_call_id"] == calling["tool_calls"][0]["id"]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ({"text": stream({"content": "Half"}, finish=None)}, "broke off"),
        ({"text": 'data: {"error": {"message": "Out of memory."}}\n\n'}, "Out of memory"),
        ({"text": '{"error": {"message": "Bad key s3cret."}}', "status": 401}, r"Bad key \[key\]"),
        ({"text": '{"error": {"message": "Odd.", "n_prompt_tokens": "9", "n_ctx": 0}}', "status": 400}, "400: Odd"),
        ({"text": "data: <html>\n\n"}, "does not stream"),
        ({"text": "<html>", "kind": "text/html"}, "does not stream"),
        ({"text": "", "status": 307, "location": "/elsewhere"}, "answered 307"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_names_its_cause(response, message):
    with pytest.raises(EdgekitError, match=message):
        complete(lambda server: server.reply(**response))


@pytest.mark.parametrize("fields", [("prompt_tokens", "context"), ("n_prompt_tokens", "n_ctx")])
def test_a_conversation_that_the_server_finds_too_long_is_compacted(fields, repository):
    (repository / "big.py").write_text(SOURCE)
    context, refusals = 4096, []
    reads = [json.dumps({"file_path": "big.py", "offset": 60 * n + 1, "limit": 60}) for n in range(12)]

    def answer(server):
        if (tokens := len(json.dumps(bodies[-1])) // 3) >= context:
            refusals.append(error := dict(zip(fields, (tokens, context), strict=True)))
            server.reply(json.dumps({"error": error | {"message": "Too long."}}), 400, "application/json")
        else:
            server.reply(stream(part(name="Read", arguments=reads.pop()) if reads else {"content": "Done."}))

    options = SessionOptions(repository=repository, sandbox="none", test="", strategy="tools")
    with mock_server(answer) as (url, bodies), watched_session(RemoteModel(url, "m", 100_000), options) as session:
        *seen, done = session.ask("Read big.py.")
    assert (done.reason, reads, len(refusals)) == ("finished", [], 1)
    assert of_kind(seen, events.Compacted)


def test_a_stop_hangs_up_on_a_silent_server():
    stop, hung_up = Event(), Event()

    def silent(server):
        stop.set()
        server.rfile.read()
        hung_up.set()

    _, completion, _ = complete(silent, stop=stop)
    assert (completion.finish, completion.usage.generated_tokens, hung_up.wait(30)) == ("cancelled", 0, True)


def test_llama_server_is_asked_for_its_context_and_abilities():
    pages = {
        "/v1/models": {"data": [{"id": "a.gguf", "owned_by": "llamacpp"}]},
        "/props": {
            "default_generation_settings": {"n_ctx": 4096},
            "chat_template": "plain",
            "chat_template_caps": {"supports_tool_calls": False},
        },
    }
    with mock_server(lambda server: server.reply(json.dumps(pages[server.path]))) as (url, _):
        assert connect(f" {url.upper().removesuffix('V1')} ", "A.GGUF") == RemoteModel(
            url, "a.gguf", 4096, False, False
        )


@pytest.mark.parametrize("page", ["<html>", "[]", '{"data": 1}', '{"data": [1, {"id": "a"}, {"id": "b"}]}'])
def test_a_server_without_one_model_is_refused(page):
    with mock_server(lambda server: server.reply(page)) as (url, _), pytest.raises(RefusedError, match="models"):
        connect(url, None)


@pytest.mark.parametrize(
    "url", ["", "desk:8080", "ftp://desk", "http://", "http://[", "http://a:x", "http://me:s3cret@desk"]
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(RefusedError, match="--base-url takes") as refusal:
        connect(url, None)
    assert "s3cret" not in str(refusal.value)


def test_a_server_that_is_not_running_is_named():
    with socket.socket() as unused, pytest.raises(EdgekitError, match="its server is running"):  # noqa: PT012
        unused.bind(("127.0.0.1", 0))
        connect(f"http://127.0.0.1:{unused.getsockname()[1]}", None)
