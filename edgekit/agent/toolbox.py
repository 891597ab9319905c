"""Run tool calls. A tool that fails gives the model a result, never the loop an exception."""

from collections.abc import Callable
from pathlib import Path
from threading import Event

from edgekit.agent.events import ToolCall, ToolResult
from edgekit.agent.files import FileTools, shortened
from edgekit.sandbox.command import Sandbox

Approve = Callable[[str], bool]

_DEFAULT_TIMEOUT = 120
_LONGEST_TIMEOUT = 1000  # seconds; in the Leaf protocol a larger number means milliseconds
_LONGEST_OUTPUT = 20_000


class Toolbox:
    def __init__(
        self,
        copy: Path,
        sandbox: Sandbox,
        context: int,
        after_change: Callable[[], None],
        approve: Approve | None = None,
    ) -> None:
        # In characters: about a seventh of the window, at 3.5 characters a token.
        self._limit = min(_LONGEST_OUTPUT, context // 2)
        self._files = FileTools(copy, sandbox.root, self._limit)
        self._sandbox = sandbox
        self._after_change = after_change
        self._approve = approve

    def run(self, call: ToolCall, stop: Event) -> ToolResult:
        result = self._attempt(call, stop)
        if call.name not in ("Read", "Glob"):
            self._after_change()
        return result

    def _attempt(self, call: ToolCall, stop: Event) -> ToolResult:
        tools: dict[str, Callable[..., str]] = {
            "Read": self._files.read,
            "Write": self._files.write,
            "Edit": self._files.edit,
            "Glob": self._files.glob,
            "Bash": lambda command, timeout=0, description="": self._bash(command, timeout, stop),
        }
        try:
            if stop.is_set():
                raise InterruptedError("The user stopped the task before this call ran.")
            return ToolResult(call.name, tools[call.name](**call.arguments), is_error=False)
        except (OSError, ValueError) as error:
            # The system's own messages would name the copy's place on the host.
            message = getattr(error, "strerror", None) or error
            return ToolResult(call.name, shortened(f"{type(error).__name__}: {message}", self._limit), is_error=True)

    def _bash(self, command: str, timeout: int, stop: Event) -> str:
        if self._approve and not self._approve(command):
            raise PermissionError("The user did not allow this command.")
        seconds = min(timeout, _LONGEST_TIMEOUT**2) / 1000 if timeout > _LONGEST_TIMEOUT else timeout
        seconds = seconds if seconds > 0 else _DEFAULT_TIMEOUT
        result = self._sandbox.run(command, seconds, stop)
        streams = result.stdout, result.stderr
        stdout, stderr = (
            shortened(stream.text, self._limit - min(len(other.text), self._limit // 2), stream.omitted_bytes)
            for stream, other in (streams, streams[::-1])
        )
        report = "\n".join(filter(None, ["STDOUT:", stdout.rstrip("\n"), "STDERR:", stderr.rstrip("\n")]))
        if result.interruption == "timeout":
            raise TimeoutError(f"The command was stopped after {seconds:g} s.\n{report}")
        if result.interruption == "cancelled":
            raise InterruptedError(f"The user stopped the command.\n{report}")
        return f"Exit code: {result.exit_code}\n{report}"
