"""Tell the user, once each, of the things that commands lacked and that the model cannot get."""

from collections.abc import Iterator
from pathlib import Path

from edgekit.agent.events import Event, Notice
from edgekit.sandbox.base import CommandResult
from edgekit.sandbox.missing import Dependency, find_missing

_MOST_FROM_A_COMMAND = 3


class MissingDependencies:
    def __init__(self, repository: Path, copy: Path, environment: Path | None) -> None:
        self._places = repository, copy, environment
        self._told: set[str] = set()
        self._waiting: list[Dependency] = []

    def find_missing(self, result: CommandResult) -> list[Dependency]:
        return list(dict.fromkeys(find_missing(result, *self._places)))

    def note(self, result: CommandResult) -> None:
        untold = [lack for lack in self.find_missing(result) if lack.name not in self._told]
        self._waiting += untold[:_MOST_FROM_A_COMMAND]
        self._told.update(lack.name for lack in self._waiting)

    def with_notices(self, stream: Iterator[Event]) -> Iterator[Event]:
        """Each notice follows the result that gave rise to it."""
        for event in stream:
            yield event
            while self._waiting:
                yield Notice(self._waiting.pop(0).advice)
