"""Qwen3.5 (FrogNano): a hybrid of gated delta layers and full attention. Only its language model is kept."""

import numpy as np
from gguf import MODEL_ARCH, GGUFWriter

from edgekit.quant.convert.architecture import (
    Architecture,
    Array,
    DroppedTensor,
    MappedTensor,
    Transform,
    Transforms,
    positive,
    unsupported,
)

_MTP_NORMS = {"pre_fc_norm_embedding": "enorm", "pre_fc_norm_hidden": "hnorm", "norm": "shared_head_norm"}


class Qwen35(Architecture):
    name = "qwen35"
    gguf_arch = MODEL_ARCH.QWEN35

    def write_metadata(self, writer: GGUFWriter) -> None:
        super().write_metadata(writer)
        if self.rope_type != "default":
            raise unsupported(f"{self.rope_type} rope scaling")
        rotated = self.rope.get("partial_rotary_factor", self.config.get("partial_rotary_factor", 0.25))
        writer.add_rope_dimension_count(int(self.head_size * positive("partial_rotary_factor", rotated)))
        writer.add_rope_dimension_sections([*self.rope.get("mrope_section", [11, 11, 10]), 0][:4])
        writer.add_ssm_conv_kernel(self.count("linear_conv_kernel_dim"))
        writer.add_ssm_state_size(self.count("linear_key_head_dim"))
        writer.add_ssm_group_count(self.count("linear_num_key_heads"))
        writer.add_ssm_time_step_rank(self.count("linear_num_value_heads"))
        writer.add_ssm_inner_size(self.count("linear_num_value_heads") * self.count("linear_value_head_dim"))
        writer.add_full_attention_interval(self._attention_interval())
        if self.keeps_mtp:
            writer.add_nextn_predict_layers(1)

    def map_tensor(self, name: str) -> MappedTensor | DroppedTensor | None:
        if name.startswith("model.visual."):
            return DroppedTensor("vision")
        if name.startswith("model.mtp."):
            return self.mtp_tensors().get(name) if self.keeps_mtp else DroppedTensor("MTP")
        return super().map_tensor(name)

    def mtp_tensors(self) -> dict[str, MappedTensor]:
        """llama.cpp takes the block for one more attention layer, with a few tensors of its own."""
        block = f"blk.{self.layers}.nextn"
        own = {"fc.weight": MappedTensor(f"{block}.eh_proj.weight")}
        for stored, name in _MTP_NORMS.items():
            own[f"{stored}.weight"] = MappedTensor(f"{block}.{name}.weight", _add_one)
        for key in self.layer_tensors():
            mapped = self.map_tensor(f"model.layers.{self.layers}.{key}")
            if isinstance(mapped, MappedTensor) and not key.startswith("linear_attn."):
                own[f"layers.0.{key}"] = mapped
        return {f"model.mtp.{name}": tensor for name, tensor in own.items()}

    def gguf_name(self, name: str) -> str | None:
        return super().gguf_name(name.replace(".dt_bias", ".dt_proj.bias"))  # gguf knows it only by this name

    def outer_tensors(self) -> Transforms:
        return super().outer_tensors() | {"model.norm.weight": _add_one}

    def layer_tensors(self) -> Transforms:
        query_and_key_rows = 2 * self.count("linear_num_key_heads") * self.count("linear_key_head_dim")
        tiled = self._tile_value_heads()
        return super().layer_tensors() | {
            "input_layernorm.weight": _add_one,
            "post_attention_layernorm.weight": _add_one,
            "self_attn.q_norm.weight": _add_one,
            "self_attn.k_norm.weight": _add_one,
            "linear_attn.in_proj_qkv.weight": self._tile_value_heads(after=query_and_key_rows),
            "linear_attn.conv1d.weight": self._tile_value_heads(after=query_and_key_rows),
            "linear_attn.in_proj_z.weight": tiled,
            "linear_attn.in_proj_a.weight": tiled,
            "linear_attn.in_proj_b.weight": tiled,
            "linear_attn.dt_bias": tiled,
            "linear_attn.A_log": lambda logs: -np.exp(tiled(logs)),
            "linear_attn.norm.weight": None,
            "linear_attn.out_proj.weight": lambda matrix: tiled(matrix.T).T,
        }

    def _tile_value_heads(self, after: int = 0) -> Transform:
        """Reorder value heads: transformers groups them by key head (a a b b), and ggml tiles them (a b a b)."""
        key_heads = self.count("linear_num_key_heads")
        per_key = self.count("linear_num_value_heads") // key_heads

        def reorder(rows: Array) -> Array:
            values = rows[after:]
            tiled = values.reshape(key_heads, per_key, -1).swapaxes(0, 1).reshape(values.shape)
            return np.concatenate([rows[:after], tiled])

        return reorder

    def _attention_interval(self) -> int:
        if "layer_types" not in self.config:
            return self.count("full_attention_interval", 4)
        full = [kind == "full_attention" for kind in self.config["layer_types"]]
        interval = full.index(True) + 1
        if full != [(layer + 1) % interval == 0 for layer in range(self.layers)]:
            raise unsupported("a Qwen3.5 model whose attention layers are unevenly spaced")
        return interval


def _add_one(scales: Array) -> Array:
    """Restore a norm's scales, which the checkpoint stores minus one."""
    return scales + 1
