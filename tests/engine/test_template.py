import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from edgekit.chat.style import tool_style
from edgekit.chat.template import ChatTemplate, TemplateMessage
from edgekit.engine.protocol import Loaded
from edgekit.system.errors import RefusedError
from tests.agent.support import TOOLS
from tests.standins.checkpoints import TEMPLATE

VOCABULARY = Loaded(4096, ("<|im_start|>", "<|im_end|>"), "<s>", "<|im_end|>", adds_bos=False)


@pytest.mark.parametrize("name", ["qwen35_template", "qwen3_template"])
@pytest.mark.parametrize("thinking", [True, False])
def test_prompts_are_what_transformers_renders(request, name, thinking):
    source, tools = request.getfixturevalue(name), [tool.as_schema() for tool in TOOLS.values()]
    template = ChatTemplate(source, VOCABULARY, thinking=thinking)

    def reference(*messages):
        history = [{"role": message.role, "content": message.content} for message in messages]
        options = {"tools": tools, "add_generation_prompt": True, "enable_thinking": thinking}
        return render_jinja_template([history], chat_template=source, **options)[0][0]

    start = [TemplateMessage("system", "Be <brief>."), TemplateMessage("user", "Café?")]
    results = [TemplateMessage("tool", "one"), TemplateMessage("tool", "two")]
    assert template.render_start(start, tools) == (reference(*start),)
    whole = reference(*start, TemplateMessage("assistant", "THE REPLY"), *results)
    assert template.render_continuation(results, tools) == (whole.partition("THE REPLY")[2],)
    style = tool_style(template, TOOLS)
    assert (style.dialect, style.native) == ("xml" if name == "qwen35_template" else "json", True)


def test_a_template_without_tools_gets_them_in_the_prompt():
    assert not tool_style(ChatTemplate(TEMPLATE, VOCABULARY, thinking=True), TOOLS, "xml").native


@pytest.mark.parametrize(
    "source", ["{% if %}", "{{ ''.__class__.__mro__ }}", "{{ raise_exception('no') }}", "{{ 1/0 }}"]
)
def test_a_broken_or_unsafe_template_is_refused(source):
    with pytest.raises(RefusedError, match="chat template cannot be used"):
        ChatTemplate(source, VOCABULARY, thinking=True).render_start([TemplateMessage("user", "Hi")], ())
