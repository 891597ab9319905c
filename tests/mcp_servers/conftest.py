from contextlib import ExitStack, closing
from threading import Event

import pytest

from edgekit.agent.events import ToolCall
from edgekit.agent.mcp.group import ServerGroup
from edgekit.agent.mcp.launch import LaunchContext
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import SandboxSettings
from edgekit.workspace.workspace import Workspace
from tests.agent.support import count_tokens
from tests.tui.conftest import start  # noqa: F401 (a fixture)


@pytest.fixture
def open_servers(repository, home):
    """With no model. They gain `copy`, and `use(tool, **arguments)` for a result."""

    def opened(sandbox="auto", settings=None, **tables):
        context = LaunchContext(
            copy, repository, SandboxPolicy.for_repository(repository, settings or SandboxSettings()), sandbox
        )
        servers = stack.enter_context(closing(ServerGroup(tables, context)))
        toolbox = Toolbox(servers.tools(), 8192, count_tokens)

        def use(tool, stop=None, /, **arguments):
            with pytest.raises(StopIteration) as end:
                next(toolbox.run(ToolCall(tool, arguments), toolbox.budget(), stop or Event()))
            return end.value.value

        servers.copy, servers.use = copy, use
        return servers

    copy = Workspace(repository, home / "workspace", (), ()).copy
    with ExitStack() as stack:
        yield opened
