"""A real server in a thread of the test's process, and the SDKs pointed at it."""

import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Thread

import anthropic
import httpx2
import openai

from edgekit.ops import serve
from edgekit.profiles.layout import Overrides
from edgekit.server.access import Access, listen, url_of
from edgekit.server.app import Server
from edgekit.session.options import SessionOptions

CONTEXT = 4096
LONG = " ".join(f"Rule {number} holds." for number in range(70))
READ = {
    "name": "read",
    "description": "Read a file.",
    "parameters": {
        "type": "object",
        "properties": {"path": {"type": "string"}, "limit": {"type": "integer"}},
        "required": ["path"],
    },
}
TOOLS = [{"type": "function", "function": READ}]


def user(content):
    return {"role": "user", "content": content}


def system(content):
    return {"role": "system", "content": content}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@dataclass
class Running:
    url: str
    server: Server
    serving: serve.Serving
    log: list
    prompts: list = field(default_factory=list)  # each request that reached the engine

    def __post_init__(self):
        options = {"api_key": "any", "max_retries": 0, "_strict_response_validation": True}
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", **options)
        self.anthropic = anthropic.Anthropic(base_url=self.url, **options)
        self.http = httpx2.Client(base_url=self.url, timeout=120, trust_env=False)

    def post(self, path, **body):
        return self.http.post(f"/v1/{path}", json=body)

    def chat(self, *messages, **body):
        answer = self.post("chat/completions", messages=messages, **body)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def tokens(self, text):
        return self.serving.engine.tokenize((text,))


@contextmanager
def running(model, access=None, context=CONTEXT, **options):
    access, log = access or Access(), []
    chosen = SessionOptions(overrides=Overrides(context), **options)
    with listen(access, 0) as listener, serve.load(model, chosen, log.append) as serving:
        server = Server(serving, access, log.append)
        served, generate = Running(url_of(listener), server, serving, log), serving.engine.generate
        serving.engine.generate = lambda request, stop: (served.prompts.append(request), generate(request, stop))[1]
        (thread := Thread(target=server.run, args=[listener])).start()
        try:
            with served.http, served.openai, served.anthropic:
                yield served
        finally:
            server.http.should_exit = True
            thread.join()


def said(answer):
    return answer["choices"][0]["message"]


def cached(answer):
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"]
