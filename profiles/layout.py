"""The settings that a model is loaded with, and the user's overrides of them."""

from dataclasses import dataclass
from typing import Literal

CACHE_BYTES_PER_VALUE = {"f16": 2.0, "q8_0": 34 / 32, "q4_0": 18 / 32}
MIN_CONTEXT = 256
QUANTIZED_BLOCK = 32
LoadMode = Literal["read", "mmap"]


@dataclass(frozen=True)
class Layout:
    context: int
    gpu_layers: int  # counts the output layer
    kv_type: str
    ubatch: int
    flash_attention: bool = True
    load_mode: LoadMode = "read"


@dataclass(frozen=True)
class Overrides:
    """Values that the user fixed; the planner chooses the rest."""

    context: int | None = None
    gpu_layers: int | None = None
    kv_type: str | None = None
    ubatch: int | None = None
    threads: int | None = None
    flash_attention: bool = True
    load_mode: LoadMode | None = None


def cache_types(kv_type: str) -> tuple[str, str]:
    """The types of the K and the V cache: `q8_0` means both, `q8_0/f16` one each."""
    keys, _, values = kv_type.partition("/")
    return keys, values or keys


def can_quantize_cache(head_size: int, overrides: Overrides) -> bool:
    return overrides.flash_attention and head_size % QUANTIZED_BLOCK == 0
