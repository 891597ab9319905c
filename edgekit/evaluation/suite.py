"""Run every model on every task, one task at a time, so that a partial evaluation still compares fairly."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from edgekit.evaluation.attempt import CannotStartError, OnStep, make_attempt
from edgekit.evaluation.environment import TaskEnv
from edgekit.evaluation.method import EvalMethod
from edgekit.evaluation.results import Attempt, ResultStore
from edgekit.evaluation.task import CannotRunError, EvalTask
from edgekit.evaluation.validation import Validation, validate_task
from edgekit.model.header import Header
from edgekit.model.remote import RemoteModel
from edgekit.session.models import ModelSource, read_chat_model
from edgekit.system.errors import EdgekitError


@dataclass
class EvalModel:
    """A model under evaluation, and its results."""

    label: str
    header: Header | RemoteModel
    digest: str
    results: ResultStore
    errors: dict[tuple[str, int], str] = field(default_factory=dict)  # by task and seed; the next run retries these
    cannot_start: str | None = None

    @property
    def source(self) -> ModelSource:
        return self.header.path if isinstance(self.header, Header) else self.header


@dataclass(frozen=True)
class Outcome:
    """A progress event: a finished attempt, or the reason why there is none."""

    task: EvalTask
    model: EvalModel | None  # None: about the task itself
    result: Attempt | str | None  # None: the task is valid


def _digest(files: Sequence[Path]) -> str:
    """Hash a model's content, since a file rebuilt under the same name is another model."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


class EvalSuite:
    def __init__(self, models: Sequence[ModelSource], tasks: Sequence[EvalTask], method: EvalMethod) -> None:
        self.tasks, self.method = tasks, method
        self.skipped: dict[str, str] = {}  # the reason, by task name
        paths = {path.resolve(): path for path in models if isinstance(path, Path)}.values()
        headers = [read_chat_model(path) for path in paths]
        names = Counter(path.name for path in paths)
        self.models = []
        for path, header in zip(paths, headers, strict=True):
            digest = _digest(header.paths)
            label = path.name if names[path.name] == 1 else str(path)
            self.models.append(EvalModel(label, header, digest, ResultStore(digest, method)))
        for remote in dict.fromkeys(model for model in models if isinstance(model, RemoteModel)):
            digest = hashlib.sha256(f"{remote.url} {remote.name}".encode()).hexdigest()  # its weights are out of reach
            self.models.append(EvalModel(remote.name, remote, digest, ResultStore(digest, method)))

    def attempts(self, model: EvalModel, task: EvalTask) -> list[Attempt]:
        found = (model.results.find(task.digest, seed) for seed in self.method.seeds)
        return [replace(attempt, task=task.name) for attempt in found if attempt]  # its folder may have been renamed

    def waiting(self, task: EvalTask) -> list[tuple[EvalModel, int]]:
        pairs = ((model, seed) for seed in self.method.seeds for model in self.models)
        return [(one, seed) for one, seed in pairs if not (one.cannot_start or one.results.find(task.digest, seed))]

    def forget(self) -> None:
        for model in self.models:
            for task in self.tasks:
                for seed in self.method.seeds:
                    model.results.forget(task.digest, seed)

    def check(self, scratch: Path) -> Iterator[Outcome]:
        for task in self.tasks:
            try:
                with TaskEnv.set_up(task, scratch, self.method.sandbox) as env:
                    validate_task(env, self.method.time_factor)
            except CannotRunError as error:
                self.skipped[task.name] = str(error)
            yield Outcome(task, None, self.skipped.get(task.name))

    def run(
        self, scratch: Path, keep: Path | None, on_step: Callable[[EvalTask, EvalModel, int], None]
    ) -> Iterator[Outcome]:
        """Make the attempts that are not stored yet. `keep` is a folder for their events, patches and test output."""
        for task in filter(self.waiting, self.tasks):
            try:
                with TaskEnv.set_up(task, scratch, self.method.sandbox) as env:
                    validation = validate_task(env, self.method.time_factor)
                    for model, seed in self.waiting(task):
                        if not model.cannot_start:
                            result = self._attempt(env, validation, model, seed, keep, partial(on_step, task, model))
                            yield Outcome(task, model, result)
            except CannotRunError as error:
                self.skipped[task.name] = str(error)
                yield Outcome(task, None, str(error))

    def _attempt(
        self, env: TaskEnv, validation: Validation, model: EvalModel, seed: int, keep: Path | None, on_step: OnStep
    ) -> Attempt | str:
        task = env.task
        on_step(0)
        try:
            attempt, artifacts = make_attempt(model.source, env, validation, self.method, seed, on_step)
        except CannotRunError:
            raise
        except EdgekitError as error:
            model.errors[task.name, seed] = str(error)
            model.cannot_start = str(error) if isinstance(error, CannotStartError) else None
            return str(error)
        model.results.add(task.digest, attempt)
        if keep:
            stem = model.source.stem if isinstance(model.source, Path) else "remote"
            artifacts.save(keep / f"{stem}-{model.digest[:8]}" / task.name / f"seed-{seed}")
        return attempt
