"""What the architectures share: the usual GGUF metadata, and the mapping of a checkpoint's tensors to GGUF's."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gguf import MODEL_ARCH, GGUFWriter, get_tensor_name_map
from numpy.typing import NDArray

from edgekit.system.errors import RefusedError

Array = NDArray[np.float32]
Transform = Callable[[Array], Array]
Transforms = dict[str, Transform | None]  # by a tensor's name in the checkpoint; None copies it as it is


@dataclass(frozen=True)
class MappedTensor:
    name: str
    transform: Transform | None = None  # needs the whole tensor, and keeps its number of values


@dataclass(frozen=True)
class DroppedTensor:
    kind: str  # as the user is told it


class Architecture:
    """How to convert one model family, given its config.json."""

    name: ClassVar[str]  # general.architecture
    gguf_arch: ClassVar[MODEL_ARCH]  # whose tensor names it uses
    default_rope_theta: ClassVar[float] = 10_000.0

    def __init__(self, config: Mapping[str, Any], *, keeps_mtp: bool = False) -> None:
        self.keeps_mtp = keeps_mtp
        self.config = {key: value for key, value in config.items() if value is not None}
        # A model with vision parts nests its language model's values.
        self.config |= {key: value for key, value in self.config.get("text_config", {}).items() if value is not None}
        self._name_map = get_tensor_name_map(self.gguf_arch, n_blocks=1)  # all layers are named like the first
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
        """A value of config.json that must be a positive whole number."""
        value = self.config[key] if default is None else self.config.get(key, default)
        if type(value) is not int or not 0 < value < 2**31:
            raise ValueError(f"{key} is {value!r}, not a positive whole number")
        return value

    def rope_value(self, key: str) -> float:
        return positive(key, self.rope[key])

    def write_metadata(self, writer: GGUFWriter) -> None:
        writer.add_block_count(self.layers + (1 if self.keeps_mtp else 0))
        writer.add_context_length(self.count("max_position_embeddings"))
        writer.add_embedding_length(self.hidden)
        writer.add_feed_forward_length(self.count("intermediate_size"))
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(positive("rms_norm_eps", self.config.get("rms_norm_eps", 1e-6)))
        writer.add_rope_freq_base(self.rope_value("rope_theta"))

    def outer_tensors(self) -> Transforms:
        """The known tensors outside the layers."""
        return dict.fromkeys(["model.embed_tokens.weight", "model.norm.weight", "lm_head.weight"])

    def layer_tensors(self) -> Transforms:
        """The known tensors of a layer. gguf can name many more, but any of those might need a transform."""
        attention = [f"self_attn.{x}_proj.weight" for x in "qkvo"]
        mlp = [f"mlp.{x}_proj.weight" for x in ("gate", "up", "down")]
        return dict.fromkeys(["input_layernorm.weight", "post_attention_layernorm.weight", *attention, *mlp])

    def mtp_tensors(self) -> dict[str, MappedTensor]:
        """All the tensors of its multi-token prediction block, if edgekit can convert that."""
        return {}

    def computed_tensors(self) -> dict[str, Array]:
        """Tensors that llama.cpp wants and the checkpoint does not store."""
        return {}

    def map_tensor(self, name: str) -> MappedTensor | DroppedTensor | None:
        """What a tensor of the checkpoint becomes; None for an unknown one."""
        if name.endswith("rotary_emb.inv_freq"):
            return DroppedTensor("rope table")
        layer = re.fullmatch(r"model\.layers\.(\d+)\.(.+)", name)
        known, key = (self.layer_tensors(), layer[2]) if layer else (self.outer_tensors(), name)
        gguf_name = self.gguf_name(f"model.layers.0.{key}" if layer else name)
        if key not in known or gguf_name is None:
            return None
        return MappedTensor(gguf_name.replace("blk.0.", f"blk.{layer[1]}.") if layer else gguf_name, known[key])

    def gguf_name(self, name: str) -> str | None:
        return self._name_map.get_name(name, try_suffixes=(".weight", ".bias"))


def positive(key: str, value: Any) -> float:
    """A value of config.json that must be a positive number, also in a GGUF's 32 bits. Python's JSON allows NaN."""
    number = math.nan if isinstance(value, bool) else float(value)
    if not float(np.finfo(np.float32).tiny) <= number <= float(np.finfo(np.float32).max):
        raise ValueError(f"{key} is {value!r}, not a positive number")
    return number


def unsupported(what: str) -> RefusedError:
    return RefusedError(
        f"edgekit cannot convert {what}. Make an F16 GGUF with llama.cpp's convert_hf_to_gguf.py, "
        "or download one, and give that to `edgekit quantize`."
    )
