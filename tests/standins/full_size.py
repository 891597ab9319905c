"""A checkpoint for benchmarks: FrogNano's shape, with random weights."""

import json
import shutil

import gguf
import ml_dtypes
import numpy as np
import torch
import transformers
from safetensors.numpy import save_file

from tests import peer
from tests.standins.checkpoints import QWEN35_ROPE, qwen35_tokenizer

_SHARD_BYTES = 2_500_000_000


def save_random_frognano(folder, layers=32):
    """In BF16, with vision parts, and with Qwen3.5's real vocabulary and chat template."""
    text = {
        "vocab_size": 248320,
        "hidden_size": 2560,
        "intermediate_size": 9216,
        "num_hidden_layers": layers,
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 32,
        "max_position_embeddings": 262144,
        "tie_word_embeddings": True,
        "rope_parameters": QWEN35_ROPE,
    }
    vision = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16, "out_hidden_size": 2560}
    config = transformers.Qwen3_5Config(text_config=text, vision_config=vision, tie_word_embeddings=True)
    config.architectures = ["Qwen3_5ForConditionalGeneration"]
    config.save_pretrained(folder)
    with torch.device("meta"):
        model = transformers.Qwen3_5ForConditionalGeneration(config)
    shards, size = [{}], 0
    for name, parameter in model.named_parameters():
        if size > _SHARD_BYTES:
            shards.append({})
            size = 0
        shards[-1][name] = tuple(parameter.shape)
        size += 2 * parameter.numel()

    pool = np.random.default_rng(0).normal(0, 0.02, 2**24 + 1).astype(ml_dtypes.bfloat16)  # odd, so no two rows match
    index = {}
    for number, shapes in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        tensors = {key: np.resize(np.roll(pool, 7919 * n), shape) for n, (key, shape) in enumerate(shapes.items())}
        save_file(tensors, folder / name, {"format": "pt"})
        index |= dict.fromkeys(shapes, name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": index}))
    qwen35_tokenizer(gguf.GGUFReader(peer.source() / "models/ggml-vocab-qwen35.gguf"), folder)
    shutil.copy(peer.source() / "models/templates/Qwen3.5-4B.jinja", folder / "chat_template.jinja")
