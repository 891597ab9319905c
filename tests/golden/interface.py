"""The command line and `edgekit.api`, as one line for each thing that a script may rely on."""

import dataclasses
import inspect

import click

from edgekit import api
from edgekit.cli import commands


def command_lines(command=commands, name="edgekit"):
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    options = [one for one in command.params if isinstance(one, click.Option) and not one.hidden]
    needed = [f"argument {at}" for at, one in enumerate(arguments, 1) if one.required]
    needed += [max(one.opts, key=len) for one in options if one.required]
    yield f"{name} needs {', '.join(needed) or 'nothing'}"
    for at, argument in enumerate(arguments, 1):
        yield f"{name} takes argument {at}{'...' * (argument.nargs == -1)}"
    for option in options:
        values = [""] if option.is_flag else [f" {value}".lower() for value in getattr(option.type, "choices", ["_"])]
        for flag in (*option.opts, *option.secondary_opts):
            yield from (f"{name} {flag}{value}{'...' * option.multiple}" for value in values)
    for word, inner in getattr(command, "commands", {}).items():
        yield from command_lines(inner, f"{name.removeprefix('edgekit')} {word}".strip())


def api_lines():
    for name in api.__all__:
        thing = getattr(api, name)
        if inspect.isfunction(thing):
            yield from _signature_lines(name, thing)
        elif issubclass(thing, Exception):
            yield from (f"{name} is {base.__name__}" for base in thing.__mro__[1:-2])
        elif dataclasses.is_dataclass(thing):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing))
        else:
            yield from _class_lines(name, thing)


def _class_lines(name, kind):
    for member, value in inspect.getmembers(kind):
        if member in ("__init__", "__enter__", "__exit__") or not member.startswith("_"):
            yield from _signature_lines(f"{name}.{member}", value) if callable(value) else [f"{name}.{member}"]


def _signature_lines(name, function):
    """Without annotations, which may widen, and which name internal modules."""
    parameters = inspect.signature(function).parameters.values()
    named = [one for one in parameters if one.name != "self" and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    yield f"{name}() needs {', '.join(one.name for one in named if one.default is one.empty) or 'nothing'}"
    for at, one in enumerate(named, 1):
        default = "" if callable(one.default) or one.default is one.empty else repr(one.default)
        if one.kind is not one.POSITIONAL_ONLY:
            yield f"{name}({one.name}={default})"
        if one.kind is not one.KEYWORD_ONLY:
            yield f"{name}() takes {one.name} as argument {at}"
