"""Write a model of 6 MB with random weights. It has FrogNano's kinds of layer, and every type that its files use."""

from itertools import cycle
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

VOCABULARY = 512
_ARCHITECTURE = "qwen35"
_LAYERS, _HIDDEN, _FEED_FORWARD = 4, 512, 768
_HEADS, _HEAD_SIZE = 2, 256
_STATE_HEADS, _STATE_SIZE, _KERNEL = 2, 128, 4
# Where each block keeps its f16 scale. Any other bytes make a valid block.
_SCALE_AT = {
    **dict.fromkeys((Type.IQ2_XXS, Type.IQ2_XS, Type.IQ2_S, Type.IQ3_XXS, Type.IQ3_S, Type.IQ4_XS, Type.Q8_0), 0),
    Type.Q2_K: 80,
    Type.Q3_K: 108,
    Type.Q4_K: 0,
    Type.Q5_K: 0,
    Type.Q6_K: 208,
}
# These have a minimum after the scale. This many times the scale centres the weights on zero.
_MINIMUM = {Type.Q2_K: 1.5, Type.Q4_K: 7.5, Type.Q5_K: 15.5}


def write_random_model(path: Path, seed: int = 0) -> None:
    writer, random, types = _start(path), np.random.default_rng(seed), cycle(_SCALE_AT)
    for name, shape in _tensor_shapes().items():
        if name.endswith("norm.weight"):
            writer.add_tensor(name, np.ones(shape, np.float32))
        elif name.endswith("ssm_a"):
            writer.add_tensor(name, np.full(shape, -0.1, np.float32))
        elif len(shape) == 1 or min(shape) <= _KERNEL:
            writer.add_tensor(name, random.normal(0, shape[-1] ** -0.5, shape).astype(np.float32))
        else:
            writer.add_tensor(name, _quantized(random, shape, kind := next(types)), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _quantized(random: np.random.Generator, shape: tuple[int, ...], kind: Type) -> NDArray[np.uint8]:
    """Random blocks, scaled so that a product with them keeps its input's size."""
    (rows, columns), (block, block_bytes) = shape, gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (rows * columns // block, block_bytes), np.uint8)

    def set_scale(scale: float) -> None:
        values = np.array([scale, scale * _MINIMUM[kind]] if kind in _MINIMUM else [scale], np.float16).view(np.uint8)
        blocks[:, _SCALE_AT[kind] : _SCALE_AT[kind] + len(values)] = values

    set_scale(1)
    set_scale(columns**-0.5 / float(gguf.dequantize(blocks[:64], kind).std()))
    return blocks.reshape(rows, -1)


def _tensor_shapes() -> dict[str, tuple[int, ...]]:
    state, heads = _STATE_HEADS * _STATE_SIZE, _HEADS * _HEAD_SIZE
    common = {
        **dict.fromkeys(("attn_norm.weight", "post_attention_norm.weight"), (_HIDDEN,)),
        **dict.fromkeys(("ffn_gate.weight", "ffn_up.weight"), (_FEED_FORWARD, _HIDDEN)),
        "ffn_down.weight": (_HIDDEN, _FEED_FORWARD),
    }
    recurrent = {
        "attn_qkv.weight": (3 * state, _HIDDEN),
        "attn_gate.weight": (state, _HIDDEN),
        "ssm_conv1d.weight": (3 * state, _KERNEL),
        **dict.fromkeys(("ssm_dt.bias", "ssm_a"), (_STATE_HEADS,)),
        **dict.fromkeys(("ssm_alpha.weight", "ssm_beta.weight"), (_STATE_HEADS, _HIDDEN)),
        "ssm_norm.weight": (_STATE_SIZE,),
        "ssm_out.weight": (_HIDDEN, state),
    }
    attention = {
        "attn_q.weight": (2 * heads, _HIDDEN),
        **dict.fromkeys(("attn_k.weight", "attn_v.weight"), (_HEAD_SIZE, _HIDDEN)),
        **dict.fromkeys(("attn_q_norm.weight", "attn_k_norm.weight"), (_HEAD_SIZE,)),
        "attn_output.weight": (_HIDDEN, heads),
    }
    shapes: dict[str, tuple[int, ...]] = {"token_embd.weight": (VOCABULARY, _HIDDEN), "output_norm.weight": (_HIDDEN,)}
    for layer in range(_LAYERS):
        tensors = common | (attention if layer == _LAYERS - 1 else recurrent)
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in tensors.items()}
    return shapes | {"output.weight": (VOCABULARY, _HIDDEN)}


def _start(path: Path) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, _ARCHITECTURE)
    numbers = {
        "block_count": _LAYERS,
        "full_attention_interval": _LAYERS,
        "context_length": 4096,
        "embedding_length": _HIDDEN,
        "feed_forward_length": _FEED_FORWARD,
        "rope.dimension_count": 64,
        "attention.head_count": _HEADS,
        "attention.head_count_kv": 1,
        "attention.key_length": _HEAD_SIZE,
        "attention.value_length": _HEAD_SIZE,
        "ssm.conv_kernel": _KERNEL,
        "ssm.state_size": _STATE_SIZE,
        "ssm.inner_size": _STATE_HEADS * _STATE_SIZE,
        "ssm.group_count": _STATE_HEADS,
        "ssm.time_step_rank": _STATE_HEADS,
        "vocab_size": VOCABULARY,
    }
    for key, number in numbers.items():
        writer.add_uint32(f"{_ARCHITECTURE}.{key}", number)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_ARCHITECTURE)
    writer.add_token_list([str(number) for number in range(VOCABULARY)])
    writer.add_token_merges(["1 0"])
    return writer
