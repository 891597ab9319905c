"""Each client repairs the sample through the server. Its requests are then replayed to llama-server."""

import json
import shutil
from dataclasses import replace
from unittest import mock
from urllib.error import HTTPError

from edgekit.chat.messages import UserMessage
from edgekit.chat.serving.history import normalized
from edgekit.chat.serving.queries import ToolResult, Turn
from edgekit.engine.load_request import load_request
from edgekit.engine.protocol import Generation
from edgekit.server import app
from tests.benchmarks.agent.server import saying, serving
from tests.benchmarks.agent.stage import Stage
from tests.benchmarks.measuring import row
from tests.benchmarks.serving import programs
from tests.server.support import running
from tests.standins.parrot import turn
from tests.standins.scripted import scripted_engines
from tests.support import PROJECT, commit_all, sample_passes

_CONTEXT = 32_768
_SIDE_REQUESTS = ("title generator", "commit message")  # words of their system prompts
_MESSAGE_MARKUP, _RESULT_MARKUP, _REPLY_MARKUP = 5, 4, 5  # tokens, in Qwen3.5's template


class Recording:
    """Follows a client's script, and keeps each request with what it cost."""

    def __init__(self, served, script, turns):
        self._served, self._script, self._turns = served, script, list(turns)
        self._all_turns = turns
        self._chat, self._generate = served.serving.model.chat, served.serving.engine.generate
        self._seen, self._bodies = set(), {}
        self.requests, self.generations, self.new = [], [], 0
        served.serving.model.chat, served.serving.engine.generate = self.chat, self.generate

    def reading(self, path, kind):
        def read(body, model):
            exchange = kind(body, model)
            self._bodies[id(exchange.query)] = path, json.loads(body)
            return exchange

        return read

    def chat(self, query, stop):
        is_side = any(words in normalized(query.messages)[0].content for words in _SIDE_REQUESTS)
        self._script.set([turn("Short.", "Fix the median") if is_side else self._turns.pop(0)])
        self.requests.append(self._bodies[id(query)])
        self.new += self._new_tokens(query)
        return self._chat(query, stop)

    def generate(self, request, stop):
        for update in self._generate(request, stop):
            self.generations += [update] if isinstance(update, Generation) else []
            yield update

    def _new_tokens(self, query):
        """Counted from the messages alone: those that no earlier request had. Turns that we wrote are never new."""
        (system, *_), model = normalized(query.messages), self._served.serving.model
        count, new = self._served.serving.engine.count, _REPLY_MARKUP
        if self._is_new((system, repr(query.tools))):
            new += model.count(replace(query, messages=[system, UserMessage("")])) - _MESSAGE_MARKUP - _REPLY_MARKUP
        for message in query.messages:
            if isinstance(message, Turn):
                is_ours = message.calls or any(message.text.strip() in text for text in self._all_turns)
                new += count(message.text) + _MESSAGE_MARKUP if not is_ours and self._is_new(message.text) else 0
            elif message.content not in system.content and self._is_new(message):
                new += count(message.content) + _MESSAGE_MARKUP + _RESULT_MARKUP * isinstance(message, ToolResult)
        return new

    def _is_new(self, part):
        is_new = part not in self._seen
        self._seen.add(part)
        return is_new


def scripted(scratch, options):
    model = Stage(scratch, "", None).small
    row("Client", "Repaired", "Requests", "New tokens", "edgekit, for each", "llama-server, for each")
    for number, name in enumerate(options.clients):
        client, project = programs.CLIENTS[name], _sample(scratch / f"project-{number}")
        with scripted_engines(scratch / f"script-{number}") as script, running(model, context=_CONTEXT) as served:
            recording = Recording(served, script, client.turns)
            reading = {path: recording.reading(path, kind) for path, kind in app.EXCHANGES.items()}
            with mock.patch.dict(app.EXCHANGES, reading):
                for arguments in client.runs:
                    done = programs.run(name, arguments, served, project, scratch / f"home-{number}", options.folder)
                    assert done.returncode == 0, (done.stdout[-3000:], served.log[-5:])
            load = load_request(model, served.serving.engine.plan)
        (options.folder / f"{name}.json").write_text(json.dumps(recording.requests, indent=1), "utf-8")
        cells = [_ratio([generation.prompt_tokens_evaluated for generation in recording.generations], recording)]
        try:
            cells += (
                [_ratio(list(_replayed(options.llama_server, load, recording)), recording)]
                if options.llama_server
                else []
            )
        except HTTPError as error:
            cells.append(f"{error.code}: {json.load(error)['error']['message'].splitlines()[-1]}")
        row(name, sample_passes(project), len(recording.requests), recording.new, *cells)


def by_a_real_model(scratch, options):
    project = _sample(scratch / "project")
    with running(options.model, context=8192) as served:
        done = programs.run("aider", programs.AIDER_UNSCRIPTED, served, project, scratch / "home", options.folder)
    print(done.stdout, *(entry.text for entry in served.log if hasattr(entry, "text")), sep="\n")
    row("aider", "repaired" if sample_passes(project) else "not repaired")


def _ratio(counts, recording):
    return f"{sum(counts) / recording.new:.3f} {counts}"


def _sample(project):
    shutil.copytree(PROJECT / "docs/sample", project)
    commit_all(project)
    return project


def _replayed(program, load, recording):
    with serving(program, load) as server:
        for (path, body), generation in zip(recording.requests, recording.generations, strict=True):
            # It takes a grammar beside tools only with tool_choice none, which leaves the prompt as it is.
            forced = {"stream": False, "tool_choice": "none", "grammar": saying(generation.tokens)}
            usage = server.post(path, **body | forced)["usage"]
            name = "prompt_tokens" if "prompt_tokens" in usage else "input_tokens"
            yield usage[name] - usage[f"{name}_details"]["cached_tokens"]
