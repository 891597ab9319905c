"""The attention sinks of a calibration. Every later token reads them, so their errors outweigh all the others'."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from edgekit.engine.protocol import Sublayer
from edgekit.engine.sinks import are_massive, relative_sizes
from edgekit.quant.calibrate import Calibration
from edgekit.quant.rounding.codebooks import Floats


class AttentionSinks:
    def __init__(self, calibration: Calibration) -> None:
        self._chunks, self._nodes = calibration.chunks, calibration.nodes
        self._sizes = [
            np.array([relative_sizes(calibration.stream(number, node)) for node in self._nodes])
            for number in range(len(self._chunks))
        ]

    def sizes(self, number: int, node: str) -> Floats:
        """For each token of a chunk, the size of its stream beside the median token's."""
        sizes: Floats = self._sizes[number][self._nodes.index(node)]
        return sizes

    def kinds(self, number: int, sublayer: Sublayer) -> dict[int, Hashable]:
        """A chunk's sinks in one sublayer, by position. Those of one kind have about the same inputs in any text."""
        if sublayer.end is None:
            return {}
        found = are_massive(np.array([self.sizes(number, node) for node in (sublayer.start, sublayer.end) if node]))
        found[0] = are_massive(self._sizes[number])[0]  # the first token matters before it becomes massive, too
        return {position: (sublayer.end, self._kind(number, position)) for position in np.flatnonzero(found).tolist()}

    def _kind(self, number: int, position: int) -> Hashable:
        """A sink in the chat template's opening is the same in every conversation. The others only come near."""
        openings = Counter(chunk[: position + 1] for chunk in self._chunks)
        opening = self._chunks[number][: position + 1]
        return opening if openings[opening] > 1 else "later" if position else "first"
