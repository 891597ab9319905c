"""Estimate the shape of a catalog file that is not downloaded, from its published size."""

from edgekit.model.catalog import Entry
from edgekit.model.header import stored_bytes
from edgekit.model.shape import Layer, ModelShape

_ROUNDING_BYTES = 5 * 10**6  # sizes are published to 0.01 GB
_MAIN_TENSOR_TYPE = {"IQ2_M": "IQ2_S", "Q3_K_M": "Q3_K", "Q4_K_M": "Q4_K", "Q5_K_M": "Q5_K"}


def published_shape(entry: Entry, file_type: str) -> ModelShape:
    """Divide the file's bytes between its tensors, erring toward needing more memory."""
    dims = entry.dimensions
    main_type = _MAIN_TENSOR_TYPE.get(file_type, file_type)
    # A tied embedding is on the GPU and in RAM, so a large one costs most. An untied one only spares the GPU.
    head_type = "Q8_0" if file_type == "Q8_0" else "Q6_K"
    embedding_type = head_type if dims.tied else main_type
    table = dims.vocabulary * dims.hidden  # weights in the embedding table
    total = round((entry.files[file_type] - dims.unloaded_gb) * 1e9) + _ROUNDING_BYTES
    embedding_bytes, output_bytes = stored_bytes(table, embedding_type), stored_bytes(table, head_type)
    block_bytes = (total - output_bytes - (0 if dims.tied else embedding_bytes)) // dims.blocks

    def layer(index: int) -> Layer:
        attends = (index + 1) % dims.attention_every == 0
        weights = block_bytes if index < dims.blocks else 0
        return Layer(weights, dims.cache_values, 0) if attends else Layer(weights, 0, dims.state_bytes)

    computed = {main_type: dims.loops * (dims.parameters - (1 if dims.tied else 2) * table)}
    computed[head_type] = computed.get(head_type, 0) + table
    return ModelShape(
        layers=tuple(map(layer, range(dims.blocks * dims.loops))),
        loops=dims.loops,
        unloaded_blocks=dims.unloaded_blocks,
        embedding_bytes=embedding_bytes,
        output_bytes=output_bytes,
        tied=dims.tied,
        parameters=dims.parameters,
        hidden=dims.hidden,
        feed_forward=dims.feed_forward,
        head_size=dims.head_size,
        vocabulary=dims.vocabulary,
        trained_context=dims.trained_context,
        heads=dims.heads,
        merges=dims.merges,
        embedding_type=embedding_type,
        largest_matrix_bytes=stored_bytes(dims.hidden * dims.feed_forward, head_type),
        computed_weights=computed,
        evaluated_context=entry.evaluated_context,
        architecture=dims.architecture,
        unloaded_bytes=round(dims.unloaded_gb * 1e9),
    )
