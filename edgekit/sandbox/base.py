"""The base class of every sandbox, and the result of a command."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event

from edgekit.sandbox.lease import Lease
from edgekit.sandbox.limits import DiskQuota, Interruption, Watchdog
from edgekit.sandbox.policy import SandboxPolicy
from edgekit.sandbox.temporary import Temporary
from edgekit.system.errors import RefusedError
from edgekit.workspace import nofollow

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
    abridged: str = field(default="", compare=False)  # then the text, with what that middle said of failures

    @property
    def log(self) -> str:
        return self.abridged or self.text


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: Output
    stderr: Output
    interruption: Interruption | None

    @property
    def log(self) -> str:
        return f"{self.stdout.log}\n{self.stderr.log}"


@dataclass(frozen=True)
class Pipes:
    """File descriptors for a long-running command, such as an MCP server. It is killed soon after stdin closes."""

    stdin: int
    stdout: int


class Sandbox(ABC):
    """Runs confined commands. Each constructor tests the sandbox, and raises NoSandboxError if it does not work."""

    name: str
    warnings: Sequence[str] = ()

    def __init__(
        self, copy: Path, policy: SandboxPolicy, lease: Lease, root: Path, temporary: Temporary, *writable: Path
    ) -> None:
        self.root = root  # where commands see the workspace
        self.temporary = temporary
        self.environment: Path | None = policy.environment  # None if packages come from a Docker image
        self._copy, self._policy, self._lease = copy, policy, lease
        self._quota = DiskQuota(policy.settings.limits.growth, copy, temporary.folder, *writable)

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

    def restore_packages(self) -> None:
        """Drop what commands have written in node_modules. No patch has it, so no test may depend on it."""
        for packages in self._policy.packages:
            name = str(packages.relative_to(self._policy.repository))
            with suppress(OSError), nofollow.folder(self._copy, name):
                nofollow.remove_tree(self._copy / name)

    @abstractmethod
    def _execute(self, command: str, watchdog: Watchdog, on_output: OnOutput, pipes: Pipes | None) -> CommandResult: ...
