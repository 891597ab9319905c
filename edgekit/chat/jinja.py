"""Render a Jinja chat template as transformers does."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from edgekit.system.errors import RefusedError

ToolDicts = Sequence[Mapping[str, Any]]
MessageDicts = Sequence[Mapping[str, Any]]


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012 (Jinja declares it so)

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class JinjaRenderer:
    def __init__(self, source: str, today: date, /, **variables: object) -> None:
        self._template, self._today = _compiled(source), today
        self._variables = {"strftime_now": today.strftime, **variables}

    def render(self, messages: MessageDicts, tools: ToolDicts = ()) -> str:
        """Render with the generation prompt. Raises `RefusedError` if the template rejects these messages."""
        standard = {"tools": list(tools) or None}
        # Hermes's templates need a list even if it is empty, and FireFunction's has variables of its own.
        fallback = {"tools": list(tools), "functions": _to_json(list(tools), indent=2), "datetime": str(self._today)}
        errors = []
        for variables in (standard, fallback):
            try:
                copies = json.loads(json.dumps({"messages": messages, **variables}))
                return self._template.render(self._variables | copies | {"add_generation_prompt": True})
            except Exception as error:  # noqa: BLE001 (untrusted code can raise anything)
                errors.append(error)
        raise template_error(errors[0])


def template_error(cause: object) -> RefusedError:
    return RefusedError(f"The model's chat template cannot be used: {cause}. Try another build of this model.")


@lru_cache(maxsize=4)
def _compiled(source: str) -> Template:
    """Compile in a sandbox, as a template is untrusted. Kimi's mutates lists, so that is allowed, on copies."""
    environment = SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _raise
    try:
        return environment.from_string(source)
    except TemplateError as error:
        raise template_error(error) from None


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """`tojson` without Jinja's key sorting and HTML escaping, which models were not trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, default=list, **options)  # `map` gives a generator


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)
