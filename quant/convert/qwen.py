"""Qwen2, and Qwen3 (FastContext)."""

from gguf import GGUFWriter, RopeScalingType

from edgekit.quant.convert.architecture import Architecture, Target, unsupported


class Qwen2(Architecture):
    name = "qwen2"

    def write_metadata(self, writer: GGUFWriter) -> None:
        super().write_metadata(writer)
        if self.config.get("use_sliding_window"):
            raise unsupported("sliding-window attention")
        if self.rope_type == "yarn" and not self.rope.keys() & {"attention_factor", "mscale", "beta_fast", "beta_slow"}:
            writer.add_rope_scaling_type(RopeScalingType.YARN)
            writer.add_rope_scaling_factor(float(self.rope["factor"]))
            original = self.rope.get("original_max_position_embeddings", self.count("max_position_embeddings"))
            writer.add_rope_scaling_orig_ctx_len(original)
        elif self.rope_type != "default":
            raise unsupported(f"this {self.rope_type} rope scaling")

    def layer_targets(self) -> dict[str, Target]:
        return super().layer_targets() | {f"self_attn.{x}_proj.bias": Target(f"attn_{x}.bias") for x in "qkv"}


class Qwen3(Qwen2):
    name = "qwen3"

    def layer_targets(self) -> dict[str, Target]:
        return super().layer_targets() | {f"self_attn.{x}_norm.weight": Target(f"attn_{x}_norm.weight") for x in "qk"}
