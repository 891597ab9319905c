"""The optional Checklist tool. The list lives in the model's own last call, and is repeated after each compaction."""

import threading
from collections.abc import Sequence

from edgekit.agent.events import ToolCall
from edgekit.agent.tools.base import Arguments, Tool
from edgekit.agent.tools.display import CallDisplay
from edgekit.chat.tools import Parameter, ToolSchema

_MOST_STEPS = 12
_LONGEST_STEP = 160


class Checklist(Tool):
    schema = ToolSchema(
        "Checklist",
        "Keep your plan for a large task. Send the whole list again when a step is done.",
        (Parameter("steps", "string", "A few lines, each like: - [ ] step. Mark finished ones [x].", required=True),),
    )

    def run(self, arguments: Arguments, stop: threading.Event) -> str:
        items = _items(arguments["steps"])
        if not 0 < len(items) <= _MOST_STEPS:
            raise ValueError(f"Give 1 to {_MOST_STEPS} steps, one on each line.")
        return f"Checklist saved: {sum('[x]' in item.lower() for item in items)} of {len(items)} done."

    @staticmethod
    def display(name: str, arguments: Arguments) -> CallDisplay:
        return CallDisplay(name, body=arguments["steps"])


def reminder(calls: Sequence[ToolCall]) -> str:
    """The list of the last of these calls."""
    return "\n".join(["\nYour checklist:", *_items(calls[-1].arguments["steps"])]) if calls else ""


def _items(steps: str) -> list[str]:
    return [line.strip()[:_LONGEST_STEP] for line in steps.splitlines() if line.strip()]
