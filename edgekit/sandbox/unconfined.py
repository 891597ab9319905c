"""No sandbox: commands start in the copy, but can do whatever the user can."""

import os
from pathlib import Path

from edgekit.sandbox.base import CommandResult, OnOutput, Pipes, Sandbox
from edgekit.sandbox.dependencies import link_packages
from edgekit.sandbox.lease import LEASE_KEY, Lease
from edgekit.sandbox.limits import Watchdog
from edgekit.sandbox.policy import NONINTERACTIVE_ENV, SandboxPolicy
from edgekit.sandbox.process import run_process
from edgekit.sandbox.temporary import Temporary
from edgekit.system.config import API_KEY_VARIABLE


class Unconfined(Sandbox):
    name = "none"

    def __init__(self, copy: Path, policy: SandboxPolicy, lease: Lease) -> None:
        super().__init__(copy, policy, lease, copy, Temporary.on_host(lease))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        inherited.pop(API_KEY_VARIABLE, None)  # what a command prints is logged
        inherited["PYTHONPATH"] = ":".join(policy.python_path(copy))
        self._variables = inherited | NONINTERACTIVE_ENV | policy.settings.variables | {LEASE_KEY: lease.token}
        self._variables["PATH"] = ":".join([*policy.bin_folders(), *os.get_exec_path(), os.defpath])
        self._tmpdir = policy.settings.variables.get("TMPDIR", str(self.temporary.folder))

    def _execute(self, command: str, watchdog: Watchdog, on_output: OnOutput, pipes: Pipes | None) -> CommandResult:
        list(link_packages(self._policy, self._copy, can_mount=False))
        variables = dict(self._variables)
        if not pipes:  # an MCP server keeps the user's TMPDIR, where it may look for a socket
            variables["TMPDIR"] = self._tmpdir
        try:
            argv = watchdog.argv(command, keep_stdin=bool(pipes))
            return run_process(argv, variables, self.root, watchdog, on_output, pipes=pipes)
        finally:
            self._lease.kill_processes()
