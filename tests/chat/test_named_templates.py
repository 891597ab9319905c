from dataclasses import replace
from types import SimpleNamespace

import pytest

from edgekit.chat.backend import Request
from edgekit.chat.local import LocalBackend
from edgekit.chat.messages import SystemMessage, UserMessage
from edgekit.engine.protocol import Loaded
from edgekit.model.header import PRUNED_VOCABULARY, read_header
from tests.standins.checkpoints import TEMPLATE

MESSAGES = (SystemMessage("Be brief."), UserMessage("Hello."))


@pytest.fixture
def backend(header_only):
    loaded = Loaded(4096, ("<|im_start|>", "<|im_end|>"), "", "<|im_end|>", adds_bos=False)
    engine = SimpleNamespace(loaded=loaded, tokenize=lambda pieces: list("".join(pieces).encode()))
    header = read_header(header_only)
    return lambda keys: LocalBackend(engine, replace(header, metadata={"tokenizer.chat_template": TEMPLATE} | keys))


def test_the_template_for_tools_is_used_only_with_tools(backend, llama_cpp_source):
    hermes = llama_cpp_source / "models/templates/NousResearch-Hermes-3-Llama-3.1-8B-tool_use.jinja"
    both = backend({"tokenizer.chat_template.tool_use": hermes.read_text("utf-8")})
    assert (both.supports_tools, backend({}).supports_tools) == (True, False)
    assert both.measure(Request(MESSAGES)) == backend({}).measure(Request(MESSAGES))
    assert not backend({"tokenizer.chat_template.tool_use": "{% broken"}).supports_tools


def test_tokens_saved_with_one_pruning_are_not_read_with_another(backend):
    encodings = {backend({PRUNED_VOCABULARY: kept}).cache_for(Request(MESSAGES)).encoding for kept in "aab"}
    assert len(encodings) == 2
