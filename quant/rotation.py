"""Fold llama.cpp's runtime Hadamard rotation into weights, which spreads their outliers before rounding.

The file stores W D H, where D holds signs and H is block diagonal. The graph multiplies it by H D x.
"""

import math
import re
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from edgekit.model.header import Header
from edgekit.model.shape import read_shape
from edgekit.quant.tensors import EMBEDDING, HEAD, Metadata
from edgekit.system.errors import RefusedError

_ARCHITECTURES = ("llama", "qwen3", "qwen35")  # llama.cpp refuses to load most others
_FOLDABLE = re.compile(r"blk\.\d+\.(attn_(q|k|v|qkv|gate|output)|ffn_(gate|up|down)|ssm_out)\.weight")
_MIN_BLOCK = 64  # GPUs have no fast kernel for less
_MAX_BLOCK = 512  # llama.cpp keeps H whole, on each device


@dataclass(frozen=True)
class Rotation:
    block: int
    widths: dict[str, int]  # of each rotated tensor

    def rotate(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        signed = rows * _signs(rows.shape[1])
        return (signed.reshape(-1, self.block) @ _hadamard(self.block)).reshape(rows.shape)

    def metadata(self) -> Metadata:
        widths, is_tied = sorted(set(self.widths.values())), HEAD not in self.widths
        values: Metadata = {
            "version": 2 if is_tied else 1,
            "tied_output": is_tied,
            "block_size": self.block,
            "transform": "normalized-sylvester-walsh-hadamard",
            "axis": "input-last-dimension",
            "sign_mode": "explicit",
            "sign_widths": widths,
            "sign_values": [int(sign) for width in widths for sign in _signs(width)],
            "weight_names": [name for name in self.widths if name != EMBEDDING],
            "inverse_weight_names": [EMBEDDING],
        }
        return {f"prism.hadamard.{key}": value for key, value in values.items()}


def plan_rotation(model: Header) -> Rotation:
    next_step = "Leave out --rotate."
    if model.is_rotated:
        raise RefusedError(f"{model.name} is already rotated. {next_step}")
    if model.architecture not in _ARCHITECTURES:
        known = ", ".join(_ARCHITECTURES)
        raise RefusedError(f"Only {known} models can be rotated, and this is a {model.architecture}. {next_step}")
    running = range(len(read_shape(model).layers))  # a listed weight must be loaded, and an MTP block is not
    widths = {
        tensor.name: tensor.shape[0]
        for tensor in model.tensors
        if tensor.name in (EMBEDDING, HEAD) or (_FOLDABLE.fullmatch(tensor.name) and tensor.block in running)
    }
    block = math.gcd(_MAX_BLOCK, *widths.values())
    if block < _MIN_BLOCK:
        raise RefusedError(f"Rotation needs widths that are multiples of {_MIN_BLOCK}. {next_step}")
    return Rotation(block, widths)


@cache
def _signs(width: int) -> NDArray[np.float32]:
    return np.array(np.random.default_rng(width).choice([-1, 1], width), np.float32)


@cache
def _hadamard(size: int) -> NDArray[np.float32]:
    step = np.array([[1, 1], [1, -1]]) / math.sqrt(2)
    return np.array(reduce(np.kron, [step] * int(math.log2(size))), np.float32)
