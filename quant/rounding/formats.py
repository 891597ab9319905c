"""ggml's block formats, as data.

A block has a 16-bit `unit` and is cut into groups. A weight is unit x its group's scale x a value of the
codebook, less, in some formats, `min_unit` x its group's min.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from numpy.typing import NDArray

from edgekit.quant.rounding.codebooks import Lattice, Levels

Places = NDArray[np.intp]  # for each value of a field, where its bits lie in the block, lowest first


@dataclass(frozen=True)
class Format:
    name: str
    group: int
    codebook: Levels | Lattice
    scales: NDArray[np.float32]  # by code, evenly spaced
    fields: Mapping[str, Places]

    @property
    def block(self) -> int:
        return GGML_QUANT_SIZES[GGMLQuantizationType[self.name]][0]

    def pack(self, values: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
        """Each field comes as (values along a row, rows); the result has the bytes of each row."""
        rows = values["unit"].shape[1]
        block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[self.name]][1]
        packed = np.zeros((block_bytes, len(values["unit"]), rows), np.uint8)
        for name, places in self.fields.items():
            numbers = values[name].view(np.uint16).reshape(-1, len(places), rows).swapaxes(0, 1)
            for bit, positions in enumerate(places.T):
                bits = (numbers >> bit).astype(np.uint8) & 1
                for shift in np.unique(positions % 8).tolist():
                    chosen = positions % 8 == shift
                    packed[positions[chosen] // 8] |= bits[chosen] << shift
        return np.ascontiguousarray(packed.T).reshape(rows, -1)


def _run(byte: int, count: int, bits: int, every: int | None = None, skip: int = 0) -> Places:
    """Values one after another, or one in `every` so many bits."""
    return 8 * byte + skip + np.arange(count)[:, None] * (every or bits) + np.arange(bits)


def _woven(byte: int, count: int, bits: int, width: int) -> Places:
    """Values fill the low bits of `width` bytes, then the next bits of the same bytes, and so on."""
    stretch, within = np.divmod(np.arange(count), width * 8 // bits)
    layer, column = np.divmod(within, width)
    starts: Places = 8 * (byte + stretch * width + column) + layer * bits
    return starts[:, None] + np.arange(bits)


def _half(byte: int) -> Places:
    return _run(byte, 1, 16)


def _six_bit_scales(low: int, skip: int) -> Places:
    """Q4_K and Q5_K keep four scales whole, and the other four in the bits left over."""
    return np.vstack([_run(low, 4, 6, 8), np.hstack([_run(12, 4, 4, 8, skip), _run(low, 4, 2, 8, 6)])])


def _signs_and_scales(byte: int, every: int) -> dict[str, Places]:
    """A 32-bit word for each group: 28 signs, then the scale."""
    return {"signs": _run(byte, 8, 28, every).reshape(-1, 1), "scales": _run(byte, 8, 4, every, 28)}


def _format(name: str, group: int, codebook: Levels | Lattice, levels: Any, **fields: Places) -> Format:
    return Format(name, group, codebook, np.array(levels, np.float32), fields)


_ODD = 2 * np.arange(16) + 1
_IQ4 = Levels(quants.IQ4_NL.kvalues)
_K_SCALES = {"unit": _half(0), "min_unit": _half(2), "scales": _six_bit_scales(4, 0), "mins": _six_bit_scales(8, 4)}

# fmt: off
FORMATS = {kind.name: kind for kind in (
    _format("IQ2_XXS", 32, Lattice(quants.IQ2_XXS, even_signs=True), _ODD / 8,
            unit=_half(0), codes=_run(2, 8, 32, 64).reshape(-1, 8), **_signs_and_scales(6, 64)),
    _format("IQ2_XS", 16, Lattice(quants.IQ2_XS, even_signs=True), _ODD / 8,
            unit=_half(0), codes=_run(2, 32, 9, 16), signs=_run(2, 32, 7, 16, 9).reshape(-1, 1),
            scales=_run(66, 16, 4)),
    _format("IQ2_S", 16, Lattice(quants.IQ2_S, even_signs=False), _ODD / 8,
            unit=_half(0), codes=np.hstack([_run(2, 32, 8), _run(66, 32, 2)]), signs=_run(34, 256, 1),
            scales=_run(74, 16, 4)),
    _format("Q2_K", 16, Levels(range(4)), range(16),
            scales=_run(0, 16, 4, 8), mins=_run(0, 16, 4, 8, 4), codes=_woven(16, 256, 2, 32),
            unit=_half(80), min_unit=_half(82)),
    _format("IQ3_XXS", 32, Lattice(quants.IQ3_XXS, even_signs=True), _ODD / 4,
            unit=_half(0), codes=_run(2, 64, 8), **_signs_and_scales(66, 32)),
    _format("IQ3_S", 32, Lattice(quants.IQ3_S, even_signs=False), _ODD,
            unit=_half(0), codes=np.hstack([_run(2, 64, 8), _run(66, 64, 1)]), signs=_run(74, 256, 1),
            scales=_run(106, 8, 4)),
    _format("Q3_K", 16, Levels(range(-4, 4)), range(-32, 32),
            codes=np.hstack([_woven(32, 256, 2, 32), _woven(0, 256, 1, 32)]),
            scales=np.hstack([_woven(96, 16, 4, 8), _woven(104, 16, 2, 4)]), unit=_half(108)),
    _format("IQ4_XS", 32, _IQ4, range(-32, 32),
            unit=_half(0), scales=np.hstack([_run(4, 8, 4), _run(2, 8, 2)]), codes=_woven(8, 256, 4, 16)),
    _format("Q4_K", 32, Levels(range(16)), range(64), **_K_SCALES, codes=_woven(16, 256, 4, 32)),
    _format("Q5_K", 32, Levels(range(32)), range(64),
            **_K_SCALES, codes=np.hstack([_woven(48, 256, 4, 32), _woven(16, 256, 1, 32)])),
    _format("Q6_K", 16, Levels(range(-32, 32)), range(-128, 128),
            codes=np.hstack([_woven(0, 256, 4, 64), _woven(128, 256, 2, 32)]),
            signed_scales=_run(192, 16, 8), unit=_half(208)),
    # One group a block, whose scale is the unit itself.
    _format("IQ4_NL", 32, _IQ4, [1], unit=_half(0), codes=_woven(2, 32, 4, 16)),
    _format("Q5_0", 32, Levels(range(-16, 16)), [1],
            unit=_half(0), codes=np.hstack([_woven(6, 32, 4, 16), _run(2, 32, 1)])),
)}
# fmt: on
