"""The Bash tool."""

import re
import threading
from dataclasses import replace

from edgekit.agent.tools.base import Arguments, Tool, ToolError
from edgekit.agent.tools.display import CallDisplay
from edgekit.agent.tools.output import Render
from edgekit.agent.tools.shell import Shell, report
from edgekit.chat.tools import Parameter, ToolSchema
from edgekit.sandbox.base import CommandResult
from edgekit.sandbox.temporary import TMP

_DEFAULT_TIMEOUT = 120
LONGEST_TIMEOUT = 1000  # seconds; in the Leaf protocol a larger number means milliseconds
_TMP_REFUSED = re.compile(r"/tmp/.{0,200}Operation not permitted|Operation not permitted.{0,4}/tmp/")


class Bash(Tool):
    schema = ToolSchema(
        "Bash",
        "Run a command in a fresh shell at the repository root.",
        (
            Parameter("command", "string", "The command.", required=True),
            Parameter("description", "string", "What it is for."),
            Parameter("timeout", "integer", "Seconds; 120 unless given.", other_types=("number",)),
        ),
        unlisted=(Parameter("timeout_ms", "number", "Milliseconds."),),
    )
    changes_files = True

    def __init__(self, shell: Shell, default_timeout: float = _DEFAULT_TIMEOUT) -> None:
        self._shell, self._default_timeout = shell, default_timeout

    def run(self, arguments: Arguments, stop: threading.Event) -> Render:
        seconds = self._seconds(arguments.get("timeout", 0), arguments.get("timeout_ms", 0))
        result = self._with_tmp_advice(self._shell.run(arguments["command"], seconds, stop))
        if result.interruption:
            raise ToolError(report(result, seconds))
        return report(result, seconds)

    @staticmethod
    def display(name: str, arguments: Arguments) -> CallDisplay:
        return CallDisplay(name, arguments["command"], is_command=True)

    def _seconds(self, timeout: float, timeout_ms: float) -> float:
        if timeout_ms <= 0 and timeout > LONGEST_TIMEOUT:
            timeout_ms = timeout
        if timeout_ms > 0:
            return min(timeout_ms, 1000 * LONGEST_TIMEOUT) / 1000
        return timeout if timeout > 0 else self._default_timeout

    def _with_tmp_advice(self, result: CommandResult) -> CommandResult:
        """Seatbelt forbids /tmp, and cannot put another folder in its place."""
        folder = self._shell.sandbox.temporary.visible
        if folder == TMP or not _TMP_REFUSED.search(result.stderr.text):
            return result
        advised = f"{result.stderr.text.rstrip()}\nTemporary files go in {folder}, which is $TMPDIR."
        return replace(result, stderr=replace(result.stderr, text=advised))
