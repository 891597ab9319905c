"""Where the agent works: a copy of the project, the sandbox around it, its tests and the MCP servers."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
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
from edgekit.model.remote import RemoteModel
from edgekit.sandbox.choose import choose_sandbox
from edgekit.sandbox.lease import Lease
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.settings import read_settings
from edgekit.sandbox.unconfined import Unconfined
from edgekit.session.first_run import FirstRun
from edgekit.session.missing_dependencies import MissingDependencies
from edgekit.session.options import SessionOptions
from edgekit.session.project_tests import ProjectTests
from edgekit.session.sandbox_only import diagnose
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
        self.copy = copy = WorkingCopy(
            repository,
            journal.folder,
            options.patch_copy,
            policy.carry,
            policy.mounted,
            settings.include,
            with_history=allowed.git_history and not options.is_evaluation,
        )
        on_event(events.Progress("Copying the repository", 1, 1))
        choice = choose_sandbox(options.sandbox, copy.root, policy, lease, can_ask=can_ask)
        self.sandbox = sandbox = choice.sandbox
        self.warn_once(*choice.warnings, *copy.warnings)
        if allowed.carry and not copy.workspace.has_carried_files:
            self.warn_once(f"No ignored file matches {', '.join(allowed.carry)}, so none is carried into the copy.")
        self.missing = MissingDependencies(repository, copy.root, sandbox.environment)
        self._can_ask, self._must_ask = can_ask, can_ask and isinstance(sandbox, Unconfined)
        self._runs_tests_first = not (self._must_ask or options.is_evaluation)
        self.shell = Shell(sandbox, on_event, on_result=self.missing.note)
        self.set_confirm(options.confirm)
        self.first_run = FirstRun(sandbox, copy, journal, partial(diagnose, policy, sandbox.name, copy.workspace))
        self.tree = FileTree(copy.root, sandbox.root, temporary=sandbox.temporary)
        self.tracker = FileTracker(self.tree)
        self.servers = ServerGroup(options.servers, LaunchContext(copy.root, sandbox.root, policy, options.sandbox))
        self._test_setting = settings.test
        self.set_test_command(settings.test)

    def set_test_command(self, command: str | None) -> None:
        """None detects one, and "" runs no tests."""
        if command != self._test_setting:
            self.first_run.cancel()
        shell, self._test_setting = replace(self.shell, needs_approval=self._must_ask), command
        self.tests = ProjectTests(command, self.tree, shell, self.copy, self._journal, self.missing, self.first_run)

    def set_confirm(self, is_on: bool) -> None:
        """Ask before each of the model's commands. With no sandbox, that is never off."""
        self.shell.needs_approval = self._must_ask or (self._can_ask and is_on)

    def start_first_run(self) -> None:
        if self._runs_tests_first:
            self.first_run.start(self.tests.find_command())

    def finish_first_run(self, stop: threading.Event) -> Iterator[events.Event]:
        """Call it before a task's first change."""
        self.start_first_run()
        yield from self.first_run.finish(stop, self.missing.note)

    def server_tools(self, model: Header | RemoteModel, wanted: bool | None) -> list[McpTool]:
        """The MCP tools that this model gets. The first call starts each server to list them."""
        if reason := availability.why_withheld(model, wanted):
            if self._has_servers:
                self.warn_once(reason)
            return []
        tools = [] if wanted is False else self.servers.tools(self._on_event)
        self.warn_once(*self.servers.warnings)
        return tools

    def refresh(self) -> None:
        """Bring the user's own edits into the copy. Call it before any work there."""
        self.tracker.forget(self.copy.begin_turn(before_reset=self.first_run.cancel))
        self.warn_once(*self.copy.warnings)

    def changes(self) -> events.Changes:
        patch, saved = self.copy.patch, self.copy.patch_file or self._patch_copy
        place = str(saved.absolute()) if saved else None
        tests = self.tests.summary()
        return events.Changes(
            patch.files,
            patch.left_out,
            place,
            tests,
            too_large=patch.too_large,
            built=patch.built,
            withheld=patch.withheld,
        )

    def close(self) -> None:
        self.first_run.cancel()
        self.servers.close()

    def warn_once(self, *texts: str) -> None:
        for text in texts:
            if text not in self._warned:
                self._warned.add(text)
                self._on_event(events.Warning(text))
