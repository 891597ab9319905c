"""Compile a JSON schema to a grammar of llguidance, which enforces far more of the standard than GBNF can."""

from collections.abc import Mapping
from typing import Any

from llguidance import LLMatcher

from edgekit.system.display import one_line
from edgekit.system.errors import RefusedError

# Given free whitespace, a small model may write nothing else.
_OPTIONS: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "coerce_one_of": True}


def compile_schema(schema: Mapping[str, Any]) -> str:
    try:
        grammar = LLMatcher.grammar_from_json_schema(dict(schema), overrides=_OPTIONS)
        error = LLMatcher.validate_grammar(grammar)
    except ValueError as invalid:
        error = str(invalid)
    if error:
        raise RefusedError(f"The JSON schema cannot be enforced: {one_line(error):.300}. Simplify it.")
    return grammar
