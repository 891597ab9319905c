"""Fill in the options that the user left out, from the environment or else the config file."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import click
from click.core import ParameterSource

from edgekit.session.options import SAVED_WITH_A_SESSION
from edgekit.system import config
from edgekit.system.errors import RefusedError

Command = TypeVar("Command", bound=Callable[..., Any])

# Where a flag implies an option's value, a default must not contradict it.
_IMPLIED_BY = {"thinking": "thinking_budget", "explore": "explorer_model", "sandbox": "sandbox_image"}


def configured(command: Command) -> Command:
    """Unlike click's `default_map`, this sees the other flags, and names the source of a bad value."""

    @functools.wraps(command)
    def with_defaults(**values: Any) -> Any:
        if values.get("profile"):  # the settings describe this machine, not that one
            return command(**values)
        context, found = click.get_current_context(), {}
        for key, setting in config.settings().items():
            option = option_for(key, context.command)
            if option and option.name and _takes_default(option.name, values, context):
                found[option.name] = checked(key, setting, option, context)
        return command(**values | found)

    return cast(Command, with_defaults)


def option_for(key: str, command: click.Command) -> click.Parameter | None:
    table, _, name = key.partition(".")
    flag = f"--{name.replace('_', '-')}"
    return next((option for option in command.params if table in ("agent", "engine") and flag in option.opts), None)


def checked(key: str, setting: config.Setting, option: click.Parameter, context: click.Context) -> Any:
    try:
        return option.process_value(context, setting.value)
    except (click.BadParameter, RefusedError) as error:
        raise RefusedError(f"{setting.source} has a mistake in {key}: {error}") from None


def _takes_default(name: str, values: Mapping[str, Any], context: click.Context) -> bool:
    if context.get_parameter_source(name) is ParameterSource.COMMANDLINE or values.get(_IMPLIED_BY.get(name, "")):
        return False
    if name == "explorer_model" and values["explore"] is False:
        return False
    if values.get("resume") is None:
        return True
    if name == "sandbox":
        from edgekit.ops import sessions

        settings = sessions.find(values["resume"], values["repo"] or Path()).settings
        return not (settings and settings.sandbox_image)
    return name not in (*SAVED_WITH_A_SESSION, "explorer_model")
