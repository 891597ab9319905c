"""Run the model over the calibration text, and learn what each matrix's inputs are like."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Importance, Observe
from edgekit.progress import OnProgress, Progress
from edgekit.quant.passages import Tokens
from edgekit.quant.rounding.feedback import STRETCH, from_covariance
from edgekit.quant.workfolder import load_json, save_array, save_json

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Calibration:
    """Kept in the work folder. Inputs that several matrices share are stored once, under the first one's name."""

    folder: Path

    @property
    def _record(self) -> dict[str, Any]:
        return dict(load_json(self.folder / "calibration.json", {"passages": 0, "groups": []}))

    def observe(
        self, engine: EngineProcess, passages: list[Tokens], on_progress: OnProgress, *, keep_inputs: bool
    ) -> None:
        for number in range(self._record["passages"], len(passages)):
            on_progress(Progress("Calibrating", number, len(passages)))
            inputs = engine.call(Observe(passages[number]))
            squares = [np.square(rows.astype(np.float32)).mean(axis=0) for rows in inputs.values()]
            save_array(self.folder / f"squares.{number}", np.concatenate(squares))
            if keep_inputs:
                for names, rows in inputs.items():
                    save_array(self.folder / f"{names[0]}.inputs.{number}", rows.view(np.uint16))
            groups = [{"names": names, "columns": rows.shape[1]} for names, rows in inputs.items()]
            save_json(self.folder / "calibration.json", {"passages": number + 1, "groups": groups})
        on_progress(Progress("Calibrating", len(passages), len(passages)))

    def importance(self) -> Importance:
        record = self._record
        squares = np.mean([np.load(self.folder / f"squares.{n}") for n in range(record["passages"])], axis=0)
        parts = np.split(squares, np.cumsum([group["columns"] for group in record["groups"]])[:-1])
        return {name: part for group, part in zip(record["groups"], parts, strict=True) for name in group["names"]}

    def factor(self, on_progress: OnProgress) -> dict[str, Path]:
        """Turn the stored inputs into feedback files, one group at a time; gives each matrix's file."""
        record = self._record
        files: dict[str, Path] = {}
        groups = [group for group in record["groups"] if group["columns"] % STRETCH == 0]
        done, total = 0, sum(group["columns"] ** 2 for group in groups)
        for group in groups:
            on_progress(Progress("Analysing the inputs", done, total))
            name = group["names"][0]
            path = self.folder / f"{name}.feedback"
            inputs = [self.folder / f"{name}.inputs.{number}" for number in range(record["passages"])]
            if not path.exists():
                covariance, tokens = _covariance(inputs)
                save_array(
                    path, from_covariance(covariance, tokens, is_embedding=name == "token_embd.weight").as_array()
                )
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
