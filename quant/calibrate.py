"""Run the original model over the calibration text, and keep its residual stream and each matrix's importance."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from edgekit.engine.instrumented import InstrumentedEngine
from edgekit.engine.protocol import Importance, RecordActivations, Sublayer
from edgekit.quant.chunks import Tokens
from edgekit.quant.workfolder import save_array
from edgekit.system import storage
from edgekit.system.progress import OnProgress, Progress


def stream_nodes(sublayers: Sequence[Sublayer]) -> tuple[str, ...]:
    """The nodes that hold the residual stream between the sublayers."""
    return tuple(sublayer.end for sublayer in sublayers if sublayer.end)


@dataclass(frozen=True)
class Calibration:
    """What is kept in the work folder. None of it depends on the size of an output."""

    folder: Path
    chunks: Sequence[Tokens]
    nodes: tuple[str, ...]  # where the stream is kept

    def collect(self, engine: InstrumentedEngine, on_progress: OnProgress) -> None:
        """Run the chunks that are not done yet."""
        done, total = 0, sum(map(len, self.chunks))
        for number, chunk in enumerate(self.chunks):
            if not self._squares(number).exists() or (self.nodes and not self._streams(number).exists()):
                on_progress(Progress("Calibrating", done, total))
                found = engine.call(RecordActivations(chunk, self.nodes))
                if self.nodes:
                    save_array(self._streams(number), found.streams.view(np.uint16))
                with storage.atomic_output(self._squares(number)) as partial, partial.open("wb") as file:
                    np.savez(file, allow_pickle=False, **found.squares)
            done += len(chunk)
        on_progress(Progress("Calibrating", total, total))

    def importance(self) -> Importance:
        """The importance matrix: for each matrix, the mean square of each input column."""
        sums: dict[str, NDArray[np.float32]] = {}
        for number in range(len(self.chunks)):
            with np.load(self._squares(number)) as squares:
                sums = {name: sums.get(name, 0) + part for name, part in squares.items()}
        return {name: total / np.float32(sum(map(len, self.chunks))) for name, total in sums.items()}

    def stream(self, number: int, node: str) -> NDArray[np.float32]:
        """The original's residual stream for one chunk."""
        stored = np.load(self._streams(number), mmap_mode="r")[self.nodes.index(node)]
        return np.array(stored.view(ml_dtypes.bfloat16), np.float32)

    def _squares(self, number: int) -> Path:
        return self.folder / f"squares.{number}"

    def _streams(self, number: int) -> Path:
        return self.folder / f"streams.{number}"
