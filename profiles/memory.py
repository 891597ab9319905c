"""Estimate the memory that a model takes with a layout. Pure arithmetic; docs/hardware.md has the method."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgekit.model.shape import Layer, ModelShape
from edgekit.profiles.layout import CACHE_BYTES_PER_VALUE, Layout, cache_types
from edgekit.profiles.profile import Gpu, Profile
from edgekit.system.display import MIB

CHECKPOINTS = 2  # copies of a recurrent state that the engine keeps in RAM
DRAFT_CONTEXT, DRAFT_UBATCH = 4096, 128  # of the MTP block
_MAX_SCORED = 16  # a token and the draft tokens after it
_F16, _F32 = 2, 4
# The types that the CPU back end repacks into a faster order (ggml-cpu/repack.cpp).
_REPACKED = {
    "x86": ("Q4_0", "Q4_K", "Q2_K", "IQ4_NL", "MXFP4"),
    "arm": ("Q4_0", "Q4_K", "Q5_K", "Q6_K", "Q8_0", "IQ4_NL", "MXFP4"),
}
_PROCESS_BYTES = 74 * MIB  # Python, numpy and llama.cpp
_BYTES_PER_VOCABULARY_ENTRY = 200
_BYTES_PER_MERGE = 165
_BYTES_PER_CONTEXT_TOKEN = 160  # the cache's bookkeeping and the transcript
_DEVICE_SCRATCH_BYTES = 96 * MIB  # kernels and pools
_MIN_DRIVER_BYTES = 140 * MIB  # as reported for CUDA; other drivers do not say what they take
_GPU_LIBRARY_BYTES = 400 * MIB  # in RAM
_MIN_OFFLOADED_BATCH = 32
_MIN_AMD_COPY_BATCH = 256
_AMD = re.compile(r"\b(AMD|Radeon|RX)\b", re.IGNORECASE)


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
    """The buffer sizes that the engine reports for a layout."""

    kv: int
    recurrent: int
    device_compute: int
    host_compute: int


def split_layers(shape: ModelShape, gpu_layers: int) -> tuple[Sequence[Layer], Sequence[Layer]]:
    """The layers on (device, host). llama.cpp offloads the output layer first, then layers from the last one down."""
    first_offloaded = len(shape.layers) - max(gpu_layers - 1, 0)
    return shape.layers[first_offloaded:], shape.layers[:first_offloaded]


def cache_bytes(layers: Sequence[Layer], context: int, kv_type: str) -> int:
    per_value = sum(CACHE_BYTES_PER_VALUE[name] for name in cache_types(kv_type)) / 2
    return round(sum(layer.cache_values for layer in layers) * context * per_value)


def scored_tokens(ubatch: int) -> int:
    """How many tokens of one batch the engine keeps the logits of."""
    return min(ubatch, _MAX_SCORED)


def offloads_operations(shape: ModelShape) -> bool:
    """Whether the GPU reads prompts for the layers in RAM too. It would keep all of a looped model's between passes."""
    return shape.loops == 1


def checkpoint_bytes(shape: ModelShape) -> int:
    return CHECKPOINTS * sum(layer.state_bytes for layer in shape.layers)


def estimate(shape: ModelShape, layout: Layout, profile: Profile) -> tuple[Memory, Memory]:
    """The memory used on (device, host)."""
    device, host = _estimate_alone(shape, layout, profile)
    return _with_mtp(device, host, shape, layout, profile) if shape.mtp_block else (device, host)


def with_sequences(memory: Memory, shape: ModelShape, layout: Layout, count: int) -> Memory:
    """Sequences share the cache. Each has a state, copies of it in a batch, and a list of its cells."""
    more = count * layout.context * _F32 + (count - 1) * _state_copies(shape)
    return replace(memory, recurrent=memory.recurrent * count, compute=memory.compute and memory.compute + more)


def _with_mtp(
    device: Memory, host: Memory, shape: ModelShape, layout: Layout, profile: Profile
) -> tuple[Memory, Memory]:
    """The block is on the GPU if any of the model's layers is. All but its weights count as overhead."""
    own = shape.mtp_block
    assert own
    gpu_layers = own.offloadable_layers if layout.gpu_layers > 1 else 0
    own_layout = replace(layout, context=DRAFT_CONTEXT, gpu_layers=gpu_layers, kv_type="f16", ubatch=DRAFT_UBATCH)
    on_device, on_host = _estimate_alone(own, own_layout, profile)
    in_ram = shape.hidden * (DRAFT_CONTEXT * _F16 + layout.ubatch * _F32) + shape.vocabulary * _F32

    def added(memory: Memory, more: Memory, overhead: int) -> Memory:
        buffers = more.kv + more.recurrent + more.compute + overhead
        return replace(memory, weights=memory.weights + more.weights, overhead=memory.overhead + buffers)

    return added(device, on_device, _DEVICE_SCRATCH_BYTES if layout.gpu_layers else 0), added(host, on_host, in_ram)


def _estimate_alone(shape: ModelShape, layout: Layout, profile: Profile) -> tuple[Memory, Memory]:
    device_layers, host_layers = split_layers(shape, layout.gpu_layers)

    def memory_for(layers: Sequence[Layer], other_weights: int, compute: int, overhead: int) -> Memory:
        return Memory(
            weights=sum(layer.weight_bytes for layer in layers) + other_weights,
            kv=cache_bytes(layers, layout.context, layout.kv_type),
            recurrent=sum(layer.state_bytes for layer in layers),
            compute=compute,
            overhead=overhead,
        )

    gpu, overhead = profile.gpu, _host_overhead(shape, layout)
    if gpu is None or layout.gpu_layers == 0:
        repacked = layout.load_mode == "read" and shape.embedding_type in _REPACKED[profile.processor]
        embedding = shape.embedding_bytes if repacked or not shape.tied else 0
        compute = _compute_buffer(shape, layout)
        return Memory(), memory_for(host_layers, shape.output_bytes + embedding, compute, overhead)

    on_device, on_host = shape.output_bytes, shape.embedding_bytes
    if layout.load_mode == "mmap" and gpu.backend == "metal" and not host_layers:
        on_host = 0 if shape.tied else on_host  # the GPU and the CPU read one mapping
    elif layout.load_mode == "mmap":
        on_host += on_device + sum(layer.weight_bytes for layer in device_layers)  # mapped while they are copied
    compute = _device_compute_buffer(shape, layout, gpu, host_layers)
    if gpu.backend != "metal":
        overhead += _GPU_LIBRARY_BYTES
    return (
        memory_for(device_layers, on_device, compute, _device_overhead(shape, layout, gpu)),
        memory_for(host_layers, on_host, _host_compute_buffer(shape, layout, gpu, host_layers), overhead),
    )


def _mask(layout: Layout) -> int:
    return layout.ubatch * layout.context * (_F16 if layout.flash_attention else _F32)


def _logits(shape: ModelShape, layout: Layout) -> int:
    return scored_tokens(layout.ubatch) * shape.vocabulary * _F32


def _hidden_rows(shape: ModelShape, layout: Layout, count: float) -> int:
    """So many tensors of the hidden size, and the small inputs."""
    return round(layout.ubatch * (count * shape.hidden + 16) * _F32)


def _compute_buffer(shape: ModelShape, layout: Layout, live_rows: int = 5) -> int:
    """The peak size of the intermediate tensors of one micro-batch."""
    inputs = _hidden_rows(shape, layout, live_rows)
    widest = max(layout.ubatch * 3 * shape.feed_forward * _F32, _logits(shape, layout))
    scores = 0 if layout.flash_attention else layout.ubatch * layout.context * shape.heads * _F32
    return max(inputs + widest, _state_copies(shape)) + _mask(layout) + scores


def _state_copies(shape: ModelShape) -> int:
    return 3 * max(layer.state_bytes for layer in shape.layers)


def _device_compute_buffer(shape: ModelShape, layout: Layout, gpu: Gpu, host_layers: Sequence[Layer]) -> int:
    size = _compute_buffer(shape, layout, live_rows=5 if _is_hybrid(shape.layers) else 4)
    # Flash attention unpacks one layer of a quantized cache to f16. Metal reserves that room whatever the type.
    if gpu.backend == "metal" and layout.flash_attention:
        size += _unpacked_layer(shape, layout) + 32 * 32 * shape.heads * (shape.head_size + 2) * _F32  # partial sums
    elif gpu.backend != "vulkan":
        size += _unpacked_layer(shape, layout) * sum(name != "f16" for name in cache_types(layout.kv_type)) // 2
    if host_layers and offloads_operations(shape):
        # For a prompt, each such layer's matrices and cache are copied over in turn. The allocator leaves gaps.
        cache = max(cache_bytes([layer], layout.context, layout.kv_type) for layer in host_layers)
        size += cache + max(2 * shape.largest_matrix_bytes, cache // 2)
    return size


def _host_compute_buffer(shape: ModelShape, layout: Layout, gpu: Gpu, host_layers: Sequence[Layer]) -> int:
    # With Metal, the layers in RAM are repacked, and only the CPU can read those.
    is_offloaded = offloads_operations(shape) and layout.ubatch >= _MIN_OFFLOADED_BATCH and gpu.backend != "metal"
    if host_layers and not is_offloaded:
        return _compute_buffer(shape, layout, live_rows=6)
    return _hidden_rows(shape, layout, 5.3 if _is_hybrid(host_layers) else 4) + _mask(layout)


def _is_hybrid(layers: Sequence[Layer]) -> bool:
    return any(layer.state_bytes for layer in layers)


def _unpacked_layer(shape: ModelShape, layout: Layout) -> int:
    return max(layer.cache_values for layer in shape.layers) * layout.context * _F16


def _device_overhead(shape: ModelShape, layout: Layout, gpu: Gpu) -> int:
    driver = max(gpu.driver_bytes, 0 if gpu.backend == "metal" else _MIN_DRIVER_BYTES)
    return driver + _DEVICE_SCRATCH_BYTES + (_vulkan_scratch(shape, layout, gpu) if gpu.backend == "vulkan" else 0)


def _vulkan_scratch(shape: ModelShape, layout: Layout, gpu: Gpu) -> int:
    """Vulkan unpacks a layer's cache outside the compute buffer, as the context fills. AMD's cards copy even f16."""
    is_quantized = "f16" not in cache_types(layout.kv_type)
    may_be_amd = not gpu.name or _AMD.search(gpu.name)
    copies = is_quantized or (may_be_amd and layout.ubatch >= _MIN_AMD_COPY_BATCH)
    return _unpacked_layer(shape, layout) if layout.flash_attention and copies else 0


def _host_overhead(shape: ModelShape, layout: Layout) -> int:
    return (
        _PROCESS_BYTES
        + shape.vocabulary * _BYTES_PER_VOCABULARY_ENTRY
        + shape.merges * _BYTES_PER_MERGE
        + layout.context * _BYTES_PER_CONTEXT_TOKEN
        + layout.ubatch * shape.feed_forward * _F16  # the CPU rounds its inputs before multiplying
        + checkpoint_bytes(shape)
        + _logits(shape, layout)
    )
