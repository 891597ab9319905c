"""What one way of loading a model costs in memory. Pure arithmetic; docs/hardware.md has the method."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgekit.display import MIB
from edgekit.model.shape import Layer, ModelShape
from edgekit.profiles.profile import Gpu

CACHE_BYTES_PER_VALUE = {"f16": 2.0, "q8_0": 34 / 32}
CHECKPOINTS = 2  # copies of a recurrent state that the engine keeps in RAM
_F16, _F32 = 2, 4
_DEVICE_OVERHEAD = 200 * MIB  # the driver's context and scratch pools
_HOST_OVERHEAD = 128 * MIB  # the engine's process, before any model
_HOST_BYTES_PER_VOCABULARY_ENTRY = 640  # token tables, merges, logits and sampling
_HOST_BYTES_PER_CONTEXT_TOKEN = 128  # the cache's bookkeeping and the transcript


@dataclass(frozen=True)
class Layout:
    context: int
    gpu_layers: int  # counts the output layer
    kv_type: str
    ubatch: int


@dataclass(frozen=True)
class Memory:
    weights: int = 0
    kv: int = 0
    recurrent: int = 0
    compute: int = 0
    overhead: int = 0

    @property
    def total(self) -> int:
        return self.weights + self.kv + self.recurrent + self.compute + self.overhead


@dataclass(frozen=True)
class Buffers:
    """The engine's own figures for a layout."""

    kv: int
    recurrent: int
    device_compute: int
    host_compute: int


def cache_types(kv_type: str) -> tuple[str, str]:
    """Of keys and of values: `q8_0` means both, `q8_0/f16` one each."""
    keys, _, values = kv_type.partition("/")
    return keys, values or keys


def split_layers(shape: ModelShape, gpu_layers: int) -> tuple[Sequence[Layer], Sequence[Layer]]:
    """(device, host). llama.cpp offloads the output layer first, then layers from the last one down."""
    first_offloaded = len(shape.layers) - max(gpu_layers - 1, 0)
    return shape.layers[first_offloaded:], shape.layers[:first_offloaded]


def cache_bytes(layers: Sequence[Layer], context: int, kv_type: str) -> int:
    return round(sum(layer.cache_values for layer in layers) * context * CACHE_BYTES_PER_VALUE[kv_type])


def estimate(shape: ModelShape, layout: Layout, gpu: Gpu | None) -> tuple[Memory, Memory]:
    """(device, host)."""
    device_layers, host_layers = split_layers(shape, layout.gpu_layers)
    mask = layout.ubatch * layout.context * _F16
    graph = layout.ubatch * (3 * shape.feed_forward + 5 * shape.hidden + 16) * _F32 + mask
    overhead = (
        _HOST_OVERHEAD
        + shape.vocabulary * _HOST_BYTES_PER_VOCABULARY_ENTRY
        + layout.context * _HOST_BYTES_PER_CONTEXT_TOKEN
    )

    def holding(layers: Sequence[Layer], other_weights: int, compute: int, overhead: int) -> Memory:
        return Memory(
            weights=sum(layer.weight_bytes for layer in layers) + other_weights,
            kv=cache_bytes(layers, layout.context, layout.kv_type),
            recurrent=sum(layer.state_bytes for layer in layers),
            compute=compute,
            overhead=overhead,
        )

    if gpu is None or layout.gpu_layers == 0:
        # A tied embedding counts twice: the CPU back end may repack a second copy as the output head.
        return Memory(), holding(host_layers, shape.embedding_bytes + shape.output_bytes, graph, overhead)

    # GPU flash attention unpacks one layer of a quantized cache to f16.
    unpacked = max(layer.cache_values for layer in shape.layers) * layout.context * _F16
    device_compute = graph + (0 if layout.kv_type == "f16" else unpacked)
    host_compute = graph if host_layers else layout.ubatch * (4 * shape.hidden + 16) * _F32 + mask
    embedding_is_shared = gpu.backend == "metal" and shape.tied and not host_layers  # one mapping serves both
    return (
        holding(device_layers, shape.output_bytes, device_compute, _DEVICE_OVERHEAD),
        holding(host_layers, 0 if embedding_is_shared else shape.embedding_bytes, host_compute, overhead),
    )
