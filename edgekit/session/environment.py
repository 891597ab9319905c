"""Where the agent works: a copy of the project, the sandbox around it, its tests and the MCP servers."""

from pathlib import Path

from edgekit.agent import events, records
from edgekit.agent.mcp import availability
from edgekit.agent.mcp.group import ServerGroup
from edgekit.agent.mcp.launch import LaunchContext
from edgekit.agent.mcp.tool import McpTool
from edgekit.agent.tools.file_tracker import FileTracker
from edgekit.agent.tools.shell import Shell
from edgekit.agent.tools.tree import FileTree
from edgekit.model.header import Header
from edgekit.sandbox.choose import choose_sandbox
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import read_settings
from edgekit.sandbox.unconfined import Unconfined
from edgekit.session.missing_dependencies import MissingDependencies
from edgekit.session.options import SessionOptions
from edgekit.session.project_tests import ProjectTests
from edgekit.session.store.journal import Journal
from edgekit.session.working_copy import WorkingCopy


class Environment:
    def __init__(
        self,
        repository: Path,
        options: SessionOptions,
        settings: records.Settings,
        journal: Journal,
        lease: Lease,
        on_event: events.OnEvent,
        *,
        can_ask: bool,
    ) -> None:
        self._journal, self._on_event = journal, on_event
        self._patch_copy, self._has_servers = options.patch_copy, bool(options.servers)
        self._warned: set[str] = set()
        allowed = read_settings(
            repository, settings.sandbox_image, tuple(map(Path, settings.read_only)), settings.carry
        )
        policy = SandboxPolicy.for_repository(repository, allowed)
        on_event(events.Progress("Copying the repository", 0, 1))
        self.copy = copy = WorkingCopy(repository, journal.folder, options.patch_copy, allowed.carry, policy.mounted)
        on_event(events.Progress("Copying the repository", 1, 1))
        choice = choose_sandbox(options.sandbox, copy.root, policy, lease, can_ask=can_ask)
        self.sandbox = sandbox = choice.sandbox
        self._warn_once(*choice.warnings, *copy.warnings)
        self.missing = MissingDependencies(repository, copy.root, sandbox.environment)
        self.shell = Shell(sandbox, on_event, can_ask and isinstance(sandbox, Unconfined), self.missing.note)
        self.tree = FileTree(copy.root, sandbox.root, temporary=sandbox.temporary)
        self.tracker = FileTracker(self.tree)
        self.servers = ServerGroup(options.servers, LaunchContext(copy.root, sandbox.root, policy, options.sandbox))
        self.set_test_command(settings.test)

    def set_test_command(self, command: str | None) -> None:
        """None detects one, and "" runs no tests."""
        self.tests = ProjectTests(command, self.tree, self.shell, self.copy, self._journal, self.missing)

    def server_tools(self, model: Header, wanted: bool | None) -> list[McpTool]:
        """The MCP tools that this model gets. The first call starts each server to list them."""
        if reason := availability.why_withheld(model, wanted):
            if self._has_servers:
                self._warn_once(reason)
            return []
        tools = [] if wanted is False else self.servers.tools(self._on_event)
        self._warn_once(*self.servers.warnings)
        return tools

    def refresh(self) -> None:
        """Bring the user's own edits into the copy. Call it before any work there."""
        self.tracker.forget(self.copy.begin_turn())

    def changes(self) -> events.Changes:
        patch, saved = self.copy.patch, self.copy.patch_file or self._patch_copy
        place = str(saved.absolute()) if saved else None
        return events.Changes(patch.files, patch.left_out, place, self.tests.summary(), too_large=patch.too_large)

    def close(self) -> None:
        self.servers.close()

    def _warn_once(self, *texts: str) -> None:
        for text in texts:
            if text not in self._warned:
                self._warned.add(text)
                self._on_event(events.Warning(text))
