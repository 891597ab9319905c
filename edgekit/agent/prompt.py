"""How a model is told about the tools: by its own template, or else in the prompt and under a grammar."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from edgekit.agent.schema import TOOLS, Tool
from edgekit.engine.template import ChatTemplate, Message, ToolSchemas

SYSTEM_PROMPT = (
    "You are a coding agent, working offline in the user's repository.\n"
    "Use the tools to read the code, make the change and run the tests. Paths start at the repository root.\n"
    "When the task is done, say briefly what you changed, without calling a tool."
)
_HOW_TO_CALL = (
    "To use a tool, write a call like this one, and its result will come back to you:\n"
    '<tool_call>\n{"name": "Glob", "arguments": {"pattern": "**/*.py"}}\n</tool_call>'
)
# Prose is any text that does not begin "<to" or "<fu", and so cannot open a call.
_GRAMMAR_BASE = r"""
prose ::= ([^<] | "<"+ ([^<tf] | "t" [^<o] | "f" [^<u]))*
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
integer ::= [1-9] [0-9]{0,5}
boolean ::= "true" | "false"
"""


@dataclass(frozen=True)
class NativeTools:
    """The chat template lists the tools and wraps their results, as the model was trained to see them."""

    @property
    def schemas(self) -> ToolSchemas:
        return [tool.as_schema() for tool in TOOLS.values()]

    def system_message(self) -> Message:
        return Message("system", SYSTEM_PROMPT)

    def results(self, outputs: Sequence[str]) -> list[Message]:
        return [Message("tool", output) for output in outputs]

    def grammar(self, *, must_call: bool) -> str | None:
        return None


@dataclass(frozen=True)
class PromptedTools:
    """For a template that knows no tools, or writes calls in a form that edgekit does not read."""

    schemas: ToolSchemas = ()

    def system_message(self) -> Message:
        listing = "\n".join(map(_signature, TOOLS.values()))
        return Message(
            "system", f"{SYSTEM_PROMPT}\n\nTools (? marks an optional argument):\n{listing}\n\n", ("", _HOW_TO_CALL)
        )

    def results(self, outputs: Sequence[str]) -> list[Message]:
        return [Message("user", "\n\n".join(outputs), ("<tool_response>\n", "\n</tool_response>"))]

    def grammar(self, *, must_call: bool) -> str | None:
        """`must_call` is for the first turn: a model never trained on tools would otherwise only talk."""
        calls = " | ".join(map(_call_rule, TOOLS.values()))
        return (
            f"root ::= {'call' if must_call else 'prose call?'}\n"
            f'call ::= "<tool_call>\\n" ({calls}) "\\n</tool_call>"{_GRAMMAR_BASE}'
        )


ToolStyle = NativeTools | PromptedTools


def tool_style(template: ChatTemplate) -> ToolStyle:
    return NativeTools() if "<tool_call>" in template.tool_call_sample() else PromptedTools()


def _signature(tool: Tool) -> str:
    parameters = ", ".join(p.name if p.required else f"{p.name}?" for p in tool.parameters)
    return f"- {tool.name}({parameters}): {tool.description}"


def _call_rule(tool: Tool) -> str:
    literal = json.dumps  # a JSON string is also a grammar literal
    parts = [literal(f'{{"name": "{tool.name}", "arguments": {{')]
    for index, parameter in enumerate(tool.parameters):  # each tool's first parameter is required
        key = f'{", " if index else ""}"{parameter.name}": '
        parts.append(f"({literal(key)} {parameter.type}){'' if parameter.required else '?'}")
    return " ".join([*parts, literal("}}")])
