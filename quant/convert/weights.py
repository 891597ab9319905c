"""A checkpoint's safetensors shards."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches numpy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from edgekit.errors import RefusedError
from edgekit.model.header import describe_stranger
from edgekit.quant.convert.architecture import Array
from edgekit.quant.convert.source import Source

_SLAB_VALUES = 2**23


@dataclass(frozen=True)
class StoredTensor:
    name: str
    shard: Path
    shape: tuple[int, ...]
    type: str

    def slabs(self, *, whole: bool) -> Iterator[Array]:
        """The tensor as F32, a few rows at a time unless it is wanted whole."""
        rows = self.shape[0]
        step = rows if whole else max(1, _SLAB_VALUES // math.prod(self.shape[1:]))
        for start in range(0, rows, step):
            with _open(self.shard) as shard:  # closing it unmaps the pages just read
                yield shard.get_slice(self.name)[start : min(start + step, rows)].astype(np.float32)


def list_tensors(source: Source) -> list[StoredTensor]:
    tensors = []
    for path in _shards(source):
        with _open(path) as shard:
            for name in shard.keys():  # noqa: SIM118 (not a dict)
                view = shard.get_slice(name)
                tensors.append(StoredTensor(name, path, tuple(view.get_shape()), view.get_dtype()))
    return tensors


def _shards(source: Source) -> Iterator[Path]:
    index = source.read_json("model.safetensors.index.json")
    for name in sorted(set(index["weight_map"].values())) if index else ["model.safetensors"]:
        if Path(name).name != name:
            raise RefusedError(f"The index in {source.label} points outside it, to {name}. Correct the index.")
        path = source.find(name)
        if path is None:
            pickles = "" if index else " edgekit does not read .bin or .pt files, which can run code."
            raise RefusedError(f"{source.label} lacks {name}. Download it into the checkpoint.{pickles}")
        yield path


def _open(path: Path) -> Any:
    try:
        return safe_open(path, framework="numpy")
    except SafetensorError:
        with path.open("rb") as file:
            raise RefusedError(f"{path} is {describe_stranger(file.read(256), 'a safetensors file')}") from None
