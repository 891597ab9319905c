"""The call formats that edgekit parses. A model's format is the first that parses what its template renders."""

# ruff: noqa: RUF001 (DeepSeek's tokens are spelt with full-width bars)

from edgekit.chat.formats.base import CallFormat
from edgekit.chat.formats.gemma import GemmaFormat
from edgekit.chat.formats.json_calls import JsonObjectFormat, NamedJsonFormat
from edgekit.chat.formats.tagged import TaggedFormat

QWEN_XML = TaggedFormat(
    name="Qwen XML",
    openers=("^<tool_call>", "^<function=", "<tool_call> <function="),
    prefixes=("<tool_call>",),
    heads=("<function=$key>",),
    key="<parameter=$key>",
    value_end="</parameter>",
    call_ends=("</function>", "</tool_call>"),
    suffixes=("</tool_call>",),
    padding=("\n", "\n"),
)
QWEN_JSON = JsonObjectFormat(
    name="Qwen JSON", openers=("^<tool_call>", "<tool_call> {"), prefixes=("<tool_call>",), suffixes=("</tool_call>",)
)
QWEN = QWEN_XML, QWEN_JSON  # accepted from any model
BARE_JSON = JsonObjectFormat(
    name="Llama 3",
    openers=('$start{ "name" : "$name" , "parameters"', "<|python_tag|>"),
    prefixes=("<|python_tag|>", ";"),
    end_tokens=("<|eom_id|>",),
)


def _json_list(name: str, opener: str, *closers: str, keyed_by_name: bool = False) -> CallFormat:
    """Objects after one opener, in a JSON array or one after another."""
    return JsonObjectFormat(
        name=name, openers=(opener,), prefixes=(opener, "[", ","), suffixes=("]", *closers), keyed_by_name=keyed_by_name
    )


def _arg_key(name: str, prefix: str = "", suffix: str = "") -> CallFormat:
    """GLM's tags, to which other models add a namespace."""
    calls, call, key, value = (f"{prefix}{tag}{suffix}>" for tag in ("tool_calls", "tool_call", "arg_key", "arg_value"))
    return TaggedFormat(
        name=name,
        openers=(f"^<{calls}", f"<{calls} <{call}", f"^<{call}", f"<{call}$name <"),
        prefixes=(f"<{calls}",),
        heads=(f"<{call} $name <{prefix}tool_sep{suffix}>", f"<{call} $name"),
        key=f"<{key}$key</{key} <{value}",
        value_end=f"</{value}",
        call_ends=(f"</{call}",),
        suffixes=(f"</{calls}",),
    )


def _invoke(
    name: str, section: str, prefix: str = "", attributes: str = "", header: tuple[str, ...] = ()
) -> CallFormat:
    """`<invoke name="Read"><parameter name="file_path">` in a section, whose message may have a header."""
    return TaggedFormat(
        name=name,
        openers=(*(f"{part}<{section}>" for part in header[:1]), f"<{section}>"),
        prefixes=(*header, f"<{section}>"),
        heads=(f'<{prefix}invoke name="$key">',),
        key=f'<{prefix}parameter name="$key"{attributes}>',
        value_end=f"</{prefix}parameter>",
        call_ends=(f"</{prefix}invoke>",),
        suffixes=(f"</{section}>",),
    )


_NEXT_MESSAGE = "<|start|>assistant"
_MINIMAX = "]<]minimax[>["
_DSML = "｜DSML｜"

FORMATS: tuple[CallFormat, ...] = (
    *QWEN,
    BARE_JSON,
    _json_list("Mistral Nemo", "[TOOL_CALLS]"),
    _json_list("Apertus", "<|tools_prefix|>", keyed_by_name=True),
    _json_list("Apriel, MiniMax M1", "<tool_calls>", "</tool_calls>"),
    _json_list("Command R7B", "<|START_ACTION|>", "<|END_ACTION|>"),
    _json_list("Nemotron Nano 2", "<TOOLCALL>", "</TOOLCALL>"),
    _json_list("GigaChat 3.1", "<|function_call|>"),
    JsonObjectFormat(name="FireFunction", openers=("functools[ {",), prefixes=("functools[", ","), suffixes=("]",)),
    JsonObjectFormat(
        name="Inkling",
        openers=("<|message_model|>$name<|content_invoke_tool_json|>", "<|content_invoke_tool_json|>"),
        prefixes=("<|message_model|>", "$name<|content_invoke_tool_json|>", "<|content_invoke_tool_json|>"),
        suffixes=("<|end_message|>",),
    ),
    NamedJsonFormat(
        name="Mistral",
        openers=("[TOOL_CALLS]",),
        heads=("[TOOL_CALLS] $name [CALL_ID] $id [ARGS]", "[TOOL_CALLS] $name [ARGS]"),
    ),
    NamedJsonFormat(
        name="Harmony",
        openers=("<|channel|>commentary to=", "<|channel|>analysis to=", "to=$name <|"),
        prefixes=("<|channel|>commentary", "<|channel|>analysis", f"<|end|>{_NEXT_MESSAGE}"),
        heads=(
            "to=functions.$name <|constrain|>$any<|message|>",
            "to=functions.$name$any<|message|>",
            "to=$name$any<|message|>",
        ),
    ),
    NamedJsonFormat(
        name="DeepSeek V3, R1",
        openers=("<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>"),
        prefixes=("<｜tool▁calls▁begin｜>",),
        heads=("<｜tool▁call▁begin｜>function<｜tool▁sep｜>$name ```json", "<｜tool▁call▁begin｜>$name<｜tool▁sep｜>"),
        suffixes=("```", "<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>"),
    ),
    NamedJsonFormat(
        name="Kimi K2",
        openers=("<|tool_calls_section_begin|>", "<|tool_call_begin|>"),
        prefixes=("<|tool_calls_section_begin|>",),
        heads=("<|tool_call_begin|> functions.$name:$id <|tool_call_argument_begin|>",),
        suffixes=("<|tool_call_end|>", "<|tool_calls_section_end|>"),
        id_format="functions.{name}:{id}",
    ),
    NamedJsonFormat(
        name="Solar Open",
        openers=("<|tool_calls|>", "<|tool_call:begin|>"),
        prefixes=("<|tool_calls|>",),
        heads=("<|tool_call:begin|>$id<|tool_call:name|>$name<|tool_call:args|>",),
        suffixes=("<|tool_call:end|>",),
    ),
    NamedJsonFormat(
        name="Functionary 3.1", openers=("<function=$name> {",), heads=("<function=$name>",), suffixes=("</function>",)
    ),
    NamedJsonFormat(name="Functionary 3.2", openers=('>>>$name\n{ "',), heads=(">>>$name",)),
    _arg_key("GLM"),
    _arg_key("K2 Horizon", prefix="ifm|"),
    _arg_key("Hunyuan 3", suffix=":opensource"),
    _invoke("MiniMax M2", "minimax:tool_call"),
    _invoke("DeepSeek V3.2", f"{_DSML}function_calls", _DSML, ' string="$any"'),
    _invoke("DeepSeek V4", f"{_DSML}tool_calls", _DSML, ' string="$any"'),
    _invoke("Muse", "atem:function_calls", "atem:", header=("to=$name<|message|>", f"<|eom|>{_NEXT_MESSAGE}")),
    TaggedFormat(
        name="Seed-OSS",
        openers=("<seed:tool_call>",),
        prefixes=("<seed:tool_call>",),
        heads=("<function=$key>",),
        key="<parameter=$key>",
        value_end="</parameter>",
        call_ends=("</function>",),
        suffixes=("</seed:tool_call>",),
    ),
    TaggedFormat(
        name="MiniMax M3",
        openers=(f"{_MINIMAX}<tool_call>",),
        prefixes=(f"{_MINIMAX}<tool_call>",),
        heads=(f'{_MINIMAX}<invoke name="$key">',),
        key=f"{_MINIMAX}<$key>",
        value_end=f"{_MINIMAX}</$key>",
        call_ends=(f"{_MINIMAX}</invoke>",),
        suffixes=(f"{_MINIMAX}</tool_call>",),
    ),
    TaggedFormat(
        name="Kimi K3",
        openers=("<|open|>tools<|sep|>",),
        prefixes=("<|open|>tools<|sep|>",),
        heads=('<|open|>call tool="$key"$any<|sep|>',),
        key='<|open|>argument key="$key"$any<|sep|>',
        value_end="<|close|>argument<|sep|>",
        call_ends=("<|close|>call<|sep|>",),
        suffixes=("<|close|>tools<|sep|>", "<|close|>message<|sep|>"),
    ),
    TaggedFormat(
        name="MiniCPM 5",
        openers=('<function name="',),
        heads=('<function name="$key">',),
        key='<param name="$key">',
        value_end="</param>",
        call_ends=("</function>",),
        padding=("<![CDATA[", "]]>"),
    ),
    GemmaFormat(
        name="Gemma 4", openers=("<|tool_call>",), heads=("<|tool_call> call:$name {",), suffixes=("<tool_call|>",)
    ),
)
