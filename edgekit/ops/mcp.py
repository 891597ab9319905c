"""Start each MCP server as a session would, with no model, to see what it offers."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgekit.agent.mcp.availability import least_context
from edgekit.agent.mcp.group import ServerGroup
from edgekit.agent.mcp.launch import LaunchContext
from edgekit.agent.mcp.schemas import McpToolSchema
from edgekit.agent.tools.output import USUAL_CHARACTERS_PER_TOKEN
from edgekit.chat.style import tool_prompt_text
from edgekit.sandbox.choose import SandboxKind
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.probe import empty_workspace
from edgekit.sandbox.settings import read_settings
from edgekit.system.config import read_config
from edgekit.system.errors import RefusedError
from edgekit.workspace.listing import check_repository


@dataclass(frozen=True)
class ServerReport:
    name: str
    sandbox: str | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)  # each schema, with its own_name and tokens
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class ServerList:
    servers: list[ServerReport]
    tokens: int
    least_context: int


def list_servers(repository: Path, sandbox: SandboxKind) -> ServerList:
    tables, repository = read_config().mcp, check_repository(repository)
    reports = []
    if tables:
        policy = SandboxPolicy.for_repository(repository, read_settings(repository))
        with (
            empty_workspace() as (copy, _),
            closing(ServerGroup(tables, LaunchContext(copy, copy, policy, sandbox))) as servers,
        ):
            reports = [_report(name, servers) for name in tables]
    tokens = sum(tool["tokens"] for report in reports for tool in report.tools)
    return ServerList(reports, tokens, least_context(tokens))


def _report(name: str, servers: ServerGroup) -> ServerReport:
    try:
        server = servers.open(name)
    except RefusedError as error:
        return ServerReport(name, error=str(error))
    return ServerReport(name, server.sandbox, list(map(_described, server.tools)), server.warnings)


def _described(served: McpToolSchema) -> dict[str, Any]:
    tokens = round(len(tool_prompt_text(served.tool, native=True).encode()) / USUAL_CHARACTERS_PER_TOKEN)
    return {"own_name": served.own_name, "tokens": tokens, **served.tool.as_schema()["function"]}
