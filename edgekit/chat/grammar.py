"""Grammars, in llama.cpp's GBNF, that admit only valid calls."""

import json
from collections.abc import Iterable
from functools import partial
from typing import Literal

from edgekit.chat.tools import Parameter, ToolSchema
from edgekit.model.catalog import Dialect

Root = Literal["call", "calls", "remark call", "prose", "prose call?"]

_literal = partial(json.dumps, ensure_ascii=False)  # a JSON string is also a grammar literal

# Prose is any text without "<to" or "<fu", and so cannot open a call. A raw value has no "</pa", and so no closer.
_RULES = r"""
prose ::= ([^<] | "<"+ ([^<tf] | "t" [^<o] | "f" [^<u]))*
raw ::= ([^<] | "<"+ ([^</] | "/" [^<p] | "/p" [^<a]))*
calls ::= call ("\n" call)*
remark ::= [^<`~]{0,80}
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
integer ::= "0" | [1-9] [0-9]{0,5}
boolean ::= "true" | "false" | "True" | "False"
json-boolean ::= "true" | "false"
json-string ::= string
json-integer ::= "-"? ("0" | [1-9] [0-9]{0,18})
json-number ::= json-integer ("." [0-9]{1,18})? ([eE] [-+]? [0-9]{1,2})?
json-array ::= "[" (json ("," " "? json)*)? "]"
json-object ::= "{" (string ":" " "? json ("," " "? string ":" " "? json)*)? "}"
json ::= string | json-number | json-boolean | json-array | json-object | "null"
"""


def call_grammar(tools: Iterable[ToolSchema], dialect: Dialect, root: Root) -> str:
    calls = " | ".join(map(_xml_rule if dialect == "xml" else _json_rule, tools))
    return f'root ::= {root}\ncall ::= "<tool_call>\\n" ({calls}) "\\n</tool_call>"{_RULES}'


def opening_grammar(tools: Iterable[ToolSchema], before_name: str) -> str:
    """For other formats than Qwen's: a call must begin, and the rest is left to the model."""
    return f"root ::= {_literal(before_name)} ({' | '.join(_literal(tool.name) for tool in tools)}) .*"


def _json_rule(tool: ToolSchema) -> str:
    """A JSON call's rule. Required parameters come first; with none, any parameter may be first and lack a comma."""

    def pair(parameter: Parameter, comma: str) -> str:
        return _literal(f'{comma}"{parameter.name}": ') + f" {_value(parameter, 'json')}"

    def starting_at(index: int) -> str:
        first, *rest = tool.parameters[index:]
        return " ".join([pair(first, ""), *(f"({pair(p, ', ')}){'' if p.required else '?'}" for p in rest)])

    if any(parameter.required for parameter in tool.parameters):
        pairs = starting_at(0)
    else:
        pairs = f"({' | '.join(map(starting_at, range(len(tool.parameters))))})?" if tool.parameters else ""
    return " ".join([_literal(f'{{"name": "{tool.name}", "arguments": {{'), pairs, _literal("}}")])


def _xml_rule(tool: ToolSchema) -> str:
    parts = [_literal(f"<function={tool.name}>\n")]
    for parameter in tool.parameters:
        opener, closer = _literal(f"<parameter={parameter.name}>\n"), _literal("\n</parameter>\n")
        parts.append(f"({opener} {_value(parameter, 'xml')} {closer}){'' if parameter.required else '?'}")
    return " ".join([*parts, _literal("</function>")])


def _value(parameter: Parameter, dialect: Dialect) -> str:
    """A value's rule. The contents of an MCP tool's arrays and objects are left for its server to check."""
    if dialect == "xml" and "string" in parameter.types:
        return "raw"
    if parameter.schema is None and (dialect == "xml" or parameter.type != "boolean"):
        return parameter.type
    return f"({' | '.join(f'json-{kind}' for kind in parameter.types)})"
