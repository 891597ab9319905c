"""Run a command in the sandbox, for the Bash tool and for edgekit's own test runs."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Event

from edgekit.agent import events
from edgekit.agent.tools.excerpt import failing_part
from edgekit.agent.tools.output import Render, truncate_middle
from edgekit.agent.tools.results import CommandOutput
from edgekit.sandbox.base import CommandResult, Output, Sandbox
from edgekit.sandbox.unconfined import Unconfined
from edgekit.system.progress import unreported


@dataclass
class Shell:
    sandbox: Sandbox
    on_event: events.OnEvent = unreported
    needs_approval: bool = False
    on_result: Callable[[CommandResult], None] = unreported

    def run(self, command: str, seconds: float, stop: Event) -> CommandResult:
        if self.needs_approval:
            self.on_event(request := events.ApprovalRequest(command, is_confined=self.sandbox.name != Unconfined.name))
            if not request.answer.result():
                raise PermissionError("The user did not allow this command.")
        result = self.sandbox.run(command, seconds, stop, lambda data: self.on_event(events.LiveOutput(data)))
        self.on_result(result)
        return result


def report(result: CommandResult, seconds: float) -> Render:
    status = {
        None: f"Exit code: {result.exit_code}",
        "timeout": f"TimeoutError: The command was stopped after {seconds:g} s.",
        "cancelled": "InterruptedError: The user stopped the command.",
        "memory": "MemoryError: The command was stopped, because it took more memory than the sandbox allows.",
        "processes": "OSError: The command was stopped, because it started more processes than the sandbox allows.",
        "disk": "OSError: The command wrote more to disk than the sandbox allows. Delete what it wrote.",
    }[result.interruption]
    streams = result.stdout, result.stderr

    def render(limit: int) -> CommandOutput:
        # Each stream gets half of the room, and what the other leaves of its half.
        stdout, stderr = (
            _shortened(stream, limit - min(len(other.text), limit // 2), has_failed=bool(result.exit_code))
            for stream, other in (streams, streams[::-1])
        )
        return CommandOutput(status, None if result.interruption else result.exit_code, stdout, stderr)

    return render


def _shortened(stream: Output, limit: int, *, has_failed: bool) -> str:
    is_long = len(stream.text) > limit or stream.omitted_bytes
    excerpt = failing_part(stream.log.rstrip("\n"), limit) if has_failed and is_long else None
    return excerpt or truncate_middle(stream.text, limit, stream.omitted_bytes).rstrip("\n")
