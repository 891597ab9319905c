"""A server's tool, as one of the agent's."""

import threading

from edgekit.agent.mcp.schemas import McpToolSchema
from edgekit.agent.mcp.server import Server
from edgekit.agent.tools.base import Arguments, Tool


class McpTool(Tool):
    changes_files = True

    def __init__(self, server: Server, served: McpToolSchema) -> None:
        self.server, self.served, self.schema = server, served, served.tool

    def run(self, arguments: Arguments, stop: threading.Event) -> str:
        return self.server.call(self.served, arguments, stop)
