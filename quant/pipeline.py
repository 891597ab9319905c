"""The slow steps of a job: calibrate, choose the layouts, round, write."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from edgekit.engine.engine import smoke_test
from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.machine import this_machine
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Fallback, Importance, ListSublayers, Quantize, Sublayer
from edgekit.model.header import Header, read_header
from edgekit.model.shape import read_shape
from edgekit.profiles.profile import Profile
from edgekit.quant import allocation, chunks, provenance
from edgekit.quant.budget import Recipe
from edgekit.quant.calibrate import Calibration, stream_nodes
from edgekit.quant.generated_text import generate
from edgekit.quant.imatrix import write_imatrix
from edgekit.quant.job import EMBEDDINGS, QuantizeJob
from edgekit.quant.quality import QualityReport
from edgekit.quant.rounding.workers import RoundingPool, RoundingTask
from edgekit.quant.sensitivity import SensitivityMeter
from edgekit.quant.sequential import SequentialRounding
from edgekit.quant.tensors import Replacement, TensorTypes, layout_digest, read_bytes, write_copy
from edgekit.system import storage
from edgekit.system.progress import OnProgress, Progress

IMATRIX_FILE = "imatrix.gguf"
_MOST_GROUPS = 8  # in a sublayer, which runs once for each of them


@dataclass(frozen=True)
class QuantizeResult:
    header: Header
    fallbacks: tuple[Fallback, ...]  # tensors whose width ruled out the wanted type
    quality: QualityReport | None = None


class Pipeline:
    """Holds the calibration results that the steps share."""

    def __init__(self, job: QuantizeJob, cores: int, on_progress: OnProgress) -> None:
        self._job = job
        self._cores = cores
        self._on_progress = on_progress
        self.original = job.source.materialize(job.folder, on_progress)
        self.base = job.edited.materialize(self.original, job.folder, on_progress)
        self._importance: Importance = job.given_importance or {}
        self._calibration: Calibration | None = None
        self._sublayers: list[Sublayer] = []
        self._layouts: dict[Path, TensorTypes] = {}  # by output

    def calibrate(self) -> None:
        """Run the original model, and choose the layouts, as far as the outputs need that."""
        job = self._job
        if not (job.calibrates or job.rounds):
            return
        with ExitStack() as running:
            engine = running.enter_context(self._engine(on_cpu=True))
            text = chunks.cut(
                engine, self.base.chat_template, job.text, job.options.effort, read_shape(self.base).trained_context
            )
            self._sublayers = engine.call(ListSublayers()) if job.rounds else []
            if self._machine.gpu:
                running.close()
                engine = running.enter_context(self._engine(on_cpu=False))
            if job.calibrates:
                self._collect(engine, text)
            if job.rounds:
                self._choose_layouts(SensitivityMeter(engine, self.base, self._sublayers, job.folder), text)

    def _collect(self, engine: InstrumentedEngine, text: chunks.Chunks) -> None:
        job, calibration = self._job, text.calibration
        if job.options.effort == "high":
            wanted = chunks.TOKENS["high"] - sum(map(len, calibration))
            calibration = calibration + generate(engine, text.prompts, wanted, job.folder, self._on_progress)
        self._calibration = Calibration(job.folder, calibration, stream_nodes(self._sublayers))
        self._calibration.collect(engine, self._on_progress)
        self._importance = self._calibration.importance()
        if job.options.save_imatrix:
            batches = -(-sum(map(len, calibration)) // chunks.BATCH)
            write_imatrix(job.folder / IMATRIX_FILE, self._importance, job.calibration_name, batches)

    def write(self) -> list[QuantizeResult]:
        """Write each output in the work folder, and check that it loads."""
        job = self._job
        tasks = {output: self._rounding_tasks(output) for output in self._layouts}
        if tasks:
            self._round(tasks)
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

    def remove_rounded(self) -> None:
        """Leave the calibration, and what other jobs have rounded."""
        for output in self._layouts:
            for path in self._job.folder.glob(f"{self._prefix(output).name}.*"):
                path.unlink()

    @property
    def _is_sequential(self) -> bool:
        """An importance matrix holds too little for it. In a few models, such as Gemma 3n, no layer can run alone."""
        return self._calibration is not None and all(len(each.groups) <= _MOST_GROUPS for each in self._sublayers)

    @cached_property
    def _machine(self) -> Profile:
        return this_machine(self._job.options.threads)

    def _engine(self, *, on_cpu: bool) -> InstrumentedEngine:
        machine = replace(self._machine, gpu=None) if on_cpu else self._machine
        return InstrumentedEngine(self.base, machine, max(chunks.LENGTHS), chunks.BATCH, self._on_progress)

    def _choose_layouts(self, meter: SensitivityMeter, text: chunks.Chunks) -> None:
        """Search with measured sensitivities. Keep the result only if it beats llama.cpp's pattern on other text."""
        allocator = self._job.allocator
        matrices = [
            tensor
            for tensor in allocator.matrices
            if (tensor.name in self._importance or tensor.name in EMBEDDINGS)
            and len(allocation.possible_types(tensor)) > 1
        ]
        measured = allocator.with_sensitivity(meter.measure(matrices, text.probe, self._on_progress))
        recipes = {output: recipe for output, recipe in self._job.recipes.items() if not recipe.is_stock}
        for number, (output, recipe) in enumerate(recipes.items()):
            self._on_progress(Progress("Comparing layouts", number, len(recipes)))
            layouts = [each.layout_for(recipe) for each in (measured, allocator.following_stock(recipe.file_type))]
            best = meter.best([{t.name: types[t.name] for t in matrices} for types in layouts], text.check)
            self._layouts[output] = layouts[best]
        self._on_progress(Progress("Comparing layouts", len(recipes), len(recipes)))

    def _round(self, tasks: Mapping[Path, Sequence[RoundingTask]]) -> None:
        expected = list(chain(*tasks.values()))
        with RoundingPool(self.base, expected, self._cores, self._on_progress) as pool:
            if not (self._calibration and self._is_sequential):
                if self._calibration:
                    self._on_progress(Progress("This model's layers cannot run alone; going on without GPTQ", 1, 1))
                pool.round(list({task.output: task for task in expected}.values()))
                return
            with self._engine(on_cpu=True) as engine:
                for output, own in tasks.items():
                    by_name, prefix = {task.tensor.name: task for task in own}, self._prefix(output)
                    SequentialRounding(
                        engine, self.base, self._sublayers, self._calibration, pool, by_name, prefix
                    ).run()

    def _prefix(self, output: Path) -> Path:
        """How the names of an output's rounded matrices begin. Each depends on the types of those before it."""
        return self._job.folder / f"rounded-{layout_digest(self._layouts[output])}"

    def _rounding_tasks(self, output: Path) -> list[RoundingTask]:
        """With each column's importance, where it is known. The sequential pass puts a Hessian in its place."""
        types, prefix = self._layouts[output], self._prefix(output)
        return [
            RoundingTask(
                tensor,
                types[tensor.name],
                self._importance.get(tensor.name, np.ones(tensor.shape[0], np.float32)),
                prefix.with_name(f"{prefix.name}.{tensor.name}"),
            )
            for tensor in self._job.allocator.matrices
        ]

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
        write_copy(self.base, path, provenance.record(self._job, recipe, is_sequential=self._is_sequential), rounded)
        return tuple(
            Fallback(task.tensor.name, task.tensor.shape[0], allocation.WIDE_BLOCK, recipe.file_type, task.type)
            for task in tasks
            if task.tensor.shape[0] % allocation.WIDE_BLOCK
        )
