"""Measure how much each matrix matters: round it alone, and see how far the predictions move."""

from collections.abc import Sequence
from pathlib import Path

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Probe
from edgekit.model.header import Tensor
from edgekit.progress import OnProgress, Progress
from edgekit.quant import layout
from edgekit.quant.passages import Tokens
from edgekit.quant.rounding.workers import Rounding
from edgekit.quant.workfolder import load_json, save_json


def probe_type(tensor: Tensor) -> str:
    """Quick to make, and coarse enough for its effect to stand clear of the arithmetic's noise."""
    return "Q3_K" if tensor.shape[0] % layout.WIDE_BLOCK == 0 else layout.possible_types(tensor)[0]


def measure(
    engine: EngineProcess, tokens: Tokens, roundings: Sequence[Rounding], folder: Path, on_progress: OnProgress
) -> dict[str, float]:
    """KL divergence for a unit of rounding error."""
    record = folder / "divergences.json"
    divergences: dict[str, float] = load_json(record, {})
    for job in roundings:
        if job.tensor.name not in divergences:
            on_progress(Progress("Measuring sensitivity", len(divergences), len(roundings)))
            divergences[job.tensor.name] = engine.call(Probe(tokens, job.tensor.name, job.type, job.output))
            save_json(record, divergences)
    on_progress(Progress("Measuring sensitivity", len(roundings), len(roundings)))
    return {job.tensor.name: divergences[job.tensor.name] / layout.ERRORS[job.type] for job in roundings}
