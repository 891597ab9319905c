"""A tool is one object: its schema, what it does, and how a call to it is shown."""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from typing import Any

from edgekit.agent.events import Event
from edgekit.agent.tools.display import CallDisplay
from edgekit.agent.tools.output import Output, Render
from edgekit.chat.tools import ToolSchema

Arguments = Mapping[str, Any]


class ToolError(Exception):
    """A failure that has output to fit. For any other, a tool raises OSError or ValueError."""

    def __init__(self, render: Render) -> None:
        self.render = render


class Tool(ABC):
    schema: ToolSchema
    changes_files = False

    @abstractmethod
    def run(self, arguments: Arguments, stop: threading.Event) -> Output | Render | Generator[Event, None, str]:
        """The arguments already fit the schema. A tool that works for long is a generator, and reports as it goes."""

    @staticmethod
    def display(name: str, arguments: Arguments) -> CallDisplay:
        pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())
        return CallDisplay(name, ", ".join(pairs))
