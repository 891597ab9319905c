"""A checkpoint's safetensors shards."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches numpy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from edgekit.model.header import describe_wrong_file
from edgekit.quant.convert.architecture import Array
from edgekit.quant.convert.source import CheckpointFiles
from edgekit.system.errors import RefusedError

_SLICE_VALUES = 2**21  # larger arrays would each be mapped afresh, which is slower
_ONLY_SHARD = "model.safetensors"


@dataclass(frozen=True)
class Shard:
    source: CheckpointFiles
    name: str

    @cached_property
    def path(self) -> Path:
        path = self.source.find(self.name)
        if path is None:
            raise self._missing()
        return path

    @property
    def is_local(self) -> bool:
        if self.source.folder:
            return True
        from edgekit.model import hub  # slow to import

        return hub.cached(self.source.label, self.name) is not None

    @cached_property
    def tensors(self) -> list["StoredTensor"]:
        """Its tensors. Of a shard on the hub, only the header is fetched."""
        if not self.is_local:
            from edgekit.model import hub

            listed = hub.list_tensors(self.source.label, self.name)
            if listed is None:
                raise self._missing()
            return [StoredTensor(name, self, *listed[name]) for name in sorted(listed)]
        with _open(self.path) as file:
            views = {name: file.get_slice(name) for name in sorted(file.keys())}
            return [StoredTensor(name, self, tuple(view.get_shape()), view.get_dtype()) for name, view in views.items()]

    def _missing(self) -> RefusedError:
        pickles = " edgekit does not read .bin or .pt files, which can run code." if self.name == _ONLY_SHARD else ""
        return RefusedError(f"{self.source.label} lacks {self.name}. Download it into the checkpoint.{pickles}")


@dataclass(frozen=True)
class StoredTensor:
    name: str
    shard: Shard
    shape: tuple[int, ...]
    type: str

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (4 if self.type == "F32" else 2)

    def row_slices(self, *, whole: bool) -> Iterator[Array]:
        """The tensor as F32, a few rows at a time unless it is wanted whole."""
        rows = self.shape[0]
        step = rows if whole else max(1, _SLICE_VALUES // math.prod(self.shape[1:]))
        for start in range(0, rows, step):
            with _open(self.shard.path) as file:  # closing it unmaps the pages just read
                yield file.get_slice(self.name)[start : min(start + step, rows)].astype(np.float32)


def list_tensors(source: CheckpointFiles) -> list[StoredTensor]:
    # As for transformers, a whole file wins over shards, which may be left from before a merge.
    is_whole = source.folder and source.find(_ONLY_SHARD)
    index = None if is_whole else source.read_json("model.safetensors.index.json")
    names = sorted(set(index["weight_map"].values())) if index else [_ONLY_SHARD]
    for name in names:
        if Path(name).name != name:
            raise RefusedError(f"The index in {source.label} points outside it, to {name}. Correct the index.")
    return [tensor for name in names for tensor in Shard(source, name).tensors]


def download_bytes(tensors: Iterable[StoredTensor]) -> int:
    """The size of these tensors' shards that are still on the hub."""
    absent = [shard for shard in {tensor.shard for tensor in tensors} if not shard.is_local]
    return sum(tensor.size for shard in absent for tensor in shard.tensors)


def fetch_shards(tensors: list[StoredTensor]) -> list[Path]:
    """The paths of these tensors' shards, downloading those that are not here yet."""
    if size := download_bytes(tensors):
        from edgekit.model import hub  # slow to import

        hub.check_cache_space(size)
    return [shard.path for shard in dict.fromkeys(tensor.shard for tensor in tensors)]


def _open(path: Path) -> Any:
    try:
        return safe_open(path, framework="numpy")
    except SafetensorError:
        with path.open("rb") as file:
            raise RefusedError(f"{path} is {describe_wrong_file(file.read(256), 'a safetensors file')}") from None
