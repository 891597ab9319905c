"""ggml's block formats, as data.

A block is cut into groups, and has a 16-bit `super_scale` (ggml's `d`). A weight is super_scale x its group's scale x a
value of the codebook, less, in some formats, `super_min` (ggml's `dmin`) x its group's min.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from numpy.typing import NDArray

from edgekit.quant.rounding.codebooks import Codebook, ScalarCodebook, VectorCodebook

BitPositions = NDArray[np.intp]  # for each value of a field, where its bits lie in the block, lowest first


@dataclass(frozen=True)
class BlockFormat:
    name: str
    group: int
    codebook: Codebook
    scales: NDArray[np.float32]  # by code, evenly spaced
    fields: Mapping[str, BitPositions]

    @property
    def block(self) -> int:
        return GGML_QUANT_SIZES[GGMLQuantizationType[self.name]][0]

    def pack(self, values: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
        """Pack the fields, each given as (values along a row, rows), into the bytes of each row."""
        rows = values["super_scale"].shape[1]
        block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[self.name]][1]
        packed = np.zeros((block_bytes, len(values["super_scale"]), rows), np.uint8)
        for name, places in self.fields.items():
            numbers = values[name].view(np.uint16).reshape(-1, len(places), rows).swapaxes(0, 1)
            for bit, positions in enumerate(places.T):
                bits = (numbers >> bit).astype(np.uint8) & 1
                for shift in np.unique(positions % 8).tolist():
                    chosen = positions % 8 == shift
                    packed[positions[chosen] // 8] |= bits[chosen] << shift
        return np.ascontiguousarray(packed.T).reshape(rows, -1)


def _packed(byte: int, count: int, bits: int, every: int | None = None, skip: int = 0) -> BitPositions:
    """Values that lie one after another, or one in `every` so many bits."""
    return 8 * byte + skip + np.arange(count)[:, None] * (every or bits) + np.arange(bits)


def _interleaved(byte: int, count: int, bits: int, width: int) -> BitPositions:
    """Values fill the low bits of `width` bytes, then the next bits of the same bytes, and so on."""
    section, within = np.divmod(np.arange(count), width * 8 // bits)
    layer, column = np.divmod(within, width)
    starts: BitPositions = 8 * (byte + section * width + column) + layer * bits
    return starts[:, None] + np.arange(bits)


def _f16(byte: int) -> BitPositions:
    return _packed(byte, 1, 16)


def _six_bit_scales(low: int, skip: int) -> BitPositions:
    """Q4_K and Q5_K keep four scales whole, and the other four in the bits left over."""
    return np.vstack([_packed(low, 4, 6, 8), np.hstack([_packed(12, 4, 4, 8, skip), _packed(low, 4, 2, 8, 6)])])


def _signs_and_scales(byte: int, every: int) -> dict[str, BitPositions]:
    """A 32-bit word for each group: 28 signs, then the scale."""
    return {"signs": _packed(byte, 8, 28, every).reshape(-1, 1), "scales": _packed(byte, 8, 4, every, 28)}


def _format(name: str, group: int, codebook: Codebook, levels: Any, **fields: BitPositions) -> BlockFormat:
    return BlockFormat(name, group, codebook, np.array(levels, np.float32), fields)


_ODD = 2 * np.arange(16) + 1
_IQ4 = ScalarCodebook(quants.IQ4_NL.kvalues)
_SUPER_SCALES = {"super_scale": _f16(0), "super_min": _f16(2)}
_K_SCALES = _SUPER_SCALES | {"scales": _six_bit_scales(4, 0), "mins": _six_bit_scales(8, 4)}

# fmt: off
FORMATS = {kind.name: kind for kind in (
    _format("IQ2_XXS", 32, VectorCodebook(quants.IQ2_XXS, even_signs=True), _ODD / 8,
            super_scale=_f16(0), codes=_packed(2, 8, 32, 64).reshape(-1, 8), **_signs_and_scales(6, 64)),
    _format("IQ2_XS", 16, VectorCodebook(quants.IQ2_XS, even_signs=True), _ODD / 8,
            super_scale=_f16(0), codes=_packed(2, 32, 9, 16), signs=_packed(2, 32, 7, 16, 9).reshape(-1, 1),
            scales=_packed(66, 16, 4)),
    _format("IQ2_S", 16, VectorCodebook(quants.IQ2_S, even_signs=False), _ODD / 8,
            super_scale=_f16(0), codes=np.hstack([_packed(2, 32, 8), _packed(66, 32, 2)]), signs=_packed(34, 256, 1),
            scales=_packed(74, 16, 4)),
    _format("Q2_K", 16, ScalarCodebook(range(4)), range(16),
            scales=_packed(0, 16, 4, 8), mins=_packed(0, 16, 4, 8, 4), codes=_interleaved(16, 256, 2, 32),
            super_scale=_f16(80), super_min=_f16(82)),
    _format("IQ3_XXS", 32, VectorCodebook(quants.IQ3_XXS, even_signs=True), _ODD / 4,
            super_scale=_f16(0), codes=_packed(2, 64, 8), **_signs_and_scales(66, 32)),
    _format("IQ3_S", 32, VectorCodebook(quants.IQ3_S, even_signs=False), _ODD,
            super_scale=_f16(0), codes=np.hstack([_packed(2, 64, 8), _packed(66, 64, 1)]), signs=_packed(74, 256, 1),
            scales=_packed(106, 8, 4)),
    _format("Q3_K", 16, ScalarCodebook(range(-4, 4)), range(-32, 32),
            codes=np.hstack([_interleaved(32, 256, 2, 32), _interleaved(0, 256, 1, 32)]),
            scales=np.hstack([_interleaved(96, 16, 4, 8), _interleaved(104, 16, 2, 4)]), super_scale=_f16(108)),
    _format("IQ4_XS", 32, _IQ4, range(-32, 32),
            super_scale=_f16(0), scales=np.hstack([_packed(4, 8, 4), _packed(2, 8, 2)]),
            codes=_interleaved(8, 256, 4, 16)),
    _format("Q4_K", 32, ScalarCodebook(range(16)), range(64), **_K_SCALES, codes=_interleaved(16, 256, 4, 32)),
    _format("Q5_K", 32, ScalarCodebook(range(32)), range(64),
            **_K_SCALES, codes=np.hstack([_interleaved(48, 256, 4, 32), _interleaved(16, 256, 1, 32)])),
    _format("Q6_K", 16, ScalarCodebook(range(-32, 32)), range(-128, 128),
            codes=np.hstack([_interleaved(0, 256, 4, 64), _interleaved(128, 256, 2, 32)]),
            signed_scales=_packed(192, 16, 8), super_scale=_f16(208)),
    # One group a block, whose scale is the super-block scale itself.
    _format("IQ4_NL", 32, _IQ4, [1], super_scale=_f16(0), codes=_interleaved(2, 32, 4, 16)),
    _format("Q5_0", 32, ScalarCodebook(range(-16, 16)), [1],
            super_scale=_f16(0), codes=np.hstack([_interleaved(6, 32, 4, 16), _packed(2, 32, 1)])),
)}
# fmt: on
