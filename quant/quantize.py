"""Run a job: calibrate, measure sensitivity, round, write, score. Finished steps are kept, so a rerun resumes."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edgekit.engine.engine import smoke_test
from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.machine import this_machine
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Fallback, Importance, Quantize
from edgekit.model import reports
from edgekit.model.header import Header, Tensor, read_header
from edgekit.quant import allocation, chunks, provenance, quality, sensitivity, workfolder
from edgekit.quant.budget import QuantizeMethod, Recipe
from edgekit.quant.calibrate import Calibration
from edgekit.quant.forecast import forecast
from edgekit.quant.imatrix import write_imatrix
from edgekit.quant.job import EMBEDDINGS, QuantizeJob
from edgekit.quant.quality import QualityReport
from edgekit.quant.rounding.workers import RoundingTask, round_all
from edgekit.quant.tensors import Replacement, read_bytes, write_copy
from edgekit.system import storage
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnProgress, Progress, unreported

_IMATRIX_FILE = "imatrix.gguf"


@dataclass(frozen=True)
class QuantizeResult:
    header: Header
    fallbacks: tuple[Fallback, ...]  # tensors whose width ruled out the wanted type
    quality: QualityReport | None = None


def quantize(
    job: QuantizeJob, on_progress: OnProgress = unreported, *, score: bool = True, keep_work: bool = False
) -> list[QuantizeResult]:
    """Make the job's files. With `score`, also measure each one's quality and save its report.

    With `keep_work`, a later job for the same output reuses the calibration.
    """
    cores = job.options.cores
    storage.check_free_space(job.folder, forecast(job, cores).disk_bytes - workfolder.reusable_bytes(job.folder))
    with workfolder.locked(job.folder, _fingerprint(job)), threadpool_limits(job.options.threads):
        try:
            pipeline = _Pipeline(job, cores, on_progress)
            pipeline.calibrate()
            results = pipeline.write()
        except RefusedError:  # the source is unusable, so there is nothing to resume
            workfolder.remove(job.folder)
            raise
        if score:
            headers = [result.header for result in results]
            scores = quality.report(headers, pipeline.original, None, on_progress, job.options.threads)
            results = [replace(result, quality=found) for result, found in zip(results, scores, strict=True)]
        results = _move_into_place(job, results)
        if not keep_work:
            workfolder.remove(job.folder)
    for result in results:
        if result.quality:
            reports.save(result.header, asdict(result.quality), job.source.label, None)
    return results


def _move_into_place(job: QuantizeJob, results: Sequence[QuantizeResult]) -> list[QuantizeResult]:
    """Move the finished files out of the work folder."""
    save_imatrix = job.options.save_imatrix
    for output in [*job.recipes, save_imatrix] if save_imatrix else job.recipes:
        try:
            storage.check_output(output, overwrite=job.options.overwrite)  # hours may have passed since `prepare`
        except RefusedError as error:
            raise EdgekitError(str(error)) from None
    if save_imatrix:
        storage.write_atomically(save_imatrix, (job.folder / _IMATRIX_FILE).read_bytes())
    return [
        replace(result, header=read_header(result.header.path.replace(output)))
        for output, result in zip(job.recipes, results, strict=True)
    ]


def _fingerprint(job: QuantizeJob) -> str:
    """A hash of all that the work folder's contents depend on."""
    digest = hashlib.sha256(f"{version('edgekit')} {job.source.fingerprint()} {job.rounds} {job.text}".encode())
    digest.update(f"{job.options.rotate} {job.options.pruning}".encode())
    for name, squares in (job.given_importance or {}).items():
        digest.update(name.encode() + squares.tobytes())
    return digest.hexdigest()


class _Pipeline:
    """The slow steps of a job, with the calibration results that they share."""

    def __init__(self, job: QuantizeJob, cores: int, on_progress: OnProgress) -> None:
        self._job = job
        self._cores = cores
        self._on_progress = on_progress
        self.original = job.source.materialize(job.folder, on_progress)
        self.base = job.edited.materialize(self.original, job.folder, on_progress)
        self._importance: Importance = job.given_importance or {}
        self._hessians: dict[str, Path] = {}

    def calibrate(self) -> None:
        """Collect each matrix's importance, Hessian and sensitivity, as far as the outputs need them."""
        job = self._job
        if not (job.calibrates or job.rounds):
            return
        calibration = Calibration(job.folder)
        with self._engine(chunks.LENGTH) as engine:  # closed before the Hessians are factored, to free its memory
            text = chunks.cut(engine, engine.loaded, self.base.chat_template, job.text)
            if job.calibrates:
                calibration.collect(engine, text.calibration, self._on_progress, keep_inputs=job.rounds)
                self._importance = calibration.importance()
        if job.options.save_imatrix:
            write_imatrix(job.folder / _IMATRIX_FILE, self._importance, job.calibration_name, len(text.calibration))
        if job.rounds:
            if job.calibrates:
                self._hessians = calibration.factor_hessians(self._on_progress)
            self._measure_sensitivity(text.probe)

    def write(self) -> list[QuantizeResult]:
        """Write each output in the work folder, and check that it loads."""
        job = self._job
        tasks = {output: self._rounding_tasks(recipe) for output, recipe in job.recipes.items() if not recipe.is_stock}
        round_all(self.base, list(chain(*tasks.values())), self._cores, "Rounding", self._on_progress)
        results = []
        for number, (output, recipe) in enumerate(job.recipes.items()):
            path = job.folder / f"output-{number}.partial"  # a rerun deletes such files
            with storage.atomic_output(path) as partial:
                if recipe.is_stock:
                    fallbacks = self._write_stock(recipe, partial)
                else:
                    fallbacks = self._write_rounded(recipe, tasks[output], partial)
            results.append(QuantizeResult(read_header(path), fallbacks))
        for number, result in enumerate(results):
            self._on_progress(Progress("Load test", number, len(results)))
            smoke_test(result.header.path, self._cores)
        self._on_progress(Progress("Load test", len(results), len(results)))
        return results

    def _engine(self, ubatch: int) -> InstrumentedEngine:
        machine = this_machine(self._job.options.threads)
        return InstrumentedEngine(self.base, machine, chunks.LENGTH, ubatch, self._on_progress)

    def _measure_sensitivity(self, probe: chunks.Tokens) -> None:
        allocator = self._job.allocator
        trials = [
            self._rounding_task(tensor, sensitivity.probe_type(tensor), QuantizeMethod())
            for tensor in allocator.matrices
            if (tensor.name in self._importance or tensor.name in EMBEDDINGS)
            and len(allocation.possible_types(tensor)) > 1
        ]
        round_all(self.base, trials, self._cores, "Trial rounding", self._on_progress)
        with self._engine(len(probe)) as engine:
            allocator.sensitivity = sensitivity.measure(engine, probe, trials, self._job.folder, self._on_progress)

    def _rounding_tasks(self, recipe: Recipe) -> list[RoundingTask]:
        types = self._job.allocator.layout_for(recipe)
        return [
            self._rounding_task(tensor, types[tensor.name], recipe.method) for tensor in self._job.allocator.matrices
        ]

    def _rounding_task(self, tensor: Tensor, kind: str, method: QuantizeMethod) -> RoundingTask:
        """Round with the most that is known of the tensor's inputs: their Hessian, their importance, or nothing."""
        name, folder = tensor.name, self._job.folder
        if name not in self._importance or (name in EMBEDDINGS and not method.head):
            return RoundingTask(tensor, kind, np.ones(tensor.shape[0], np.float32), folder / f"{name}.{kind}.plain")
        if method.feedback and name in self._hessians:
            return RoundingTask(tensor, kind, self._hessians[name], folder / f"{name}.{kind}")
        return RoundingTask(tensor, kind, self._importance[name], folder / f"{name}.{kind}.weighted")

    def _write_stock(self, recipe: Recipe, path: Path) -> tuple[Fallback, ...]:
        """Let llama.cpp quantize the model, then add edgekit's metadata."""
        importance = {}
        if recipe.file_type != "Q8_0":
            importance = {name: squares for name, squares in self._importance.items() if name not in EMBEDDINGS}
        overrides = self._job.allocator.overrides(recipe.file_type)
        with storage.scratch_beside(path, "partial") as stock:
            with EngineProcess() as engine:
                request = Quantize(self.base.path, stock, recipe.file_type, importance, overrides, self._cores)
                fallbacks = engine.call(request, self._on_progress)
            write_copy(read_header(stock), path, provenance.record(self._job, recipe), {})
        return fallbacks

    def _write_rounded(self, recipe: Recipe, tasks: Sequence[RoundingTask], path: Path) -> tuple[Fallback, ...]:
        """Assemble the file from tensors that are already rounded."""
        rounded = {task.tensor.name: Replacement(task.type, read_bytes(task.output)) for task in tasks}
        write_copy(self.base, path, provenance.record(self._job, recipe), rounded)
        return tuple(
            Fallback(task.tensor.name, task.tensor.shape[0], allocation.WIDE_BLOCK, recipe.file_type, task.type)
            for task in tasks
            if task.tensor.shape[0] % allocation.WIDE_BLOCK
        )
