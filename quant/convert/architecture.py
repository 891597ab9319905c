"""What the architectures share: the usual header keys and the usual tensor names."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gguf import GGUFWriter
from numpy.typing import NDArray

from edgekit.errors import RefusedError

Array = NDArray[np.float32]
Transform = Callable[[Array], Array]


@dataclass(frozen=True)
class Target:
    name: str
    transform: Transform | None = None  # needs the whole tensor, and keeps its number of values


@dataclass(frozen=True)
class Dropped:
    kind: str


class Architecture:
    name: ClassVar[str]
    default_rope_theta: ClassVar[float] = 10_000.0

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = {key: value for key, value in config.items() if value is not None}
        # A model with vision parts nests its language model's values.
        self.config |= {key: value for key, value in self.config.get("text_config", {}).items() if value is not None}
        self.layers = self.count("num_hidden_layers")
        self.hidden = self.count("hidden_size")
        self.vocabulary_size = self.count("vocab_size")
        self.heads = self.count("num_attention_heads")
        self.kv_heads = self.count("num_key_value_heads", self.heads)
        self.head_size = self.count("head_dim", self.hidden // self.heads)
        self.tied = bool(config.get("tie_word_embeddings", self.config.get("tie_word_embeddings")))
        # transformers 5 keeps these together; version 4 kept them apart.
        self.rope: dict[str, Any] = {
            "rope_theta": self.config.get("rope_theta", self.default_rope_theta),
            **self.config.get("rope_scaling", {}),
            **self.config.get("rope_parameters", {}),
        }
        self.rope_type = self.rope.get("rope_type", self.rope.get("type", "default"))
        if "quantization_config" in self.config:
            raise RefusedError("This checkpoint is already quantized. Convert the original BF16 or F16 one.")
        if self.config.get("hidden_act", "silu") != "silu":
            raise unsupported(f"the activation {self.config['hidden_act']}")

    def count(self, key: str, default: int | None = None) -> int:
        value = self.config[key] if default is None else self.config.get(key, default)
        if type(value) is not int or not 0 < value < 2**31:
            raise ValueError(f"{key} is {value!r}, not a positive whole number")
        return value

    def write_metadata(self, writer: GGUFWriter) -> None:
        writer.add_block_count(self.layers)
        writer.add_context_length(self.count("max_position_embeddings"))
        writer.add_embedding_length(self.hidden)
        writer.add_feed_forward_length(self.count("intermediate_size"))
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(float(self.config.get("rms_norm_eps", 1e-6)))
        writer.add_rope_freq_base(float(self.rope["rope_theta"]))

    def outer_targets(self) -> dict[str, Target]:
        return {
            "model.embed_tokens.weight": Target("token_embd.weight"),
            "model.norm.weight": Target("output_norm.weight"),
            "lm_head.weight": Target("output.weight"),
        }

    def layer_targets(self) -> dict[str, Target]:
        return {
            "input_layernorm.weight": Target("attn_norm.weight"),
            "self_attn.q_proj.weight": Target("attn_q.weight"),
            "self_attn.k_proj.weight": Target("attn_k.weight"),
            "self_attn.v_proj.weight": Target("attn_v.weight"),
            "self_attn.o_proj.weight": Target("attn_output.weight"),
            "post_attention_layernorm.weight": Target("ffn_norm.weight"),
            "mlp.gate_proj.weight": Target("ffn_gate.weight"),
            "mlp.up_proj.weight": Target("ffn_up.weight"),
            "mlp.down_proj.weight": Target("ffn_down.weight"),
        }

    def computed_tensors(self) -> dict[str, Array]:
        """Tensors that llama.cpp wants and the checkpoint does not store."""
        return {}

    def target(self, name: str) -> Target | Dropped:
        if name == "lm_head.weight" and self.tied:
            return Dropped("tied output head")
        if name.endswith("rotary_emb.inv_freq"):
            return Dropped("rope table")
        layer = re.fullmatch(r"model\.layers\.(\d+)\.(.+)", name)
        found = self.layer_targets().get(layer[2]) if layer else self.outer_targets().get(name)
        if found is None:
            raise unsupported(f"the tensor {name}")
        return Target(f"blk.{layer[1]}.{found.name}", found.transform) if layer else found


def unsupported(what: str) -> RefusedError:
    return RefusedError(
        f"edgekit cannot convert {what}. Make an F16 GGUF with llama.cpp's convert_hf_to_gguf.py, "
        "or download one, and give that to `edgekit quantize`."
    )
