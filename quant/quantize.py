"""Carry out a job: calibrate, measure, round, write, score. Each finished step is kept until the outputs exist."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from edgekit import storage
from edgekit.engine.engine import load_test
from edgekit.engine.fitting import study_request
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Fallback, Importance, Quantize
from edgekit.errors import EdgekitError, RefusedError
from edgekit.model.header import Header, Tensor, read_header
from edgekit.profiles.host import read_host
from edgekit.progress import OnProgress, Progress, unreported
from edgekit.quant import layout, passages, provenance, quality, sensitivity, texts, workfolder
from edgekit.quant.calibrate import Calibration
from edgekit.quant.forecast import forecast
from edgekit.quant.goals import Goal, Method
from edgekit.quant.imatrix import write_imatrix
from edgekit.quant.job import EMBEDDINGS, Job
from edgekit.quant.quality import Quality
from edgekit.quant.rounding.workers import Rounding, round_all
from edgekit.quant.tensors import write_copy


@dataclass(frozen=True)
class Quantized:
    header: Header
    fallbacks: tuple[Fallback, ...]
    quality: Quality | None


def quantize(
    job: Job, on_progress: OnProgress = unreported, *, score: bool = True, keep_work: bool = False
) -> list[Quantized]:
    """With `keep_work`, a later job for the same output reuses the calibration."""
    cores = read_host().cores
    storage.check_free_space(job.folder, forecast(job, cores).disk_bytes - workfolder.reusable_bytes(job.folder))
    with workfolder.claimed(job.folder, _fingerprint(job)):
        try:
            run = _Run(job, cores, on_progress)
            run.study()
            made = run.write()
        except RefusedError:  # the source is unusable, so there is nothing to resume
            workfolder.remove(job.folder)
            raise
        scores: Sequence[Quality | None] = [None] * len(made)
        if score:
            finished = [read_header(path) for path, _ in made.values()]
            scores = quality.measure(finished, run.base, texts.held_out(), on_progress)
        moves = {output: path for output, (path, _) in made.items()}
        for output in [*moves, *filter(None, [job.settings.save_imatrix])]:
            try:
                storage.check_output(output, overwrite=job.settings.overwrite)  # again, hours later
            except RefusedError as error:
                raise EdgekitError(str(error)) from None
        if job.settings.save_imatrix:
            storage.write_atomically(job.settings.save_imatrix, (job.folder / "imatrix.gguf").read_bytes())
        for output, path in moves.items():
            path.replace(output)
        if not keep_work:
            workfolder.remove(job.folder)
    return list(map(Quantized, map(read_header, made), (fallbacks for _, fallbacks in made.values()), scores))


def _fingerprint(job: Job) -> str:
    digest = hashlib.sha256(f"{version('edgekit')} {job.origin.fingerprint()} {job.rounds} {job.text}".encode())
    for name, squares in (job.given_importance or {}).items():
        digest.update(name.encode() + squares.tobytes())
    return digest.hexdigest()


class _Run:
    def __init__(self, job: Job, cores: int, on_progress: OnProgress) -> None:
        self._job = job
        self._cores = cores
        self._on_progress = on_progress
        self.base = job.origin.materialize(job.folder, on_progress)
        self._importance: Importance = job.given_importance or {}
        self._feedback: dict[str, Path] = {}

    def study(self) -> None:
        job = self._job
        if not (job.calibrates or job.rounds):
            return
        calibration = Calibration(job.folder)
        with EngineProcess() as engine:  # closed between its two uses, to free its memory
            loaded = engine.call(study_request(self.base, passages.LENGTH, passages.LENGTH))
            text = passages.cut(engine, loaded, self.base.chat_template, job.text)
            if job.calibrates:
                calibration.observe(engine, text.calibration, self._on_progress, keep_inputs=job.rounds)
                self._importance = calibration.importance()
        if job.settings.save_imatrix:
            saved = job.folder / "imatrix.gguf"
            write_imatrix(saved, self._importance, job.calibration_name, len(text.calibration))
        if job.rounds:
            self._feedback = calibration.factor(self._on_progress) if job.calibrates else {}
            self._measure_sensitivity(text.probe)

    def write(self) -> dict[Path, tuple[Path, tuple[Fallback, ...]]]:
        """For each output: the finished file, still in the work folder, and its tensors that fell back."""
        job, made = self._job, {}
        roundings = {output: self._roundings(goal) for output, goal in job.goals.items() if not goal.is_stock}
        round_all(
            self.base, [r for each in roundings.values() for r in each], self._cores, "Rounding", self._on_progress
        )
        for number, (output, goal) in enumerate(job.goals.items()):
            finished, metadata = job.folder / f"output-{number}.partial", provenance.record(job, goal)
            with storage.atomic_output(finished) as partial:
                if goal.is_stock:
                    with storage.scratch_beside(finished, "partial.partial") as stock:
                        fallbacks = self._write_stock(goal, stock)
                        write_copy(read_header(stock), partial, metadata, {})
                else:
                    write_copy(
                        self.base, partial, metadata, {r.tensor.name: (r.type, r.output) for r in roundings[output]}
                    )
                    fallbacks = self._fallbacks(goal, roundings[output])
            made[output] = finished, fallbacks
        for number, (finished, _) in enumerate(made.values()):
            self._on_progress(Progress("Load test", number, len(made)))
            load_test(finished)
        self._on_progress(Progress("Load test", len(made), len(made)))
        return made

    def _measure_sensitivity(self, probe: passages.Tokens) -> None:
        sizer = self._job.sizer
        trials = [
            self._rounding(tensor, sensitivity.probe_type(tensor), Method())
            for tensor in sizer.matrices
            if (tensor.name in self._importance or tensor.name in EMBEDDINGS) and len(layout.possible_types(tensor)) > 1
        ]
        round_all(self.base, trials, self._cores, "Trial rounding", self._on_progress)
        with EngineProcess() as engine:
            engine.call(study_request(self.base, passages.LENGTH, len(probe)))
            sizer.sensitivity = sensitivity.measure(engine, probe, trials, self._job.folder, self._on_progress)

    def _roundings(self, goal: Goal) -> list[Rounding]:
        types = self._job.sizer.layout_for(goal)
        return [self._rounding(tensor, types[tensor.name], goal.method) for tensor in self._job.sizer.matrices]

    def _rounding(self, tensor: Tensor, kind: str, method: Method) -> Rounding:
        name = tensor.name
        if name not in self._importance or (name in EMBEDDINGS and not method.head):
            return Rounding(
                tensor, kind, np.ones(tensor.shape[0], np.float32), self._job.folder / f"{name}.{kind}.plain"
            )
        if method.feedback and name in self._feedback:
            return Rounding(tensor, kind, self._feedback[name], self._job.folder / f"{name}.{kind}")
        return Rounding(tensor, kind, self._importance[name], self._job.folder / f"{name}.{kind}.weighted")

    def _write_stock(self, goal: Goal, path: Path) -> tuple[Fallback, ...]:
        importance = {name: squares for name, squares in self._importance.items() if name not in EMBEDDINGS}
        overrides = self._job.sizer.overrides(goal.file_type)
        used = {} if goal.file_type == "Q8_0" else importance
        with EngineProcess() as engine:
            request = Quantize(self.base.path, path, goal.file_type, used, overrides, self._cores)
            return engine.call(request, self._on_progress)

    def _fallbacks(self, goal: Goal, roundings: Sequence[Rounding]) -> tuple[Fallback, ...]:
        """Matrices whose width rules out the types with large blocks."""
        return tuple(
            Fallback(r.tensor.name, r.tensor.shape[0], layout.WIDE_BLOCK, goal.file_type, r.type)
            for r in roundings
            if r.tensor.shape[0] % layout.WIDE_BLOCK
        )
