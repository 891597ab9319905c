"""Which lines of each file the model has been shown, so that Write replaces none that it has not."""

from collections.abc import Iterable
from dataclasses import dataclass

from edgekit.agent.tools.output import Output, Render, whole_lines


@dataclass
class _Reading:
    length: int  # of the file then, in lines
    output: str = ""


class SeenLines:
    def __init__(self) -> None:
        self._written: set[str] = set()
        self._readings: dict[str, list[_Reading]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._written or name in self._readings

    def note_write(self, name: str) -> None:
        self._written.add(name)

    def note_read(self, name: str, length: int, output: str) -> None:
        self._readings.setdefault(name, []).append(_Reading(length, output))

    def watch(self, name: str, length: int, render: Render) -> Render:
        """A result is rendered shorter and shorter until it fits, so the last rendering is what the model sees."""
        reading = _Reading(length)
        self._readings.setdefault(name, []).append(reading)

        def watched(limit: int) -> Output:
            output = render(limit)
            reading.output = str(output)
            return output

        return watched

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._written.discard(name)
            self._readings.pop(name, None)

    def forget_all(self) -> None:
        self._written.clear()
        self._readings.clear()

    def first_unseen(self, name: str, length: int) -> int | None:
        """In a file that has `length` lines now. None if the model once saw all of it, and may have edited it since."""
        if name in self._written:
            return None
        # Line numbers add up only between readings of a file of one length.
        seen: dict[int, set[int]] = {}
        for reading in self._readings.get(name, []):
            seen.setdefault(reading.length, set()).update(whole_lines(reading.output))
        if any(numbers and len(numbers) == then for then, numbers in seen.items()):
            return None
        numbers = seen.get(length, set())
        return next((number for number in range(1, length + 1) if number not in numbers), None)
