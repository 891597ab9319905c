"""Write calls in Qwen's two formats, which edgekit reads from every model."""

import json
from collections.abc import Iterable

from edgekit.chat.messages import ToolCall
from edgekit.model.catalog import Dialect


def write_qwen_calls(calls: Iterable[ToolCall], dialect: Dialect) -> str:
    write = _as_xml if dialect == "xml" else _as_json
    return "\n".join(f"<tool_call>\n{write(call)}\n</tool_call>" for call in calls)


def _as_json(call: ToolCall) -> str:
    return json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)


def _as_xml(call: ToolCall) -> str:
    parameters = (f"<parameter={name}>\n{_as_text(value)}\n</parameter>\n" for name, value in call.arguments.items())
    return f"<function={call.name}>\n{''.join(parameters)}</function>"


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
