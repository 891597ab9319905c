"""Predict decode speed at the start of a conversation. Each token reads every weight once."""

from edgekit.model.shape import ModelShape
from edgekit.profiles.memory import split_layers
from edgekit.profiles.profile import Profile

# (low, high); docs/hardware.md gives the runs that these come from.
_SHARE_OF_BANDWIDTH = (0.55, 0.88)
_WEIGHTS_PER_SECOND_PER_CORE = (7e9, 14e9)


def decode_range(shape: ModelShape, gpu_layers: int, profile: Profile) -> tuple[float, float]:
    """Tokens a second, (low, high)."""
    device_layers, host_layers = split_layers(shape, gpu_layers)
    on_device = shape.loops * sum(layer.weight_bytes for layer in device_layers)
    on_host = shape.loops * sum(layer.weight_bytes for layer in host_layers)
    if gpu_layers:
        on_device += shape.output_bytes
    else:
        on_host += shape.output_bytes
    host_weights = shape.loops * shape.parameters * on_host / (on_device + on_host)

    def tokens_per_second(share: float, core_rate: float) -> float:
        device_time = on_device / (share * profile.gpu.bandwidth * 1e9) if profile.gpu else 0
        host_time = max(on_host / (share * profile.host_bandwidth * 1e9), host_weights / (core_rate * profile.threads))
        return round(1 / (device_time + host_time), 1)

    low, high = map(tokens_per_second, _SHARE_OF_BANDWIDTH, _WEIGHTS_PER_SECOND_PER_CORE)
    return low, high
