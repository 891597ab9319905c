"""Options that several commands share."""

import functools
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import click

from edgekit.cli import completion
from edgekit.cli.defaults import configured
from edgekit.model import textonly
from edgekit.profiles.layout import CACHE_BYTES_PER_VALUE, MIN_CONTEXT, Overrides, cache_types
from edgekit.session.options import MAX_TRIES, SessionOptions, StrategyChoice
from edgekit.system import storage
from edgekit.system.units import read_size

HERE = Path()
Command = TypeVar("Command", bound=Callable[..., Any])


class UserPath(click.ParamType[Path]):
    """Unchecked here, because the code that opens a path can say more about what is wrong with it."""

    name = "path"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return storage.user_path(value)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        return click.Path().shell_complete(ctx, param, incomplete)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def gathered(name: str, kind: type[Any]) -> Callable[[Command], Command]:
    """Hand a command one `kind`, a dataclass, in place of the options that are named like its fields."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_gathered(**values: Any) -> Any:
            own = {field.name: values.pop(field.name) for field in fields(kind) if field.name in values}
            return command(**values, **{name: kind(**own)})

        return cast(Command, with_gathered)

    return decorate


def _refuse_vision(_context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        raise textonly.option_refusal(option.opts[0])


def _cache_type(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    keys, values = cache_types(value.strip().lower())
    if not {keys, values} <= CACHE_BYTES_PER_VALUE.keys():
        raise click.BadParameter(f"{value!r} is not one of {', '.join(CACHE_BYTES_PER_VALUE)}, or two as in q8_0/f16.")
    return keys if keys == values else f"{keys}/{values}"


def _size(_context: click.Context, _option: click.Parameter, value: str | None) -> int:
    return 0 if value in (None, "0") else read_size(str(value))


def _temperature(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 2:  # click's own range lets NaN pass
        raise click.BadParameter(f"{value:g} is not from 0 to 2.")
    return value


def _system_prompt(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise click.BadParameter("It is empty. Give the prompt's text, or leave the option out.")
    return value


# Known to every command, so that the answer is the reason rather than "no such option".
text_only = together(
    *(
        click.option(
            name, hidden=True, is_flag=False, flag_value="", is_eager=True, expose_value=False, callback=_refuse_vision
        )
        for name in ("--mmproj", "--image")
    )
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")
output = together(
    click.option("-o", "--output", type=UserPath(), required=True, metavar="FILE", help="The GGUF file to write."),
    click.option("--force", is_flag=True, help="Replace the output if it exists."),
)
overrides = together(
    click.option(
        "--ctx", "context", type=click.IntRange(min=MIN_CONTEXT), metavar="N", help="Context length in tokens."
    ),
    click.option("--gpu-layers", type=click.IntRange(min=0), metavar="N", help="Layers on the GPU, with the output."),
    click.option(
        "--kv-type", callback=_cache_type, metavar="TYPE", help="Of the cache: f16, q8_0, q4_0, or KEYS/VALUES."
    ),
    click.option("--ubatch", type=click.IntRange(1, 8192), metavar="N", help="Prompt tokens read at a time."),
    click.option("--threads", type=click.IntRange(1, 512), metavar="N", help="CPU threads."),
    click.option("--flash-attn/--no-flash-attn", "flash_attention", default=True, help="On unless given."),
    click.option(
        "--load-mode", type=click.Choice(["read", "mmap"], case_sensitive=False), help="Copy the weights, or map them."
    ),
    gathered("overrides", Overrides),
)
mtp = click.option("--mtp", is_flag=True, help="Also draft with the file's multi-token prediction block.")
reserve = click.option(
    "--reserve", callback=_size, metavar="SIZE", help="GPU memory (else RAM) to leave to a desktop, such as 1GiB."
)
reasoning = together(
    click.option("--think/--no-think", "thinking", default=None, help="Let the model reason first, as most do."),
    click.option(
        "--think-budget", "thinking_budget", type=click.IntRange(min=0), metavar="N", help="Reasoning tokens a turn."
    ),
)
strategy = together(
    click.option(
        "--strategy",
        type=click.Choice(get_args(StrategyChoice), case_sensitive=False),
        help="Let the model drive tools, or show it one piece of code at a time; else as its template suggests.",
    ),
    click.option(
        "--tries",
        type=click.IntRange(1, MAX_TRIES),
        metavar="N",
        help="Start afresh until the tests pass; else 1 with tools, and 4 guided.",
    ),
)
prompting = together(
    click.option(
        "--temperature", type=float, callback=_temperature, metavar="X", help="From 0 to 2; else the model's own."
    ),
    click.option("--system", callback=_system_prompt, metavar="TEXT", help="Use this system prompt."),
)
base_url = click.option(
    "--base-url",
    metavar="URL",
    help="Use this OpenAI-compatible server, and send it your code. MODEL is its name there.",
)
repo = click.option("--repo", type=UserPath(), metavar="DIR", help="The project; else this folder.")
sandbox = click.option(
    "--sandbox",
    type=click.Choice(["auto", "bwrap", "seatbelt", "docker", "none"], case_sensitive=False),
    default="auto",
    help="With none, commands can reach your files and the network.",
)
# The command gets `model` and `chosen`, which holds all its other options that are fields of SessionOptions.
loading = together(
    configured,
    click.option(
        "--model",
        metavar="MODEL",
        shell_complete=completion.models,
        help="A GGUF file or an installed model; else the default.",
    ),
    click.option("--seed", type=click.IntRange(0, 2**31 - 1), metavar="N", help="Repeat the same sampling."),
    click.option("--speculate/--no-speculate", default=True, help="Compute likely copies ahead; on unless given."),
    mtp,
    overrides,
    reserve,
    text_only,
    gathered("chosen", SessionOptions),
)
session = together(repo, base_url, loading)
