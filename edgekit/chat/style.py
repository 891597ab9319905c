"""How a model is told about the tools: by its own template, or else in the prompt and under a grammar."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from edgekit.chat.calls import parse_raw_calls
from edgekit.chat.formats.base import CallFormat, ParserInput
from edgekit.chat.formats.json_calls import JsonObjectFormat, NamedJsonFormat
from edgekit.chat.formats.known import QWEN, QWEN_JSON, QWEN_XML
from edgekit.chat.grammar import call_grammar
from edgekit.chat.jinja import ToolDicts
from edgekit.chat.messages import AssistantMessage, Message, SystemMessage, ToolCall, ToolMessage, UserMessage
from edgekit.chat.template import ChatTemplate, TemplateMessage
from edgekit.chat.tools import Tools, ToolSchema
from edgekit.model.catalog import Dialect

_HOW_TO_CALL = "To use a tool, write a call like this one, and its result will come back to you:\n"
_JSON_EXAMPLE = '<tool_call>\n{"name": "Glob", "arguments": {"pattern": "**/*.py"}}\n</tool_call>'
_DIALECTS: dict[Dialect, CallFormat] = {"xml": QWEN_XML, "json": QWEN_JSON}
_ID = re.compile(r"[\w.:\-]{1,80}")
_LINE_NUMBER = re.compile(r"^\d+\. ", re.MULTILINE)


@dataclass(frozen=True)
class ToolStyle:
    tools: Tools
    format: CallFormat
    native: bool  # calls and results are in the format that the model was trained on
    example: str = ""  # a call to show in the prompt, where the template does not list the tools

    @property
    def dialect(self) -> Dialect | None:
        """Which of Qwen's two formats this is. Only those have a grammar."""
        return next((dialect for dialect, one in _DIALECTS.items() if one == self.format), None)

    @property
    def schemas(self) -> ToolDicts:
        return () if self.example else [tool.as_schema() for tool in self.tools.values()]

    @property
    def call_markup(self) -> tuple[tuple[str, ...], ...]:
        """Each tool's fixed markup, for the markup drafter. JSON has none, as its markup shares tokens with values."""
        return tuple(map(_xml_markup, self.tools.values())) if self.dialect == "xml" else ()

    def system_message(self, prompt: str) -> TemplateMessage:
        if not (self.example and self.tools):
            return TemplateMessage("system", prompt)
        listing = "\n".join(map(_signature, self.tools.values()))
        return TemplateMessage(
            "system",
            f"{prompt}\n\nTools (? marks an optional argument):\n{listing}\n\n".removeprefix("\n\n"),
            ("", _HOW_TO_CALL + self.example),
        )

    def for_template(self, messages: Sequence[Message], previous: Message | None = None) -> list[TemplateMessage]:
        """Convert the messages between two replies. User messages are merged: some templates refuse two in a row."""
        system = [self.system_message(one.content) for one in messages if isinstance(one, SystemMessage)]
        system = [one for one in system if one.content]  # so that the template's own is used
        outputs = [one for one in messages if isinstance(one, ToolMessage)]
        user_texts = [one.content for one in messages if isinstance(one, UserMessage)]
        if outputs and not self.native:
            content = "\n\n".join([*(output.content for output in outputs), *user_texts])
            return [*system, TemplateMessage("user", content, ("<tool_response>\n", "\n</tool_response>"))]
        results = [*system, *self._results(outputs, previous)]
        return [*results, TemplateMessage("user", "\n\n".join(user_texts))] if user_texts else results

    def _results(self, outputs: Sequence[ToolMessage], previous: Message | None) -> list[TemplateMessage]:
        """Tool messages for the outputs, with the ids that the model wrote in its calls, if any."""
        raw_calls = parse_raw_calls(ParserInput(previous.content, self.tools), (self.format,))[0] if previous else []
        results = []
        for index, output in enumerate(outputs):
            call = output.call
            if index < len(raw_calls) and _ID.fullmatch(raw_calls[index].id):
                call = replace(call or ToolCall("unknown", {}), id=raw_calls[index].id)
            results.append(TemplateMessage("tool", output.content, call=call))
        return results

    def grammar(self, tool_choice: str, messages: Sequence[Message]) -> str | None:
        """The grammar for `tool_choice`. A model not trained on tools always gets one, and no remark at first."""
        dialect = self.dialect
        if not (self.tools and dialect) or tool_choice == "free":
            return None
        if tool_choice in self.tools:
            return call_grammar([self.tools[tool_choice]], dialect, "remark call")
        if tool_choice == "required":
            may_remark = self.native or any(isinstance(message, AssistantMessage) for message in messages)
            return call_grammar(self.tools.values(), dialect, "remark call" if may_remark else "call")
        return None if self.native else call_grammar(self.tools.values(), dialect, "prose call?")

    def lookup_texts(self, messages: Sequence[Message]) -> tuple[str, ...]:
        """The files just read, spelt as an Edit call would quote them, for prompt lookup."""
        latest = takewhile(lambda message: not isinstance(message, AssistantMessage), reversed(messages))
        read = [one.content for one in latest if isinstance(one, ToolMessage) and one.call and one.call.name == "Read"]
        texts = (_LINE_NUMBER.sub("", listing).encode(errors="replace").decode() for listing in reversed(read))
        if isinstance(self.format, JsonObjectFormat | NamedJsonFormat):
            return tuple(json.dumps(text, ensure_ascii=False) for text in texts)
        return tuple(texts)


def tool_style(template: ChatTemplate, tools: Tools, dialect: Dialect | None = None) -> ToolStyle:
    """The template's own style, or Qwen's JSON if it has no tools or edgekit cannot parse its calls."""
    calls = template.calls
    if calls.format is None:
        return ToolStyle(tools, QWEN_JSON, native=False, example=_JSON_EXAMPLE)
    own = _DIALECTS[dialect] if dialect and calls.format in QWEN else calls.format
    return ToolStyle(tools, own, native=True, example="" if calls.lists_tools else calls.example)


def tool_prompt_text(tool: ToolSchema, *, native: bool) -> str:
    """The text that one tool adds to the prompt, without the template's own markup."""
    return json.dumps(tool.as_schema(), ensure_ascii=False) if native else _signature(tool)


def _xml_markup(tool: ToolSchema) -> tuple[str, ...]:
    first, *others = [f"<parameter={p.name}>\n" for p in tool.parameters if p.required] or [""]
    may_continue = any(not p.required and p.type != "boolean" for p in tool.parameters)
    endings = *others, "" if may_continue else "</function>\n</tool_call>"
    return f"<tool_call>\n<function={tool.name}>\n{first}", *(f"</parameter>\n{ending}" for ending in endings)


def _signature(tool: ToolSchema) -> str:
    parameters = []
    for parameter in tool.parameters:
        name = parameter.name if parameter.required else f"{parameter.name}?"
        parameters.append(f"{name}: {json.dumps(parameter.schema, ensure_ascii=False)}" if parameter.schema else name)
    return f"- {tool.name}({', '.join(parameters)}): {tool.description}"
