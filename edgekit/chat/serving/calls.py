"""Between a model's markup for calls and a client's data, and the grammar for a client's `tool_choice`."""

import secrets
from collections.abc import Iterator

from edgekit.chat.calls import Formats, parse_raw_calls
from edgekit.chat.formats.base import ParserInput
from edgekit.chat.grammar import Root, call_grammar, opening_grammar
from edgekit.chat.messages import AssistantMessage, ToolCall
from edgekit.chat.prompt_cache import PromptCache
from edgekit.chat.serving.queries import ChatQuery, Turn
from edgekit.chat.style import ToolStyle
from edgekit.chat.tools import Tools, typed_arguments
from edgekit.chat.write_calls import write_qwen_calls
from edgekit.system.errors import RefusedError


def as_generated(turn: Turn, cache: PromptCache) -> AssistantMessage:
    """A turn that we did not write, as the model would have."""
    dialect = cache.style.dialect
    own = cache.template.render_calls(turn.calls) if turn.calls and not dialect else ""
    markup = own or write_qwen_calls(turn.calls, dialect or "json")
    return AssistantMessage("\n\n".join(filter(None, (turn.text, markup))), turn.reasoning, turn.calls)


def read_calls(markup: str, tools: Tools, formats: Formats, *, cut_off: bool) -> Iterator[ToolCall]:
    """Those that break their schema too: it is for the client to tell the model so."""
    for call in parse_raw_calls(ParserInput(markup, tools, cut_off), formats)[0]:
        if (arguments := typed_arguments(tools.get(call.name), call.arguments, unquoted=call.unquoted)) is not None:
            yield ToolCall(call.name, arguments, f"call_{secrets.token_hex(12)}")


def grammar_for(query: ChatQuery, cache: PromptCache) -> str | None:
    choice, dialect = query.tool_choice, cache.style.dialect
    tools = [tool for tool in query.tools.values() if choice.name in (None, tool.name)]
    if choice.mode == "required" and not tools:
        raise RefusedError("tool_choice asks for a tool that is not among the tools. Add it to them.")
    if not (tools and (root := _root(query, cache.style))):
        return None
    if dialect:
        return call_grammar(tools, dialect, root)
    return None if root == "prose" else opening_grammar(tools, cache.template.calls.before_name)


def _root(query: ChatQuery, style: ToolStyle) -> Root | None:
    choice, has_schema = query.tool_choice, query.json_schema is not None
    if choice.mode == "none":
        return None if has_schema else "prose"
    if choice.mode == "required" or has_schema:
        return "calls" if choice.is_parallel and not choice.name else "call"
    return None if style.native else "prose call?"
