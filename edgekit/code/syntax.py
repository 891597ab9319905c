"""Find a file's syntax errors without running any of it."""

import json
import tomllib
import warnings
from pathlib import PurePath

from edgekit.code.languages import PYTHON, Language, language_of
from edgekit.code.outline import descendants, text_of

_MAX_LINE_LENGTH = 160
_MAX_PARSED_BYTES = 1_000_000  # error recovery in a larger file would take seconds


def syntax_error(name: str, content: bytes) -> str | None:
    language = language_of(name)
    if language and language is not PYTHON:  # tree-sitter lets Python's wrong indentation pass
        return _parse_error(language, content) if len(content) <= _MAX_PARSED_BYTES else None
    try:
        match PurePath(name).suffix.lower():
            case ".py" | ".pyi":
                with warnings.catch_warnings(action="ignore"):
                    compile(content, name, "exec", dont_inherit=True)
            case ".json":
                json.loads(content)
            case ".toml":
                tomllib.loads(content.decode("utf-8-sig"))
    except SyntaxError as error:
        return _format_error(error.msg, error.lineno, error.text or "")
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):  # too deep for the parser, which says nothing about the syntax
        pass
    return None


def _parse_error(language: Language, content: bytes) -> str | None:
    root = language.parse(content)
    if not root.has_error:
        return None
    node = next((node for node in descendants(root) if node.is_error or node.is_missing), root)
    row = node.start_point.row
    unexpected = text_of(node).decode(errors="replace").partition("\n")[0].strip()[:40]
    message = f"`{node.type}` is missing" if node.is_missing else f"cannot parse `{unexpected}`"
    return _format_error(message, row + 1, content.split(b"\n")[row].decode(errors="replace"))


def _format_error(message: str, line_number: int | None, source: str) -> str:
    if not line_number:
        return message
    line = source.partition("\n")[0].rstrip()[:_MAX_LINE_LENGTH]
    return f"{message} (line {line_number})\n{line_number}. {line}" if line else f"{message} (line {line_number})"
