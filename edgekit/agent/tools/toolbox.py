"""Run tool calls. A tool that fails gives the model a result, never the loop an exception."""

import threading
from collections.abc import Callable, Generator, Iterable

from edgekit.agent.events import Event, ToolCall, ToolResult
from edgekit.agent.tools.base import Tool, ToolError
from edgekit.agent.tools.output import Output, OutputBudget, Render
from edgekit.chat.tools import Tools
from edgekit.system.errors import cause_of

_SHARE_OF_A_CALL = 1 / 7  # of the context
_SHARE_OF_A_TURN = 1 / 4


class Toolbox:
    def __init__(
        self,
        tools: Iterable[Tool],
        context: int,
        count: Callable[[str], int],
        after_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._tools = {tool.schema.name: tool for tool in tools}
        self._context, self.count, self._after_change = context, count, after_change

    @property
    def schemas(self) -> Tools:
        return {name: tool.schema for name, tool in self._tools.items()}

    def only(self, tool: Tool) -> "Toolbox":
        return Toolbox([tool], self._context, self.count, self._after_change)

    def budget(self, spent: int = 0, calls_left: int = 1) -> OutputBudget:
        """The room for one result. What a turn's earlier results left unspent goes to its later ones."""
        fair = (self._context * _SHARE_OF_A_TURN - spent) / calls_left
        return OutputBudget(int(min(self._context * _SHARE_OF_A_CALL, fair)), self.count)

    def run(self, call: ToolCall, budget: OutputBudget, stop: threading.Event) -> Generator[Event, None, ToolResult]:
        tool, failed = self._tools[call.name], True
        result: Output | Render
        try:
            if stop.is_set():
                raise InterruptedError("The user stopped the task before this call ran.")
            outcome = tool.run(call.arguments, stop)
            result = (yield from outcome) if isinstance(outcome, Generator) else outcome
            failed = False
        except ToolError as failure:
            result = failure.render
        except (OSError, ValueError) as error:
            # The system's own messages would name the copy's place on the host.
            result = f"{type(error).__name__}: {cause_of(error)}"
        if tool.changes_files:
            self._after_change()
        output = budget.render(result)
        return ToolResult(call.name, str(output), failed, call.id, None if isinstance(output, str) else output)
