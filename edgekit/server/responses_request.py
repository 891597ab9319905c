"""Read a request to OpenAI's /v1/responses."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from edgekit.chat.messages import SystemMessage, UserMessage
from edgekit.chat.serving.queries import ChatQuery, ClientMessage, ToolChoice, ToolResult, Turn
from edgekit.server import fields
from edgekit.server.errors import Json
from edgekit.system.errors import RefusedError

_STATELESS = "This server stores no responses. Send the whole conversation in `input`."


class _Item(Struct):
    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: fields.Content = None
    summary: fields.Content = None
    name: str = ""
    call_id: str = ""
    arguments: str | Json | None = None
    output: fields.Content = None


class _Tool(Struct):
    type: str
    name: str = ""
    description: str | None = None
    parameters: Json | None = None


class _Reasoning(Struct):
    effort: str | None = None


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    schema: Json | None = None


class _TextOptions(Struct):
    format: _Format | None = None


class ResponsesRequest(fields.Chatting, kw_only=True):
    input: str | list[_Item]
    instructions: str | None = None
    tools: list[_Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | _Tool | None = None
    parallel_tool_calls: bool | None = None
    reasoning: _Reasoning | None = None
    text: _TextOptions | None = None
    previous_response_id: str | None = None
    conversation: str | Json | None = None

    def query(self) -> ChatQuery:
        if self.previous_response_id or self.conversation:
            raise RefusedError(_STATELESS)
        # The other types, such as web_search, are those that OpenAI's own servers run.
        functions = [tool for tool in self.tools or () if tool.type == "function"]
        wanted = self.text.format if self.text else None
        return ChatQuery(
            list(self._messages()),
            self.decoding(),
            fields.read_tools((one.name, one.description, one.parameters) for one in functions),
            self._choice(),
            self.thinks(fields.effort_thinks(self.reasoning.effort if self.reasoning else None)),
            template_variables=self.template_variables(),
            json_schema=wanted.schema or {"type": "object"} if wanted and wanted.type != "text" else None,
        )

    def _messages(self) -> Iterator[ClientMessage]:
        yield SystemMessage(self.instructions or "")
        yield from [UserMessage(self.input)] if isinstance(self.input, str) else map(_message, self.input)

    def _choice(self) -> ToolChoice:
        if isinstance(self.tool_choice, _Tool):
            return ToolChoice("required", self.tool_choice.name)
        return ToolChoice(self.tool_choice or "auto", is_parallel=self.parallel_tool_calls is not False)


def _message(item: _Item) -> ClientMessage:
    """A turn comes as several items."""
    match item.type, item.role:
        case "message", "user":
            return UserMessage(fields.text_of(item.content))
        case "message", "assistant":
            return Turn(fields.text_of(item.content))
        case "message", _:
            return SystemMessage(fields.text_of(item.content))
        case "reasoning", _:
            return Turn(reasoning=fields.text_of(item.content or item.summary))
        case "function_call", _:
            return Turn(calls=(fields.read_call(item.name, item.arguments, item.call_id),))
        case "function_call_output", _:
            return ToolResult(fields.text_of(item.output), item.call_id)
        case "item_reference", _:
            raise RefusedError(_STATELESS)
    raise RefusedError(f"An item of type {item.type!r:.80} cannot be read. Send messages, function calls and outputs.")
