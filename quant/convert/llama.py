"""Llama 2 and 3, and models of their shape such as SmolLM2."""

from functools import partial

import numpy as np
from gguf import MODEL_ARCH, GGUFWriter, RopeScalingType

from edgekit.quant.convert.architecture import Architecture, Array, Transforms, unsupported


class Llama(Architecture):
    name = "llama"
    gguf_arch = MODEL_ARCH.LLAMA

    def write_metadata(self, writer: GGUFWriter) -> None:
        super().write_metadata(writer)
        writer.add_rope_dimension_count(self.head_size)
        if self.rope_type == "linear":
            writer.add_rope_scaling_type(RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(self.rope_value("factor"))
        elif self.rope_type not in ("default", "llama3"):
            raise unsupported(f"{self.rope_type} rope scaling")

    def layer_tensors(self) -> Transforms:
        return super().layer_tensors() | {
            "self_attn.q_proj.weight": partial(_permute, heads=self.heads),
            "self_attn.k_proj.weight": partial(_permute, heads=self.kv_heads),
        }

    def computed_tensors(self) -> dict[str, Array]:
        if self.rope_type != "llama3":
            return {}
        # Llama 3 slows the rotations that were too slow to repeat within its first context length.
        value = self.rope_value
        wavelengths = 2 * np.pi * value("rope_theta") ** (np.arange(0, self.head_size, 2) / self.head_size)
        turns = value("original_max_position_embeddings") / wavelengths
        speeds = np.interp(turns, [value("low_freq_factor"), value("high_freq_factor")], [1 / value("factor"), 1])
        return {"rope_freqs.weight": (1 / speeds).astype(np.float32)}


def _permute(rows: Array, heads: int) -> Array:
    """Reorder each head's rows for RoPE: transformers pairs row i with row i + half, and llama.cpp neighbours."""
    return rows.reshape(heads, 2, -1, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)
