"""Round many matrices on all cores, a slice of rows to a process."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

import gguf
import numpy as np
import threadpoolctl

from edgekit.model.header import Header, Part, Tensor
from edgekit.quant.rounding.codebooks import Floats
from edgekit.quant.rounding.formats import FORMATS
from edgekit.quant.rounding.gptq import round_rows
from edgekit.quant.rounding.hessian import from_importance, load_hessian
from edgekit.quant.tensors import read_rows, row_slices
from edgekit.system import storage
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnProgress, Progress

_FEWEST_ROWS, _MOST_ROWS = 128, 1024  # in a slice
MAX_WORKERS = 16


@dataclass(frozen=True)
class RoundingTask:
    """One matrix to round to one type."""

    tensor: Tensor
    type: str
    inputs: Path | Floats  # a Hessian's file, or just each column's importance
    output: Path
    weights: Path | None = None  # to round in place of the tensor's own


class RoundingPool(AbstractContextManager["RoundingPool", None]):
    """Reports its progress through all the tasks that it is told to expect."""

    def __init__(self, base: Header, expected: Sequence[RoundingTask], cores: int, on_progress: OnProgress) -> None:
        self._base, self._on_progress, self._workers = base, on_progress, min(cores, MAX_WORKERS)
        self._pool = ProcessPoolExecutor(self._workers, multiprocessing.get_context("spawn"), _prepare_worker)
        sizes = {task.output: task.tensor.elements for task in expected}
        self._done, self._total = sum(size for path, size in sizes.items() if path.exists()), sum(sizes.values())
        if self._done < self._total:
            self._report()

    def __exit__(self, *_exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def round(self, tasks: Sequence[RoundingTask]) -> None:
        """Run each task whose output does not exist yet."""
        pending = [task for task in tasks if not task.output.exists()]
        results = self._in_order(pending)
        try:
            for task in pending:
                with storage.atomic_output(task.output) as partial, partial.open("wb") as file:
                    for rows in self._slices(task):
                        file.write(next(results))
                        self._done += len(rows) * task.tensor.shape[0]
                        self._report()
        except BrokenProcessPool:
            raise EdgekitError(
                "A rounding process was killed, most likely for want of memory. Free some, or lower --threads."
            ) from None

    def _report(self) -> None:
        self._on_progress(Progress("Rounding", self._done, self._total))

    def _slices(self, task: RoundingTask) -> list[range]:
        """Enough for every process, since the next matrix often has to wait for this one."""
        share = -(-task.tensor.elements // task.tensor.shape[0] // self._workers)
        return row_slices(task.tensor, min(max(share, _FEWEST_ROWS), _MOST_ROWS))

    def _in_order(self, tasks: Sequence[RoundingTask]) -> Iterator[bytes]:
        """Each slice's bytes in order, with a few more slices in flight."""
        running: deque[Future[bytes]] = deque()
        for task in tasks:
            for rows in self._slices(task):
                running.append(self._pool.submit(_round_slice, self._base.part_with(task.tensor), task, rows))
                if len(running) > 3 * self._workers:
                    yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _round_slice(source: Part, task: RoundingTask, rows: range) -> bytes:
    if task.weights:
        weights = np.array(np.load(task.weights, mmap_mode="r")[rows.start : rows.stop])
    else:
        weights = read_rows(source, task.tensor, rows)
    if not np.isfinite(weights).all():
        raise RefusedError(f"{task.tensor.name} holds NaN or infinite weights. Download or convert the model again.")
    if task.type not in FORMATS:  # fine enough that plain rounding loses next to nothing
        return gguf.quantize(weights, gguf.GGMLQuantizationType[task.type]).tobytes()
    hessian = load_hessian(task.inputs) if isinstance(task.inputs, Path) else from_importance(task.inputs)
    return round_rows(weights, FORMATS[task.type], hessian).tobytes()


def _prepare_worker() -> None:
    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to handle
    threadpoolctl.threadpool_limits(1)
    Thread(target=exit_with_parent, daemon=True).start()
