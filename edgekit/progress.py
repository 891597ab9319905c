"""How long jobs report to whichever interface started them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str
    done: float
    total: float


OnProgress = Callable[[Progress], None]


def unreported(_progress: Progress) -> None:
    """The callback for callers that show no progress."""
