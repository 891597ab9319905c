"""What a model needs from memory, layer by layer, as its header tells it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

from edgekit.model import catalog
from edgekit.model.header import Header, Tensor
from edgekit.system.errors import RefusedError

_F32_BYTES = 4
# The architectures whose KV cache follows from the header. Others may share, compress or window theirs.
MODELLED_ARCHITECTURES = ("qwen35", "nanbeige", "qwen3", "qwen2", "llama")


@dataclass(frozen=True)
class Layer:
    weight_bytes: int
    cache_values: int  # keys and values stored for each token
    state_bytes: int  # recurrent state, whatever the context


@dataclass(frozen=True)
class ModelShape:
    layers: tuple[Layer, ...]  # as they run: a looped model lists each pass
    loops: int
    unloaded_blocks: int  # MTP blocks: in the file and in llama.cpp's layer count, but loaded only to draft
    embedding_bytes: int
    output_bytes: int
    tied: bool
    parameters: int
    hidden: int
    feed_forward: int
    head_size: int
    vocabulary: int
    trained_context: int
    heads: int = 1
    merges: int = 0
    embedding_type: str = ""
    largest_matrix_bytes: int = 0  # in a layer
    computed_weights: Mapping[str, int] = field(default_factory=dict)  # weights that a token uses, by type
    evaluated_context: int | None = None
    is_modelled: bool = True  # if not, its cache is a guess until the engine is asked
    fingerprint: str = ""  # equal for files that cost the same to run; empty without a file
    architecture: str = ""
    is_rotated: bool = False
    unloaded_bytes: int = 0
    mtp_block: "ModelShape | None" = None  # if it is to be loaded

    @property
    def longest_context(self) -> int:
        return min(self.trained_context, self.evaluated_context or self.trained_context)

    @property
    def weight_bytes(self) -> int:
        untied = 0 if self.tied else self.embedding_bytes
        return sum(layer.weight_bytes for layer in self.layers) + self.output_bytes + untied

    @property
    def offloadable_layers(self) -> int:
        """Every layer and the output layer."""
        return len(self.layers) + 1


def read_shape(header: Header) -> ModelShape:
    try:
        return _shape(header)
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        raise RefusedError(
            f"{header.path} is not a language model that edgekit can size: its header has a missing or unusable "
            f"value ({error}). Give the GGUF of a text model."
        ) from None


def _shape(header: Header) -> ModelShape:
    def number(key: str, default: int | None = None, layer: int | None = None) -> int:
        """A header value; for those that may differ by layer, that layer's or else the largest."""
        name = f"{header.architecture}.{key}"
        value: Any = header.metadata[name] if default is None else header.metadata.get(name, default)
        if isinstance(value, tuple):
            value = max(value) if layer is None else value[layer]
        return int(value)

    tensors = {tensor.name: tensor for tensor in header.tensors}
    embedding = tensors["token_embd.weight"]
    block_bytes: Counter[int | None] = Counter()
    for tensor in header.tensors:
        block_bytes[tensor.block] += tensor.size

    hidden, loops = number("embedding_length"), number("num_loops", 1)
    heads = max(1, number("attention.head_count", 1))  # a purely recurrent model has none
    key_size = number("attention.key_length", hidden // heads)
    value_size = number("attention.value_length", hidden // heads)
    unloaded = number("nextn_predict_layers", 0)
    blocks = number("block_count") - unloaded
    if not (0 < blocks <= len(block_bytes) and 0 < loops <= 64):
        raise ValueError(f"{blocks} blocks, run {loops} times")

    def layer(index: int, weight_bytes: int) -> Layer:
        if header.architecture != "qwen35" or f"blk.{index}.ssm_conv1d.weight" not in tensors:
            return Layer(weight_bytes, number("attention.head_count_kv", heads, index) * (key_size + value_size), 0)
        inner, state = number("ssm.inner_size"), number("ssm.state_size")
        convolution = (number("ssm.conv_kernel") - 1) * (inner + 2 * number("ssm.group_count") * state)
        return Layer(weight_bytes, 0, (convolution + inner * state) * _F32_BYTES)

    tied = "output.weight" not in tensors
    in_layers = [tensor for tensor in header.tensors if tensor.block in range(blocks)]
    merges = header.metadata.get("tokenizer.ggml.merges")
    return ModelShape(
        layers=tuple(layer(i, 0 if loop else block_bytes[i]) for loop in range(loops) for i in range(blocks)),
        loops=loops,
        unloaded_blocks=unloaded,
        embedding_bytes=embedding.size,
        output_bytes=block_bytes[None] - (0 if tied else embedding.size),
        tied=tied,
        parameters=header.parameters,
        hidden=hidden,
        feed_forward=number("feed_forward_length", 4 * hidden),
        head_size=key_size,
        vocabulary=embedding.shape[1],
        trained_context=number("context_length"),
        heads=heads,
        merges=len(merges) if isinstance(merges, Sized) else 0,
        embedding_type=embedding.type,
        largest_matrix_bytes=max(tensor.size for tensor in in_layers),
        computed_weights=_weights_by_type([*in_layers * loops, tensors.get("output.weight", embedding)]),
        evaluated_context=catalog.context_limit(header),
        is_modelled=header.architecture in MODELLED_ARCHITECTURES and not number("expert_count", 0),
        fingerprint=_fingerprint(header),
        architecture=header.architecture,
        is_rotated=header.is_rotated,
        unloaded_bytes=sum(block_bytes[block] for block in range(blocks, blocks + unloaded)),
    )


def _weights_by_type(tensors: Iterable[Tensor]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for tensor in tensors:
        counts[tensor.type] += tensor.elements
    return dict(counts)


def _fingerprint(header: Header) -> str:
    tensors = sorted(f"{tensor.name} {tensor.type} {tensor.size}" for tensor in header.tensors)
    return hashlib.sha256("\n".join([header.architecture, *tensors]).encode()).hexdigest()[:16]
