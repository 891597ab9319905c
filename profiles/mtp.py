"""Add the MTP block to a model's shape, so that every plan counts its memory."""

from dataclasses import replace

from edgekit.model.shape import Layer, ModelShape
from edgekit.system.errors import RefusedError


def with_mtp(shape: ModelShape) -> ModelShape:
    """The block is sized as a model of one attention layer, which shares the embedding and the output head."""
    if not (shape.unloaded_blocks == 1 and shape.unloaded_bytes and shape.architecture == "qwen35"):
        raise RefusedError(
            "--mtp needs a Qwen3.5 file with an MTP block, and this has none. `edgekit convert --keep-mtp` keeps it."
        )
    block = Layer(shape.unloaded_bytes, max(layer.cache_values for layer in shape.layers), 0)
    return replace(shape, mtp_block=replace(shape, layers=(block,), embedding_bytes=0, output_bytes=0))
