"""All of a session's servers, and their tools under one set of names."""

from collections.abc import Mapping
from contextlib import ExitStack

from edgekit.agent.mcp.launch import LaunchContext
from edgekit.agent.mcp.server import Server
from edgekit.agent.mcp.tool import McpTool
from edgekit.sandbox.lease import Lease
from edgekit.system.config import ServerTable
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress, Progress, unreported


class ServerGroup:
    def __init__(self, tables: Mapping[str, ServerTable], context: LaunchContext) -> None:
        self._tables, self._context = tables, context
        self._opened: dict[str, Server] = {}
        self._tools: dict[str, McpTool] = {}
        self._leases = ExitStack()

    @property
    def warnings(self) -> list[str]:
        return [warning for server in self._opened.values() for warning in server.warnings]

    @property
    def are_confined(self) -> bool:
        return all(self._tables[name].confined for name in self._opened)

    def open(self, name: str) -> Server:
        """A server is asked for its tools once a session, since a change would mean reading the context again."""
        if name not in self._opened:
            server = Server(name, self._tables[name], self._context, self._leases.enter_context(Lease.acquire()))
            tools = dict(self._tools)
            for served in server.tools:
                if first := tools.get(served.tool.name):
                    raise RefusedError(
                        f"{first.served.own_name} of {first.server.name} and {served.own_name} of {name} would both be "
                        f"called {served.tool.name}. Rename a server, or leave one out with tools = [...] in its table."
                    )
                tools[served.tool.name] = McpTool(server, served)
            self._opened[name], self._tools = server, tools
        return self._opened[name]

    def tools(self, on_progress: OnProgress = unreported) -> list[McpTool]:
        for name in [name for name in self._tables if name not in self._opened]:
            on_progress(Progress(stage := f"Starting the server {name}", 0, 1))
            try:
                self.open(name)
            except RefusedError as error:
                raise RefusedError(f"{error}\nTo work without the servers, add --no-mcp.") from None
            on_progress(Progress(stage, 1, 1))
        return list(self._tools.values())

    def stop(self) -> bool:
        """Whether any had been started."""
        return sum(server.stop() for server in self._opened.values()) > 0

    def close(self) -> None:
        with self._leases:
            self.stop()
