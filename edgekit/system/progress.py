"""What a long job reports to the front end that started it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str
    done: float
    total: float


@dataclass(frozen=True)
class Info:
    text: str


@dataclass(frozen=True)
class Warning:  # named for its `type` in JSON; use it through the module, so that it hides no builtin
    """Something that the user should know, but that does not stop the work."""

    text: str


Report = Progress | Info | Warning
OnProgress = Callable[[Progress], None]
OnReport = Callable[[Report], None]


def unreported(_event: object) -> None:
    """The callback for callers that show nothing."""
