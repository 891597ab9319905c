"""One of the user's servers. It runs only when needed, and is started again if it was lost."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Event
from typing import Any

from edgekit.agent.mcp.launch import LaunchContext, prepare
from edgekit.agent.mcp.process import ServerLostError, ServerProcess
from edgekit.agent.mcp.results import as_text
from edgekit.agent.mcp.schemas import McpToolSchema, served
from edgekit.agent.tools.base import Arguments, ToolError
from edgekit.agent.tools.output import truncate_middle
from edgekit.sandbox.lease import Lease
from edgekit.system.config import ServerTable, config_file
from edgekit.system.errors import RefusedError

_RESTARTED = "(The server had ended, and was started again without what it held in memory.)\n"


class Server:
    """Making one runs it once, for its list of tools."""

    def __init__(self, name: str, table: ServerTable, context: LaunchContext, lease: Lease) -> None:
        self.name, self._table, self._context = name, table, context
        self._process: ServerProcess | None = None
        self.warnings: list[str] = []
        if not table.confined:
            self.warnings.append(f"The server {name} is not confined: it can reach your files and the network.")
        try:
            _check_usable(name)
            self._launch = prepare(table, context, lease)
            self.sandbox = self._launch.sandbox.name
            self.tools = list(self._chosen(self._listed()))
        except RefusedError as error:
            raise RefusedError(f"[mcp.{name}] in {config_file()}: {error}") from None

    def call(self, tool: McpToolSchema, arguments: Arguments, stop: Event) -> str:
        given = dict.fromkeys(tool.nulls) | {key: self._translate_paths(value) for key, value in arguments.items()}
        remark = _RESTARTED if self._process and not self._process.is_alive else ""
        try:
            text, failed = as_text(self._started(stop).call(tool.own_name, given, self._table.timeout, stop))
        except ServerLostError as error:
            raise ConnectionError(f"The server {self.name} {error}") from None
        if failed:
            raise ToolError(lambda limit: truncate_middle(remark + text, limit))
        return remark + text

    def stop(self) -> bool:
        """Whether it had been started."""
        running, self._process = self._process, None
        if running:
            running.close()
        return bool(running)

    def _started(self, stop: Event) -> ServerProcess:
        if not (self._process and self._process.is_alive):
            self.stop()
            self._process = ServerProcess(self._launch)
        try:
            self._process.wait_until_open(self._table.start_timeout, stop)
        except ValueError as error:
            self.stop()
            raise ServerLostError(f"refused to open a connection ({error}).") from None
        return self._process

    def _listed(self) -> list[dict[str, Any]]:
        with self._explained():
            try:
                return self._started(Event()).tools(self._table.start_timeout, Event())
            finally:
                self.stop()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (ServerLostError, ValueError) as error:
            what = error if isinstance(error, ServerLostError) else f"did not list its tools ({error!s:.300})."
            advice = "Check that its command starts an MCP server on standard input and output."
            if self._table.confined:
                advice += (
                    f" In {self.sandbox} it has no network, and of your files only those in its command and read_only."
                )
            if self.sandbox == "docker":
                advice += " Its program must also be able to run in Docker's image."
            raise RefusedError(f"It {what}\n{advice}") from None

    def _chosen(self, listed: list[dict[str, Any]]) -> Iterator[McpToolSchema]:
        names, wanted = [tool["name"] for tool in listed], self._table.tools
        if unknown := [name for name in wanted or () if name not in names]:
            raise RefusedError(f"It has no tool {unknown[0]}. Choose from: {', '.join(names):.1000}")
        if not listed:
            self.warnings.append(f"The server {self.name} offers no tools.")
        for tool in listed:
            try:
                if wanted is None or tool["name"] in wanted:
                    yield served(self.name, tool)
            except ValueError as error:
                self.warnings.append(f"The tool {tool['name']!r:.80} of {self.name} is left out, because {error}.")

    def _translate_paths(self, value: Any) -> Any:
        """The model may know the copy by the project's own path, which to an unconfined server is the user's files."""
        seen, own = str(self._context.root), str(self._launch.sandbox.root)
        if isinstance(value, list):
            return list(map(self._translate_paths, value))
        if isinstance(value, dict):
            return {key: self._translate_paths(item) for key, item in value.items()}
        is_within = isinstance(value, str) and f"{value}/".startswith(f"{seen}/")
        return own + value.removeprefix(seen) if is_within else value


def _check_usable(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][\w-]{0,31}", name, re.ASCII):
        raise RefusedError("Its name starts each of its tools' names. Use up to 32 letters, digits, - and _.")
    if not find_spec("mcp"):
        raise RefusedError("Servers need the MCP SDK. Install it while online: pip install 'edgekit[mcp]'")
