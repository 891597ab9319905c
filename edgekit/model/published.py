"""The shape of a catalog file that is not downloaded, from its published size."""

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from edgekit.model.catalog import Entry
from edgekit.model.shape import Layer, ModelShape

_ROUNDING_BYTES = 5 * 10**6  # sizes are published to 0.01 GB
_MAIN_TENSOR_TYPE = {"IQ2_M": "IQ2_S", "Q3_K_M": "Q3_K", "Q4_K_M": "Q4_K", "Q5_K_M": "Q5_K"}


def published_shape(entry: Entry, file_type: str) -> ModelShape:
    """How the bytes divide between tensors is a guess, made so that it errs toward needing more memory."""
    d = entry.dimensions
    main_type = _MAIN_TENSOR_TYPE.get(file_type, file_type)
    # A tied embedding is on the GPU and in RAM, so a large one costs most. An untied one only spares the GPU.
    head_type = "Q8_0" if file_type == "Q8_0" else "Q6_K"
    embedding_type = head_type if d.tied else main_type
    table = d.vocabulary * d.hidden
    total = round((entry.files[file_type] - d.unloaded_gb) * 1e9) + _ROUNDING_BYTES
    block_bytes = (total - _bytes(table, head_type) - (0 if d.tied else _bytes(table, embedding_type))) // d.blocks

    def layer(index: int) -> Layer:
        attends = (index + 1) % d.attention_every == 0
        weights = block_bytes if index < d.blocks else 0
        return Layer(weights, d.cache_values, 0) if attends else Layer(weights, 0, d.state_bytes)

    computed = {main_type: d.loops * (d.parameters - (1 if d.tied else 2) * table)}
    computed[head_type] = computed.get(head_type, 0) + table
    return ModelShape(
        layers=tuple(map(layer, range(d.blocks * d.loops))),
        loops=d.loops,
        unloaded_blocks=d.unloaded_blocks,
        embedding_bytes=_bytes(table, embedding_type),
        output_bytes=_bytes(table, head_type),
        tied=d.tied,
        parameters=d.parameters,
        hidden=d.hidden,
        feed_forward=d.feed_forward,
        head_size=d.head_size,
        vocabulary=d.vocabulary,
        trained_context=d.trained_context,
        heads=d.heads,
        merges=d.merges,
        embedding_type=embedding_type,
        largest_matrix_bytes=_bytes(d.hidden * d.feed_forward, head_type),
        computed_weights=computed,
        evaluated_context=entry.evaluated_context,
    )


def _bytes(weights: int, tensor_type: str) -> int:
    block, block_bytes = GGML_QUANT_SIZES[GGMLQuantizationType[tensor_type]]
    return weights // block * block_bytes
