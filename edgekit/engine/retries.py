"""Keep the cache of each prompt that a later try may send again, while other prompts take the engine."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Event

from edgekit.engine.engine import Engine
from edgekit.engine.protocol import Generate, Generation, StateFile, Update
from edgekit.engine.state_pool import reserve_paths

_MOST_STATES = 6
_MIN_PREFILL_SECONDS = 0.5  # a quicker one is not worth the disk's wear


class RetryStates:
    """A prompt is saved only when another is about to replace it, so a first try does not wait for the disk."""

    def __init__(self, engine: Engine, folder: Path, max_bytes: int) -> None:
        self._engine, self._max_bytes = engine, max_bytes // _MOST_STATES
        self._files = ExitStack()
        self._free = reserve_paths(self._files, folder, "retry", _MOST_STATES)
        self._saved: dict[tuple[int, ...], Path] = {}  # least recently used first
        self._unsaved: tuple[int, ...] = ()  # the prompt in the engine, if it is worth saving

    def close(self) -> None:
        self._files.close()

    def generate(self, request: Generate, stop: Event) -> Iterator[Update | Generation]:
        prompt = tuple(request.prompt)
        if path := self._saved.pop(prompt, None):
            self._saved[prompt] = path
            request = replace(request, saved_states=(path, *request.saved_states))
        if self._unsaved and self._unsaved != prompt:
            self._save(self._unsaved)
        if not (request.later_seeds and self._unsaved == prompt):
            self._unsaved = ()
        for update in self._engine.generate(request, stop):
            if isinstance(update, Generation) and request.later_seeds and update.prefill_seconds > _MIN_PREFILL_SECONDS:
                self._unsaved = () if path else prompt
            yield update

    def _save(self, prompt: tuple[int, ...]) -> None:
        path = self._free.pop() if self._free else self._saved.pop(next(iter(self._saved)))
        if self._engine.save_state(StateFile(path, self._max_bytes), for_prompt=prompt):
            self._saved[prompt] = path
        else:
            self._free.append(path)
