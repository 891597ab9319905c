"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from edgekit import storage
from edgekit.model import textonly

Command = TypeVar("Command", bound=Callable[..., Any])


class UserPath(click.ParamType[Path]):
    """Unchecked here, because the code that opens a path can say more about what is wrong with it."""

    name = "path"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return storage.user_path(value)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _refuse_vision(_context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        raise textonly.option_refusal(option.opts[0])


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
pins = together(
    click.option("--ctx", "context", type=click.IntRange(min=256), metavar="N", help="Context length in tokens."),
    click.option("--gpu-layers", type=click.IntRange(min=0), metavar="N", help="Layers on the GPU, with the output."),
    click.option("--kv-type", type=click.Choice(["f16", "q8_0"], case_sensitive=False), help="Type of the cache."),
    click.option("--ubatch", type=click.IntRange(1, 8192), metavar="N", help="Prompt tokens read at a time."),
    click.option("--threads", type=click.IntRange(1, 512), metavar="N", help="CPU threads."),
)
