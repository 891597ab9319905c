"""llama.cpp's chat templates in a real LocalBackend, on an engine that only says what it is told to."""

import json
import re
from datetime import date
from functools import cache
from itertools import product
from os.path import commonprefix
from threading import Event
from types import SimpleNamespace
from unittest import mock

from edgekit.chat.jinja import JinjaRenderer
from edgekit.chat.local import LocalBackend
from edgekit.engine.protocol import Generation, Loaded
from edgekit.model import catalog
from edgekit.system.errors import RefusedError
from tests import peer
from tests.agent.support import TOOLS, drain

_FIRST_SPECIAL = 0x110000  # below it, a token is a character
_SPECIAL = re.compile(
    r"<[|\uff5c][^\s<>]+?>|<\w+\|>|\[/?[A-Z_]{4,}\]|</?(?:think|tool_call|tool_response|arg_key|arg_value)>"
    r"|<seed:[be]os>|\[e~\[|<\w+_of_\w+>|<SPECIAL_\d+>|<sep>|</assistant>"
)


@cache
def templates():
    return {path.stem: path.read_text("utf-8") for path in sorted(peer.source().glob("models/templates/*.jinja"))}


def special_tokens(source):
    """A template comes without its vocabulary, so these are told by their looks."""
    found = set(_SPECIAL.findall(source)) | {"<s>", "</s>"}
    if "opensource" in source:
        found.add("<\uff5chy_eos:opensource\uff5c>")
    return tuple(sorted(found, key=lambda token: (-len(token), token)))


class TextEngine:
    """Says its next turn a token at a time, up to an end token, as the real engine does."""

    def __init__(self, source):
        self.loaded = Loaded(1_000_000, special_tokens(source), "<s>", "</s>", adds_bos=False)
        self.turns, self.requests = [], []
        self._token = re.compile("|".join([*map(re.escape, self.loaded.special_tokens), "."]), re.DOTALL)

    def tokenize(self, pieces):
        found = (token for piece in pieces for token in self._token.findall(piece))
        return [ord(one) if len(one) == 1 else _FIRST_SPECIAL + self.loaded.special_tokens.index(one) for one in found]

    def text(self, tokens):
        special = self.loaded.special_tokens
        return "".join(chr(token) if token < _FIRST_SPECIAL else special[token - _FIRST_SPECIAL] for token in tokens)

    def special_in(self, tokens):
        return [self.text([token]) for token in tokens if token >= _FIRST_SPECIAL]

    def generate(self, request, stop):
        self.requests.append(request)
        ends, said = {*request.end_tokens, *self.tokenize(["</s>"])}, []
        for token in self.tokenize([self.turns.pop(0)]):
            if token in ends:
                break
            said.append(token)
            yield self.text([token])
        yield Generation(tuple(said), "stop", 0, 0, 0, 0)


def backend_for(name):
    source = templates()[name]
    with mock.patch.object(catalog, "defaults_for", return_value=catalog.ModelDefaults()):
        return LocalBackend(
            TextEngine(source), SimpleNamespace(name=name, chat_template=source, tool_template="", metadata={})
        )


def complete(backend, request):
    """All that is streamed, and the completion."""
    return drain(backend.complete(request, Event()))


def shown(deltas, kind):
    return "".join(delta.text for delta in deltas if isinstance(delta, kind))


def after_prompt(name, *messages):
    """The template's text for these messages, as a model would have to write it after the generation prompt."""
    renderer = JinjaRenderer(templates()[name], date.today(), enable_thinking=True, bos_token="<s>", eos_token="</s>")
    task, tools = {"role": "user", "content": "Go."}, [tool.as_schema() for tool in TOOLS.values()]
    prompt, whole = renderer.render([task], tools), renderer.render([task, *messages], tools)
    shared = len(commonprefix([prompt, whole]))  # noqa: RUF071 (these are not paths)
    opened = re.search(r"(<[^<>]*think>|<\|START_THINKING\|>|Here are my reasoning steps:)\s*\Z", prompt, re.IGNORECASE)
    if not opened or opened[1].startswith("</") or whole.startswith(prompt):
        return whole[shared:]
    # The prompt opens reasoning that the template leaves out of its history.
    closer = {"<|": "<|END_THINKING|>", "He": "[BEGIN FINAL RESPONSE]"}.get(opened[1][:2], f"</{opened[1][1:]}")
    rest = whole[min(shared, opened.start()) :]
    return closer + rest.lstrip().removeprefix(opened[1]).lstrip().removeprefix(closer)


def written(name, calls):
    """The turn with these calls, and their results, in whichever shape the template takes. None if it cannot."""
    for as_text, content in product((False, True), (None, "")):
        entries, results = [], []
        for call in calls:
            arguments = json.dumps(call.arguments, ensure_ascii=False) if as_text else call.arguments
            entries.append({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
            results.append({"role": "tool", "content": "Result.", "tool_call_id": call.id, "name": call.name})
        turn = {"role": "assistant", "content": content, "reasoning_content": "", "tool_calls": entries}
        try:
            text = after_prompt(name, turn, *results)
        except RefusedError:
            continue
        if "None" not in text and all(call.arguments["file_path"] in text for call in calls):
            return text
    return None
