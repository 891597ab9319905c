"""Whether a model is offered the servers' tools, and whether its context has room for them."""

import math

from edgekit.agent.history import History
from edgekit.agent.tools.registry import BUILT_IN
from edgekit.chat.backend import Backend
from edgekit.chat.style import tool_prompt_text
from edgekit.chat.tools import Tools
from edgekit.model import catalog
from edgekit.model.header import Header
from edgekit.model.remote import RemoteModel
from edgekit.system.errors import RefusedError

_SHARE = 1 / 4  # of the context; a reply and a turn's results may take as much each
_CONTEXT_STEP = 1024


def why_withheld(header: Header | RemoteModel, chosen: bool | None) -> str | None:
    """Unless asked, only a general agent gets them. The catalog marks one by giving it the optional tools."""
    entry = catalog.entry_for(header)
    if chosen is None and entry and not (entry.habits.explore or entry.habits.checklist):
        return f"{entry.title} is not a general agent, so it gets no tools from your servers. --mcp gives them."
    return None


def least_context(tokens: int) -> int:
    return math.ceil(tokens / _SHARE / _CONTEXT_STEP) * _CONTEXT_STEP


def check_room(tools: Tools, backend: Backend) -> None:
    context = backend.context
    costs = {name: backend.count(tool_prompt_text(tool, native=backend.supports_tools)) for name, tool in tools.items()}
    if (total := sum(costs.values())) > context * _SHARE:
        largest = ", ".join(f"{name} {costs[name]:,}" for name in sorted(costs, key=lambda name: -costs[name])[:3])
        raise RefusedError(
            f"The servers' tools take {total:,} tokens, more than a quarter of the context of {context:,} "
            f"(the largest: {largest}). Keep fewer with tools = [...] in a server's table, give "
            f"--ctx {least_context(total)} or more, or add --no-mcp. `edgekit tools` lists them."
        )


def lost_tools(history: History) -> str | None:
    """A warning, if a resumed conversation called tools that are gone."""
    called = {call.name for step in history.steps if step.reply for call in step.reply.calls}
    lost = ", ".join(sorted(called - BUILT_IN.keys() - history.tools.keys()))
    return f"This conversation used {lost}, which no server now gives it. It goes on without." if lost else None
