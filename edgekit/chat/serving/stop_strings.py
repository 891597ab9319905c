"""Cut streamed text at the first stop string."""

from collections.abc import Sequence


class StopStrings:
    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = [stop for stop in stops if stop]
        self._held = ""
        self.found: str | None = None

    def feed(self, text: str) -> str:
        """The text that no later text can make part of a stop string."""
        if self.found:
            return ""
        text = self._held + text
        # The one that ends first, so that the result is the same however the text is cut into fragments.
        if hits := [(text.index(stop) + len(stop), text.index(stop), stop) for stop in self._stops if stop in text]:
            _, start, self.found = min(hits)
            self._held = ""
            return text[:start]
        earliest = max(0, len(text) - max(map(len, self._stops), default=0))
        starts = (at for at in range(earliest, len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        start = next(starts, len(text))
        self._held = text[start:]
        return text[:start]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held
