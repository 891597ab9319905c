"""A backend that says given turns, so that the agent's tests need no llama.cpp. It shows nothing about skill."""

import re

from edgekit.chat.backend import Completion, ContextFullError, Usage
from edgekit.chat.messages import AssistantMessage
from edgekit.chat.reply import ReplyParser
from edgekit.chat.style import tool_prompt_text
from edgekit.model.shape import read_shape
from edgekit.profiles.library import named_profile
from edgekit.profiles.planner import plan_shape
from edgekit.session.models import LoadedModels, ModelPlans

_MARKUP_TOKENS = 5  # around a message


def count_tokens(text):
    """Roughly as Qwen counts: a token for each digit or foreign character, and for four of any others."""
    return len(re.findall(r"[^\d\x80-\U0010ffff]{1,4}|.", text, re.DOTALL))


class ScriptedBackend:
    """A turn is a reply's raw text, or an error to raise. One that has `</think>` starts in its reasoning."""

    can_reason = decodes_ahead = False

    def __init__(self, turns=(), context=16_384, *, supports_tools=True):
        self.turns, self.requests = list(turns), []
        self.context, self.supports_tools = context, supports_tools

    @property
    def max_reply_tokens(self):
        return self.context // 4

    def count(self, text):
        return count_tokens(text)

    def measure(self, request):
        tools = [tool_prompt_text(tool, native=True) for tool in request.tools.values()]
        return sum(self.count(text) + _MARKUP_TOKENS for text in [*tools, *map(_text, request.messages)])

    def complete(self, request, stop):
        if (prompt := self.measure(request)) >= self.context:
            raise ContextFullError(prompt, self.context)
        assert self.turns, f"The script has no turn left for: {request.messages[-1]}"
        self.requests.append(request)
        if isinstance(text := self.turns.pop(0), Exception):
            raise text
        reply, said, finish = ReplyParser(request.tools, starts_in_reasoning="</think>" in text), "", "stop"
        for word in re.findall(r"\s*\S+|\s+", text):
            if stop.is_set() or self.count(said) >= min(self.max_reply_tokens, request.max_tokens or self.context):
                finish = "cancelled" if stop.is_set() else "length"
                break
            said += word
            yield from reply.feed(word)
            if request.stop_when and request.stop_when(said.rpartition("</think>")[2]):
                break
        yield from reply.flush()
        message, error = reply.message(cut_off=finish != "stop", id_seed=len(self.requests))
        usage = Usage(self.count(_text(request.messages[-1])), self.count(said), 1, self.count(said), 1)
        return Completion(message, finish, error, usage, prompt + self.count(said))

    def prefill(self, request, stop):
        return iter(())

    def decode_ahead(self, *, is_on):
        self.decodes_ahead = is_on

    def restore(self, request, tokens):
        pass

    def save_state(self):
        return True

    def interrupt(self):
        pass

    @property
    def last_prompt(self):
        return "\n".join(map(_text, self.requests[-1].messages))


class ScriptedLoader:
    """Plans by arithmetic alone, and loads nothing."""

    def __init__(self, backend):
        self.backend = backend

    def plan(self, header, second, overrides, reserve):
        return ModelPlans(header, plan_shape(read_shape(header), named_profile("cpu-16gb"), overrides))

    def load(self, plans, options, state, on_progress):
        self.backend.context = plans.plan.layout.context
        return LoadedModels(plans, self.backend, self.backend)


def _text(message):
    return f"{message.reasoning}\n{message.content}" if isinstance(message, AssistantMessage) else message.content
