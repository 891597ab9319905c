"""Round many matrices on all cores, a slice of rows to a process."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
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
from edgekit.quant.tensors import read_rows
from edgekit.system import storage
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnProgress, Progress

_SLICE_ROWS = 1024
MAX_WORKERS = 16


@dataclass(frozen=True)
class RoundingTask:
    """One matrix to round to one type."""

    tensor: Tensor
    type: str
    inputs: Path | Floats  # a Hessian's file, or just each column's importance
    output: Path

    def row_slices(self) -> list[range]:
        rows = self.tensor.elements // self.tensor.shape[0]
        edges = np.linspace(0, rows, 1 + -(-rows // _SLICE_ROWS)).astype(int).tolist()
        return list(map(range, edges, edges[1:]))


def round_all(base: Header, tasks: Sequence[RoundingTask], cores: int, stage: str, on_progress: OnProgress) -> None:
    """Run each task whose output does not exist yet."""
    pending = list({task.output: task for task in tasks if not task.output.exists()}.values())
    done, total = 0, sum(task.tensor.elements for task in pending)
    workers = min(cores, MAX_WORKERS)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _prepare_worker)
    try:
        results = _in_order(pool, base, pending, ahead=3 * workers)
        for task in pending:
            with storage.atomic_output(task.output) as partial, partial.open("wb") as file:
                for rows in task.row_slices():
                    on_progress(Progress(stage, done, total))
                    file.write(next(results))
                    done += len(rows) * task.tensor.shape[0]
    except BrokenProcessPool:
        raise EdgekitError(
            "A rounding process was killed, most likely for want of memory. Close other programs."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)
    if pending:
        on_progress(Progress(stage, total, total))


def _in_order(pool: ProcessPoolExecutor, base: Header, tasks: Sequence[RoundingTask], ahead: int) -> Iterator[bytes]:
    """Each slice's bytes in order, with at most `ahead` more slices in flight."""
    running: deque[Future[bytes]] = deque()
    for task in tasks:
        for rows in task.row_slices():
            running.append(pool.submit(_round_slice, base.part_with(task.tensor), task, rows))
            if len(running) > ahead:
                yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _round_slice(source: Part, task: RoundingTask, rows: range) -> bytes:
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
