"""The Python API: what docs/python.md describes, and the only names that are kept stable."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, get_args

from edgekit.agent import events
from edgekit.ops import agent, changes, models, profiles
from edgekit.ops import plan as planning
from edgekit.ops import quantize as quantizing
from edgekit.profiles.layout import MIN_CONTEXT, Overrides
from edgekit.session.options import SessionOptions, StrategyChoice
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnProgress, Progress, unreported
from edgekit.system.storage import user_path

__all__ = ["Agent", "EdgekitError", "Progress", "Quantized", "RefusedError", "convert", "plan", "quantize"]


@dataclass(frozen=True)
class Quantized:
    path: Path
    quality: dict[str, Any] | None


def convert(
    source: str | Path, output: str | Path, *, overwrite: bool = False, on_progress: OnProgress = unreported
) -> Path:
    """Write a checkpoint as an F16 GGUF."""
    return quantizing.convert(str(source), user_path(output), overwrite=overwrite, on_progress=on_progress).header.path


def quantize(
    source: str | Path,
    output: str | Path,
    *,
    file_type: str | None = None,
    size: str | None = None,
    profile: str | None = None,
    fast: bool = False,
    overwrite: bool = False,
    on_progress: OnProgress = unreported,
) -> Quantized:
    """Make the best file of a stock type's size, of at most a size, or for a device."""
    types, sizes, devices = ([value] if value else [] for value in (file_type, size, profile))
    targets = quantizing.parse_targets(types, sizes, devices)
    if len(targets) != 1:
        raise RefusedError("Give exactly one of file_type, size and profile.")
    options = quantizing.QuantizeOptions(fast=fast, overwrite=overwrite)
    _, (result,) = quantizing.quantize(str(source), user_path(output), targets, options, _only_progress(on_progress))
    return Quantized(result.header.path, asdict(result.quality) if result.quality else None)


def plan(model: str | Path, *, profile: str | None = None, context: int | None = None) -> dict[str, Any]:
    """Fit a model to a device, or else to this machine."""
    device = profiles.find(profile)
    return planning.plan(models.find_or_published(str(model)), device, _overrides(context)).plan.as_json()


class Agent:
    """A loaded model, at work in a sandbox on a copy of a project."""

    def __init__(
        self,
        model: str | Path | None = None,
        repository: str | Path = ".",
        *,
        test: str | None = None,
        context: int | None = None,
        max_steps: int | None = None,
        seed: int | None = None,
        strategy: StrategyChoice = "auto",
        tries: int | None = None,
    ) -> None:
        if strategy not in get_args(StrategyChoice) or (tries is not None and tries < 1):
            raise RefusedError("strategy is auto, tools or guided, and tries is 1 or more.")
        options = SessionOptions(
            user_path(repository),
            overrides=_overrides(context),
            max_steps=max_steps,
            seed=seed,
            test=test,
            strategy=strategy,
            tries=tries,
        )
        self._warnings: deque[events.Warning] = deque()
        self._session = agent.open_session(models.find(None if model is None else str(model)), options, self._note)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def patch(self) -> bytes:
        return self._session.copy.patch.content

    def ask(self, task: str, stop: threading.Event | None = None) -> Iterator[dict[str, Any]]:
        """The work is done as the events are read. Warnings from loading follow the first `start`."""
        for event in agent.run_task(self._session, task, stop or threading.Event()):
            yield events.as_json(event)
            while self._warnings:
                yield events.as_json(self._warnings.popleft())

    def apply(self) -> None:
        changes.apply(self._session)

    def close(self) -> None:
        self._session.close()

    def _note(self, event: events.Event) -> None:
        if isinstance(event, events.Warning):
            self._warnings.append(event)


def _only_progress(on_progress: OnProgress) -> Callable[[object], None]:
    return lambda event: on_progress(event) if isinstance(event, Progress) else None


def _overrides(context: int | None) -> Overrides:
    if context is not None and context < MIN_CONTEXT:
        raise RefusedError(f"A context holds at least {MIN_CONTEXT} tokens. Give more, or leave it to the planner.")
    return Overrides(context)
