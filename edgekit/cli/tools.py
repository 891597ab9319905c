"""Check the user's MCP servers."""

import sys
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgekit.cli import options
from edgekit.cli.defaults import configured
from edgekit.cli.output import say, say_json, say_table, warn
from edgekit.system.config import config_file
from edgekit.system.display import counted

if TYPE_CHECKING:
    from edgekit.ops.mcp import ServerReport
    from edgekit.ops.sandbox import SandboxKind


@click.command()
@options.repo
@options.sandbox
@options.as_json
@options.text_only
@configured
def tools(repo: Path | None, sandbox: "SandboxKind", as_json: bool) -> None:
    """Start each MCP server in the config file, and list its tools with their cost.

    The exit status is 1 if one cannot be used.
    """
    from edgekit.ops.mcp import list_servers

    listed = list_servers(repo or options.HERE, sandbox)
    if as_json:
        say_json(asdict(listed))
    elif not listed.servers:
        say(f"{config_file()} names no servers. docs/tools.md shows how to add one.")
    else:
        for server in listed.servers:
            _show(server)
        if listed.tokens:
            say(f"About {listed.tokens:,} tokens in all, of the quarter of the context that they may take.")
    sys.exit(1 if any(server.error for server in listed.servers) else 0)


def _show(server: "ServerReport") -> None:
    if server.error:
        warn(f"{server.error}\n")
        return
    say(f"{server.name}: {counted(len(server.tools), 'tool')}. Sandbox: {server.sandbox}.")
    if server.tools:
        rows = [
            (tool["own_name"], f"{tool['tokens']:,}", textwrap.shorten(tool["description"], 70, placeholder="..."))
            for tool in server.tools
        ]
        say_table(("Tool", "Tokens", "Does"), rows, left=(0, 2))
    for warning in server.warnings:
        warn(warning)
    say()
