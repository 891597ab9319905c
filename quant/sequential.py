"""Round the matrices in the model's order, so that each sublayer makes up for the errors of those before it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import RoundedMatrix, RunSublayer, Sublayer
from edgekit.model.header import Header
from edgekit.quant.calibrate import Calibration
from edgekit.quant.rounding.codebooks import Floats
from edgekit.quant.rounding.statistics import REORDER_GROUP, Statistics
from edgekit.quant.rounding.workers import RoundingPool, RoundingTask
from edgekit.quant.sinks import AttentionSinks
from edgekit.quant.tensors import EMBEDDING, read_matrix
from edgekit.quant.workfolder import save_array


class SequentialRounding:
    """Runs the rounded model beside the original's recorded stream, one sublayer at a time.

    The stream after each sublayer is saved, so a rerun goes on from there.
    """

    def __init__(
        self,
        engine: InstrumentedEngine,
        base: Header,
        sublayers: Sequence[Sublayer],
        calibration: Calibration,
        pool: RoundingPool,
        tasks: Mapping[str, RoundingTask],
        prefix: Path,
    ) -> None:
        self._engine, self._base, self._calibration, self._pool = engine, base, calibration, pool
        self._sublayers, self._tasks, self._prefix = sublayers, tasks, prefix
        self._sinks = AttentionSinks(calibration)
        self._streams: list[Floats | None] = [None] * len(calibration.chunks)

    def run(self) -> None:
        *layers, head = self._sublayers
        # First, because the head is often also the embedding, whose errors the layers can then make up for.
        for group in head.groups:
            self._round(group, len(layers), None)
        self._pool.round([task for name, task in self._tasks.items() if name == EMBEDDING])
        # A looped model is done after its first pass.
        needed = 1 + max((index for index, each in enumerate(layers) if self._pending(*each.groups)), default=-1)
        for index in range(self._resume(), needed):
            self._advance(index)
            save_array(self._file(f"stream.{index + 1}"), np.concatenate([s for s in self._streams if s is not None]))
            self._file(f"stream.{index}").unlink(missing_ok=True)
        self._pool.round(list(self._tasks.values()))  # those that never run, such as an MTP block's
        for path in self._prefix.parent.glob(f"{self._prefix.name}.scratch.*"):
            path.unlink()

    def _resume(self) -> int:
        for index in reversed(range(len(self._sublayers))):
            if (path := self._file(f"stream.{index}")).exists():
                self._streams = list(
                    np.split(np.load(path), np.cumsum([len(c) for c in self._calibration.chunks[:-1]]))
                )
                return index
        return 0

    def _advance(self, index: int) -> None:
        """Round a sublayer's matrices, and move the streams to its end."""
        sublayer = self._sublayers[index]
        last = sublayer.groups[-1][0]
        corrects = sublayer.adds_last and last in self._tasks
        for group in sublayer.groups[:-1] if corrects else sublayer.groups:
            self._round(group, index, self._streams)
        if corrects:
            self._correct(last, index)
        else:
            self._streams = [self._engine.call(request).stream for request in self._requests(index, self._streams)]

    def _round(self, group: Sequence[str], index: int, streams: Sequence[Floats | None] | None) -> None:
        """Round matrices for the inputs that they will really get."""
        if not (tasks := self._pending(group)):
            return
        statistics = Statistics(tasks[0].tensor.shape[0], is_embedding=EMBEDDING in group)
        # What a looped model's later passes will get cannot be known yet, so there the original's inputs stand in.
        for use in self._uses(group[0], index):
            for number, inputs in enumerate(self._inputs(group[0], use, streams if use == index else None)):
                statistics.add(inputs, sinks=self._sinks.kinds(number, self._sublayers[use]))
        self._round_with(statistics, tasks, None)

    def _correct(self, name: str, index: int) -> None:
        """Round the matrix that writes to the stream, so as to bring the stream back to the original's."""
        task, sublayer = self._tasks[name], self._sublayers[index]
        is_pending = not task.output.exists()
        statistics, kept = Statistics(task.tensor.shape[0]), []
        for number, request in enumerate(self._requests(index, self._streams, name)):
            found = self._engine.call(request)
            assert found.inputs is not None
            assert found.stream is not None
            if is_pending:
                wanted = self._calibration.stream(number, sublayer.end or "") - found.stream
                self._add_output(statistics, number, sublayer, found.inputs, wanted)
            kept.append((found.inputs.astype(ml_dtypes.bfloat16), found.stream))
        if is_pending:
            weights = read_matrix(self._base, task.tensor)
            for use in self._uses(name, index + 1):
                for number, inputs in enumerate(self._inputs(name, use, None)):
                    self._add_output(statistics, number, self._sublayers[use], inputs, inputs @ weights.T)
            self._round_with(statistics, [task], weights)
        stored = np.fromfile(task.output, np.uint8).reshape(task.tensor.shape[1], -1)
        rounded = gguf.dequantize(stored, gguf.GGMLQuantizationType[task.type])
        self._streams = [stream + inputs.astype(np.float32) @ rounded.T for inputs, stream in kept]

    def _round_with(self, statistics: Statistics, tasks: Sequence[RoundingTask], fit_from: Floats | None) -> None:
        if tasks[0].tensor.shape[0] % REORDER_GROUP == 0:
            hessian = statistics.hessian()
            save_array(path := self._file("hessian"), hessian.as_array())
            tasks = [replace(task, inputs=path) for task in tasks]
            if fit_from is not None:
                save_array(path := self._file("fitted"), np.ascontiguousarray(statistics.fit(fit_from, hessian)))
                tasks = [replace(tasks[0], weights=path)]
            del hessian  # it can take gigabytes
        self._pool.round(tasks)

    def _add_output(
        self, statistics: Statistics, number: int, sublayer: Sublayer, inputs: Floats, wanted: Floats
    ) -> None:
        """The stream is normalized before it is read, so an error counts less where the stream is large."""
        sizes = self._sinks.sizes(number, sublayer.end or "")[:, None]
        statistics.add(inputs / sizes, wanted / sizes, self._sinks.kinds(number, sublayer))

    def _uses(self, name: str, first: int) -> list[int]:
        """The sublayers, from the `first` on, that multiply by this matrix."""
        later = enumerate(self._sublayers[first:], first)
        return [index for index, sublayer in later if any(name in group for group in sublayer.groups)]

    def _inputs(self, name: str, index: int, streams: Sequence[Floats | None] | None) -> Iterator[Floats]:
        """A matrix's inputs for each chunk: in the rounded model, or without `streams`, in the original."""
        for request in self._requests(index, streams, name):
            inputs = self._engine.call(replace(request, to_end=False)).inputs
            assert inputs is not None
            yield inputs

    def _requests(
        self, index: int, streams: Sequence[Floats | None] | None, matrix: str | None = None
    ) -> Iterator[RunSublayer]:
        sublayer = self._sublayers[index]
        names = [*([] if sublayer.start else [EMBEDDING]), *(name for group in sublayer.groups for name in group)]
        done = [task for name in names if (task := self._tasks.get(name)) and task.output.exists()]
        rounded = tuple(RoundedMatrix(task.tensor.name, task.type, task.output) for task in done)
        for number, tokens in enumerate(self._calibration.chunks):
            if streams is not None:
                yield RunSublayer(tokens, sublayer, streams[number], rounded, matrix)
            else:
                original = self._calibration.stream(number, sublayer.start) if sublayer.start else None
                yield RunSublayer(tokens, sublayer, original, (), matrix)

    def _pending(self, *groups: Sequence[str]) -> list[RoundingTask]:
        tasks = (self._tasks.get(name) for group in groups for name in group)
        return [task for task in tasks if task and not task.output.exists()]

    def _file(self, name: str) -> Path:
        return self._prefix.with_name(f"{self._prefix.name}.scratch.{name}")
