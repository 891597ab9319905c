"""Predict speeds. docs/hardware.md gives the runs that the constants come from."""

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from edgekit.model.shape import ModelShape
from edgekit.profiles.layout import Layout
from edgekit.profiles.memory import cache_bytes, split_layers
from edgekit.profiles.profile import Gpu, Profile

Range = tuple[float, float]  # tokens a second: (low, high)

_SHARE_OF_BANDWIDTH = (0.575, 0.9)
# Looking a weight up in a codebook takes a GPU as long as reading this many bits.
_CODEBOOK_BITS = {"metal": 5.3}
_USUAL_CODEBOOK_BITS = 4.0
# Billions of weights a second that one core decodes with.
_CORE_RATES = {"IQ2_XXS": 6.8, "IQ2_XS": 8.1, "IQ2_S": 7.9, "IQ3_XXS": 6.3, "IQ3_S": 5.6, "IQ4_XS": 11.1, "Q2_K": 15.6}
_CORE_RATES |= {"Q3_K": 11.7, "IQ4_NL": 14.1, "Q4_0": 12.6, "Q4_K": 13.1, "Q5_0": 9.2, "Q5_K": 10.4, "Q6_K": 9.5}
_CORE_BYTES_PER_SECOND = 8e9  # for the wider types
_SHARE_OF_CORE_RATE = (0.7, 1.1)
_LAYER_SECONDS = (125e-6, 80e-6)  # assumed: the least that starting a layer's kernels takes a GPU
_CORE_PREFILL_RATE = (18e9, 45e9)
_PUBLISHED_MODEL_WEIGHTS = 6.48e9  # in Llama-2-7B's layers
_SHARE_OF_PUBLISHED_PREFILL = (0.5, 1.15)


def decode_range(
    shape: ModelShape, gpu_layers: int, profile: Profile, threads: int, filled: Layout | None = None
) -> Range:
    """Predict decode speed. A token reads every weight once, bound by memory bandwidth or by dequantizing.

    With `filled`, it also reads a cache as large as that layout's.
    """
    device_layers, host_layers = split_layers(shape, gpu_layers)
    on_device = shape.loops * sum(layer.weight_bytes for layer in device_layers)
    on_host = shape.loops * sum(layer.weight_bytes for layer in host_layers)
    if gpu_layers:
        on_device += shape.output_bytes
    else:
        on_host += shape.output_bytes
    core_seconds = sum(count / _core_rate(name) for name, count in shape.computed_weights.items())
    host_seconds = core_seconds * on_host / (on_device + on_host) / min(threads, profile.threads)
    device_cache, host_cache = (
        cache_bytes(layers, filled.context, filled.kv_type) if filled else 0 for layers in (device_layers, host_layers)
    )

    def tokens_per_second(bandwidth_share: float, core_share: float, layer_seconds: float) -> float:
        seconds = max(on_host / (bandwidth_share * profile.host_bandwidth * 1e9), host_seconds / core_share)
        seconds += host_cache / (bandwidth_share * profile.host_bandwidth * 1e9)
        if gpu := profile.gpu:
            reading = (on_device * _codebook_slowdown(shape, gpu) + device_cache) / (
                bandwidth_share * gpu.bandwidth * 1e9
            )
            seconds += max(reading, len(device_layers) * layer_seconds)
        return 1 / seconds

    low, high = map(tokens_per_second, _SHARE_OF_BANDWIDTH, _SHARE_OF_CORE_RATE, _LAYER_SECONDS)
    return low, high


def prefill_range(shape: ModelShape, gpu_layers: int, profile: Profile, threads: int) -> Range | None:
    """Predict prefill speed. None for a GPU with no published figure, or with only part of the layers."""
    weights = max(1, sum(shape.computed_weights.values()) - shape.vocabulary * shape.hidden)
    if not gpu_layers:
        low, high = (rate * min(threads, profile.threads) / weights for rate in _CORE_PREFILL_RATE)
    elif profile.gpu and profile.gpu.prefill_tps and gpu_layers == shape.offloadable_layers:
        scaled = profile.gpu.prefill_tps * _PUBLISHED_MODEL_WEIGHTS / weights
        low, high = (share * scaled for share in _SHARE_OF_PUBLISHED_PREFILL)
    else:
        return None
    return low, high


def seconds_per_weight(tensor_type: str, profile: Profile) -> float:
    """What one weight of this type adds to a token's time, with every layer on the GPU if there is one."""
    bits = _bits(tensor_type)
    if profile.gpu:
        return max(bits, _least_bits(tensor_type, profile.gpu)) / (8e9 * profile.gpu.bandwidth)
    reading = bits / (8e9 * _SHARE_OF_BANDWIDTH[0] * profile.host_bandwidth)
    return max(reading, 1 / (_SHARE_OF_CORE_RATE[0] * _core_rate(tensor_type) * profile.threads))


def _bits(name: str) -> float:
    block, block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[name]]
    return 8 * block_bytes / block


def _core_rate(name: str) -> float:
    return _CORE_RATES[name] * 1e9 if name in _CORE_RATES else _CORE_BYTES_PER_SECOND * 8 / _bits(name)


def _least_bits(name: str, gpu: Gpu) -> float:
    return _CODEBOOK_BITS.get(gpu.backend, _USUAL_CODEBOOK_BITS) if name.startswith("IQ") else 0


def _codebook_slowdown(shape: ModelShape, gpu: Gpu) -> float:
    counts = shape.computed_weights.items()
    stored = sum(count * _bits(name) for name, count in counts)
    effective = sum(count * max(_bits(name), _least_bits(name, gpu)) for name, count in counts)
    return effective / stored if stored else 1
