"""What a front end shows of a tool call."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CallDisplay:
    name: str
    subject: str = ""  # a path, a pattern or a command
    is_command: bool = False
    removed: str | None = None
    added: str | None = None
    body: str = ""  # text to show under the title, in place of the result

    @property
    def title(self) -> str:
        return f"{self.name} {self.subject}" if self.subject else self.name
