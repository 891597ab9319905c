"""Let several conversations take turns in an engine that holds one, by saving its state before it would be lost."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Event

from edgekit.engine.engine import Engine
from edgekit.engine.protocol import Generate, Generation, SharedPrefix, StateFile, Update
from edgekit.engine.tokens import common_prefix_length
from edgekit.system import storage

MOST_STATES = 8
_FEWEST_TOKENS = 64  # fewer are quicker to read again
_SHORTEST_PREFIX = 256
# To limit disk wear, a conversation that goes on is saved only once that would spare this much prefill.
_MIN_UNSAVED_SHARE = 1 / 12
_MIN_UNSAVED_SECONDS = 20


def reserve_paths(files: ExitStack, folder: Path, stem: str, count: int) -> list[Path]:
    """Named as partial files, so that a later run removes what a killed one leaves."""
    names = (storage.scratch_beside(folder / f"{stem}-{number}", "partial") for number in range(count))
    return list(map(files.enter_context, names))


class UnsavedTokens:
    """Counts what the engine holds and the disk does not."""

    def __init__(self) -> None:
        self.count = 0
        self._seconds_per_token = 0.0

    def add(self, generation: Generation) -> None:
        self.count += generation.prompt_tokens_evaluated + len(generation.tokens)
        if generation.prompt_tokens_evaluated:
            self._seconds_per_token = generation.prefill_seconds / generation.prompt_tokens_evaluated

    def are_worth_saving(self, length: int) -> bool:
        """`length` is that of the whole conversation, all of which is written each time."""
        is_slow_to_prefill = self.count * self._seconds_per_token > _MIN_UNSAVED_SECONDS
        return is_slow_to_prefill and self.count > _MIN_UNSAVED_SHARE * length


class StatePool:
    def __init__(self, engine: Engine, folder: Path, max_bytes: int, on_new_prefix: Callable[[], None]) -> None:
        """`on_new_prefix` is called when a shared prefix has been saved, which outlives the pool."""
        self._engine, self._max_bytes, self._on_new_prefix = engine, max_bytes, on_new_prefix
        self._files = ExitStack()
        self._paths = reserve_paths(self._files, folder, "state", MOST_STATES)
        self._saved: dict[Path, Sequence[int]] = {}
        self._last_used: dict[Path, int] = {}  # the number of the request
        self._requests = 0
        self._held: Sequence[int] = ()  # the engine's cache is these, or the start of them
        self._unsaved = UnsavedTokens()

    def close(self) -> None:
        self._files.close()

    def generate(self, request: Generate, stop: Event) -> Iterator[Update | Generation]:
        self._requests += 1
        prompt, kept = request.prompt, common_prefix_length(self._held, request.prompt)
        would_be_lost = min(len(self._held) - kept, self._unsaved.count) >= _FEWEST_TOKENS
        # A recurrent model cannot go back, so a conversation that goes on also needs places to branch from.
        if would_be_lost or (kept == len(self._held) and self._unsaved.are_worth_saving(kept)):
            path = self._free_path(self._held, needed=self._starts_for(prompt)[:1])
            if self._engine.save_state(StateFile(path, self._max_bytes)):
                self._add(path, self._held, needed=self._starts_for(prompt)[:1])
                self._unsaved.count = 0
        prefix = self._prefix_to_save(request, kept)
        self._held, self._unsaved.count = (), min(self._unsaved.count, kept)
        is_new = prefix and not prefix.file.path.exists()
        request = replace(
            request, saved_states=(*self._starts_for(prompt), *request.saved_states), shared_prefix=prefix
        )
        for update in self._engine.generate(request, stop):
            if isinstance(update, Generation):
                self._held = array("i", [*prompt, *update.tokens])
                self._unsaved.add(update)
            yield update
        if prefix and is_new and prefix.file.path.exists():
            if prefix.file.path in self._paths:
                self._add(prefix.file.path, prompt[: prefix.length], needed=[])
            else:
                self._on_new_prefix()

    def _prefix_to_save(self, request: Generate, kept: int) -> SharedPrefix | None:
        """The system prompt, or where the prompt leaves an earlier one. A client that edits there will do so again."""
        prompt, system = request.prompt, request.shared_prefix
        shared = [(common_prefix_length(tokens, prompt), len(tokens)) for tokens in self._saved.values()]
        shared.append((kept, len(self._held)))
        usable = max([system.length if system else 0, *(count for count, length in shared if count == length)])
        if (branch := max(shared)[0]) >= usable + _SHORTEST_PREFIX:
            path = self._free_path(prompt[:branch], needed=self._starts_for(prompt)[:1])
            return SharedPrefix(branch, StateFile(path, self._max_bytes))
        return system if system and system.length >= _SHORTEST_PREFIX else None

    def _starts_for(self, prompt: Sequence[int]) -> list[Path]:
        """The files that may shorten the prefill, best first. The engine checks each one's own tokens."""
        shared = {path: common_prefix_length(tokens, prompt) for path, tokens in self._saved.items()}
        useful = [path for path in shared if 2 * shared[path] > len(self._saved[path])]
        useful.sort(key=shared.__getitem__, reverse=True)
        self._last_used |= dict.fromkeys(useful, self._requests)
        return useful

    def _free_path(self, tokens: Sequence[int], needed: Sequence[Path]) -> Path:
        """Of the states that these tokens go on from, only the last two are worth their room."""
        earlier = [path for path, own in self._saved.items() if common_prefix_length(own, tokens) == len(own)]
        for path in sorted(earlier, key=lambda path: len(self._saved[path]))[:-2]:
            self._remove(path)
        if len(self._saved) == MOST_STATES:
            self._remove(self._least_valuable(needed))
        path = next(path for path in self._paths if path not in self._saved)
        path.unlink(missing_ok=True)  # a request that failed may have left it
        return path

    def _add(self, path: Path, tokens: Sequence[int], needed: Sequence[Path]) -> None:
        self._saved[path], self._last_used[path] = tokens, self._requests
        while sum(path.stat().st_size for path in self._saved if path.exists()) > self._max_bytes:
            self._remove(self._least_valuable(needed))

    def _least_valuable(self, needed: Sequence[Path]) -> Path:
        """A long conversation outlasts many short ones, though they are more recent."""
        ages = {path: 1 + self._requests - self._last_used[path] for path in self._saved}
        return min(ages, key=lambda path: (path in needed, len(self._saved[path]) / ages[path]))

    def _remove(self, path: Path) -> None:
        del self._saved[path]
        path.unlink(missing_ok=True)
