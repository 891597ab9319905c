"""Qwen2, and Qwen3 (FastContext)."""

from gguf import MODEL_ARCH, GGUFWriter, RopeScalingType

from edgekit.quant.convert.architecture import Architecture, Transforms, unsupported


class Qwen2(Architecture):
    name = "qwen2"
    gguf_arch = MODEL_ARCH.QWEN2

    def write_metadata(self, writer: GGUFWriter) -> None:
        super().write_metadata(writer)
        if self.config.get("use_sliding_window"):
            raise unsupported("sliding-window attention")
        if self.rope_type == "yarn" and not self.rope.keys() & {"attention_factor", "mscale", "beta_fast", "beta_slow"}:
            writer.add_rope_scaling_type(RopeScalingType.YARN)
            writer.add_rope_scaling_factor(self.rope_value("factor"))
            original = self.rope.get("original_max_position_embeddings", self.count("max_position_embeddings"))
            writer.add_rope_scaling_orig_ctx_len(original)
        elif self.rope_type != "default":
            raise unsupported(f"this {self.rope_type} rope scaling")

    def layer_tensors(self) -> Transforms:
        return super().layer_tensors() | {f"self_attn.{x}_proj.bias": None for x in "qkv"}


class Qwen3(Qwen2):
    name = "qwen3"
    gguf_arch = MODEL_ARCH.QWEN3

    def layer_tensors(self) -> Transforms:
        return super().layer_tensors() | {f"self_attn.{x}_norm.weight": None for x in "qk"}
