"""Run the model over the calibration text, and collect each matrix's importance and Hessian."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import Importance, RecordActivations
from edgekit.quant.chunks import Tokens
from edgekit.quant.rounding.hessian import REORDER_GROUP, from_covariance
from edgekit.quant.workfolder import load_json, save_array, save_json
from edgekit.system.progress import OnProgress, Progress

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Calibration:
    """The activations collected so far, kept in the work folder.

    Matrices that read the same input form a group, which is stored once, under its first matrix's name.
    """

    folder: Path

    @property
    def _state(self) -> dict[str, Any]:
        return dict(load_json(self.folder / "calibration.json", {"passages": 0, "groups": []}))

    def collect(
        self, engine: InstrumentedEngine, chunks: list[Tokens], on_progress: OnProgress, *, keep_inputs: bool
    ) -> None:
        """Run the chunks that are not done yet. The Hessians need `keep_inputs`."""
        for number in range(self._state["passages"], len(chunks)):
            on_progress(Progress("Calibrating", number, len(chunks)))
            inputs = engine.call(RecordActivations(chunks[number]))
            squares = [np.square(rows.astype(np.float32)).mean(axis=0) for rows in inputs.values()]
            save_array(self.folder / f"squares.{number}", np.concatenate(squares))
            if keep_inputs:
                for names, rows in inputs.items():
                    save_array(self.folder / f"{names[0]}.inputs.{number}", rows.view(np.uint16))
            groups = [{"names": names, "columns": rows.shape[1]} for names, rows in inputs.items()]
            save_json(self.folder / "calibration.json", {"passages": number + 1, "groups": groups})
        on_progress(Progress("Calibrating", len(chunks), len(chunks)))

    def importance(self) -> Importance:
        """The importance matrix: for each matrix, the mean square of each input column."""
        state = self._state
        squares = np.mean([np.load(self.folder / f"squares.{n}") for n in range(state["passages"])], axis=0)
        parts = np.split(squares, np.cumsum([group["columns"] for group in state["groups"]])[:-1])
        return {name: part for group, part in zip(state["groups"], parts, strict=True) for name in group["names"]}

    def factor_hessians(self, on_progress: OnProgress) -> dict[str, Path]:
        """Turn the stored inputs into factored Hessians, one group at a time. Returns each matrix's file."""
        state = self._state
        files: dict[str, Path] = {}
        groups = [group for group in state["groups"] if group["columns"] % REORDER_GROUP == 0]
        done, total = 0, sum(group["columns"] ** 2 for group in groups)
        for group in groups:
            on_progress(Progress("Analysing the inputs", done, total))
            name = group["names"][0]
            path = self.folder / f"{name}.feedback"
            inputs = [self.folder / f"{name}.inputs.{number}" for number in range(state["passages"])]
            if not path.exists():
                covariance, tokens = _covariance(inputs)
                hessian = from_covariance(covariance, tokens, is_embedding=name == "token_embd.weight")
                save_array(path, hessian.as_array())
                del covariance, hessian  # each can take gigabytes
            for stored in inputs:
                stored.unlink(missing_ok=True)
            files |= dict.fromkeys(group["names"], path)
            done += group["columns"] ** 2
        on_progress(Progress("Analysing the inputs", total, total))
        return files


def _covariance(paths: list[Path]) -> tuple[NDArray[np.float32], int]:
    stored = np.concatenate([np.load(path) for path in paths]).view(ml_dtypes.bfloat16)
    total = np.zeros((stored.shape[1],) * 2, np.float32)
    for start in range(0, len(stored), _ROWS_AT_ONCE):
        rows = stored[start : start + _ROWS_AT_ONCE].astype(np.float32)
        total += rows.T @ rows
    total /= len(stored)
    return total, len(stored)
