"""The `edgekit` command. Each command imports its part of `ops` when it runs, so that `--help` is quick."""

import os
import signal
import sys
from typing import Any, NoReturn

import click

from edgekit.cli import (
    agent,
    ask,
    bench,
    bundle,
    changes,
    config,
    evaluate,
    files,
    hardware,
    models,
    plan,
    quantize,
    sandbox,
    serve,
    sessions,
    tools,
)
from edgekit.system.config import read_once
from edgekit.system.display import printable
from edgekit.system.errors import EdgekitError, from_os_error

_INTERRUPTED = 128 + signal.SIGINT


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With no command, the arguments are the TUI's."""
        if ctx.resilient_parsing and not args:  # a shell is completing the first word
            return super().parse_args(ctx, args)
        if not args or (args[0].startswith("-") and args[0] not in (*ctx.help_option_names, "--version")):
            args = ["tui", *args]
        elif args[0] not in self.commands and not ctx.resilient_parsing and (" " in args[0] or os.path.isdir(args[0])):  # noqa: PTH112 (never raises)
            ctx.fail("No such command. For a task, use `edgekit run TASK`; for a project, `edgekit --repo DIR`.")
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        own = super().shell_complete(ctx, incomplete)
        of_tui = agent.tui.shell_complete(click.Context(agent.tui, ctx), incomplete) if incomplete[:1] == "-" else []
        return list({item.value: item for item in (*own, *of_tui)}.values())

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with read_once():
                return super().invoke(ctx)
        except EdgekitError as error:
            _fail(str(error), error.exit_code)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except OSError as error:
            _fail(str(from_os_error(error)), 1)
        except KeyboardInterrupt:
            _fail("Interrupted.", _INTERRUPTED)


def _fail(message: str, exit_code: int) -> NoReturn:
    click.echo(f"edgekit: {printable(message)}", err=True)
    sys.exit(exit_code)


@click.group(
    cls=_Commands,
    commands=[
        agent.tui,
        agent.run,
        ask.ask,
        changes.diff,
        changes.apply,
        changes.undo,
        changes.redo,
        ask.explore,
        serve.serve,
        agent.acp,
        sessions.sessions,
        sandbox.sandbox,
        tools.tools,
        models.pull,
        models.models,
        bundle.bundle,
        files.convert,
        quantize.quantize,
        quantize.quality,
        files.inspect,
        plan.plan,
        bench.bench,
        evaluate.evaluate,
        hardware.profiles,
        hardware.doctor,
        hardware.engine,
        config.show_config,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="edgekit")
def commands() -> None:
    """A 4B coding agent on a cheap laptop, fully offline. With no command, it opens the TUI."""


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that partial files and workspaces are removed
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
    commands(prog_name="edgekit")
