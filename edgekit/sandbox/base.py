"""The base class of every sandbox, and the result of a command."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from edgekit.sandbox.lease import Lease
from edgekit.sandbox.limits import DiskQuota, Interruption, Watchdog
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.temporary import Temporary
from edgekit.system.errors import RefusedError

POLL_SECONDS = 0.05
OnOutput = Callable[[bytes], None]  # called as a command writes, perhaps from another thread


def ignore_output(_data: bytes) -> None:
    pass


class NoSandboxError(RefusedError):
    """This kind of sandbox does not work on this machine."""

    def __init__(self, reason: str, fix: str = "") -> None:
        super().__init__(f"{reason} To mend that: {fix}" if fix else reason)
        self.reason, self.fix = reason, fix


@dataclass(frozen=True)
class Output:
    text: str
    omitted_bytes: int  # from the middle of the text


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: Output
    stderr: Output
    interruption: Interruption | None


@dataclass(frozen=True)
class Pipes:
    """File descriptors for a long-running command, such as an MCP server. It is killed soon after stdin closes."""

    stdin: int
    stdout: int


class Sandbox(ABC):
    """Runs confined commands. Each constructor tests the sandbox, and raises NoSandboxError if it does not work."""

    name: str
    warnings: Sequence[str] = ()

    def __init__(self, copy: Path, policy: SandboxPolicy, lease: Lease, root: Path, temporary: Temporary) -> None:
        self.root = root  # where commands see the workspace
        self.temporary = temporary
        self.environment: Path | None = policy.environment  # None if packages come from a Docker image
        self._copy, self._policy, self._lease = copy, policy, lease
        self._quota = DiskQuota(policy.settings.limits.growth, copy, temporary.folder)

    def run(
        self, command: str, timeout: float, stop: Event, on_output: OnOutput = ignore_output, pipes: Pipes | None = None
    ) -> CommandResult:
        """Run a shell command. None of its processes outlive the call."""
        watchdog = Watchdog(self._policy.settings.limits, self._quota, timeout, stop)
        self.temporary.prepare()
        result = self._execute(command, watchdog, on_output, pipes)
        if not result.interruption and self._quota.is_exceeded_after_exit():
            return replace(result, interruption="disk")
        return result

    @abstractmethod
    def _execute(self, command: str, watchdog: Watchdog, on_output: OnOutput, pipes: Pipes | None) -> CommandResult: ...
