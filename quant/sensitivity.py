"""Measure how much each matrix matters: round it alone, and see how far the predictions move."""

from collections.abc import Sequence
from pathlib import Path

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import MeasureSensitivity
from edgekit.model.header import Tensor
from edgekit.quant import allocation
from edgekit.quant.chunks import Tokens
from edgekit.quant.rounding.workers import RoundingTask
from edgekit.quant.workfolder import load_json, save_json
from edgekit.system.progress import OnProgress, Progress


def probe_type(tensor: Tensor) -> str:
    """A type that is quick to make, and coarse enough for its effect to stand clear of floating-point noise."""
    return "Q3_K" if tensor.shape[0] % allocation.WIDE_BLOCK == 0 else allocation.possible_types(tensor)[0]


def measure(
    engine: InstrumentedEngine, tokens: Tokens, tasks: Sequence[RoundingTask], folder: Path, on_progress: OnProgress
) -> dict[str, float]:
    """Each matrix's KL divergence per unit of rounding error. Results are saved as they come."""
    saved = folder / "divergences.json"
    divergences: dict[str, float] = load_json(saved, {})
    for task in tasks:
        if task.tensor.name not in divergences:
            on_progress(Progress("Measuring sensitivity", len(divergences), len(tasks)))
            divergences[task.tensor.name] = engine.call(
                MeasureSensitivity(tokens, task.tensor.name, task.type, task.output)
            )
            save_json(saved, divergences)
    on_progress(Progress("Measuring sensitivity", len(tasks), len(tasks)))
    return {task.tensor.name: divergences[task.tensor.name] / allocation.ERRORS[task.type] for task in tasks}
