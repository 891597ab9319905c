"""Detect attempted tool calls in any format, even unparsable ones. It needs no model, so it also works on logs."""

import re
from collections.abc import Container

from edgekit.chat.calls import FENCE, openers, split_answer
from edgekit.chat.formats.json_calls import ARGUMENT_KEYS, NAME_KEYS
from edgekit.chat.formats.known import FORMATS
from edgekit.chat.formats.patterns import any_of

_CODE = re.compile(rf"{FENCE}(?s:.*?)^[ \t]*(?P=fence)|`[^`\n]*`", re.MULTILINE)
_CALL_WORD = r"(?:tool|function)[_▁ -]?(?:calls?|use|code|request)"
_TAG = rf"<[^\s<>]{{0,12}}{_CALL_WORD}[^\s<>]{{0,16}}>"
_NAME = rf'"(?:{"|".join(NAME_KEYS)})"\s*:\s*"[^"\n]*"'
_ARGUMENTS = rf'"(?:{"|".join(ARGUMENT_KEYS)})"\s*:'
_JSON_CALL = rf'(?:\[\s*)?\{{(?:[^{{}}]{{0,80}}"function"\s*:\s*\{{)?[^{{}}]{{0,80}}?{_NAME}\s*,\s*{_ARGUMENTS}'
_ATTEMPT = re.compile(
    "|".join(
        [
            # Markup that no known format has: at the start of a line, or right before what could be a call.
            rf"^[ \t]*(?:{_TAG}|\[{_CALL_WORD}\](?!\()|<invoke name=)",
            rf"{_TAG}\s*[\[{{<]",
            rf"^[ \t]*{_JSON_CALL}(?s:.*)[}}\]]\s*\Z",  # with no words after it
        ]
    ),
    re.MULTILINE | re.IGNORECASE,
)
_KNOWN_OPENER = re.compile(any_of(openers(FORMATS)), re.MULTILINE)
# A reply that is nothing but a call.
_ONLY_A_CALL = re.compile(
    rf"(?:Action:\s*)?(?:{FENCE})?\s*(?:{_JSON_CALL}|{_TAG}).*(?:[}}\]>]|```|~~~)\Z",
    re.DOTALL | re.MULTILINE,
)
_PYTHON_CALL = re.compile(r"\[?(?P<name>\w+)\(.*\)\]?", re.DOTALL)
_UNCLOSED_JSON = re.compile(rf"{_JSON_CALL}[^}}]*\Z")


def answer_part(text: str) -> str:
    """The part of a reply that is for the user: all that precedes its first call or attempted call."""
    text = text.strip()
    if _ONLY_A_CALL.match(text) or _UNCLOSED_JSON.match(text):
        return ""
    answer, _ = split_answer(text, FORMATS)
    prose = _CODE.sub(lambda code: "-" * len(code[0]), text)  # a fence that is never closed hides nothing
    starts = [found.start() for found in (_KNOWN_OPENER.search(prose), _ATTEMPT.search(prose)) if found]
    return text[: min([len(answer), *starts])].rstrip()


def attempts_call(text: str, tools: Container[str] = ()) -> bool:
    """Whether the text tries to call a tool. The names in `tools` tell `Read(file_path="a.py")` from `Point(x=1)`."""
    python_call = _PYTHON_CALL.fullmatch(text.strip())
    return bool(python_call and python_call["name"] in tools) or answer_part(text) != text.strip()
