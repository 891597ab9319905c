"""Add the drafter that the user asks for to a model's shape, so that every plan counts its memory."""

from dataclasses import replace

from edgekit.model.header import read_header
from edgekit.model.shape import DrafterShape, Layer, ModelShape, read_shape
from edgekit.profiles.layout import Drafting
from edgekit.system.errors import RefusedError


def with_drafter(shape: ModelShape, drafting: Drafting) -> ModelShape:
    if drafting.mtp and drafting.draft_model:
        raise RefusedError("Give --mtp or --draft-model, but not both.")
    if drafting.mtp:
        return replace(shape, drafter=DrafterShape(_mtp_block(shape)))
    if not drafting.draft_model:
        return shape
    own = read_shape(read_header(drafting.draft_model))
    if (own.vocabulary, own.merges) != (shape.vocabulary, shape.merges):
        raise RefusedError(
            f"{drafting.draft_model} has another vocabulary than the model, so it cannot draft for it. "
            "Give a smaller model of the same family."
        )
    return replace(shape, drafter=DrafterShape(own, drafting.draft_model.absolute()))


def _mtp_block(shape: ModelShape) -> ModelShape:
    """As a model of one attention layer, which shares the embedding and the output head."""
    if not (shape.unloaded_blocks == 1 and shape.unloaded_bytes and shape.architecture == "qwen35"):
        raise RefusedError(
            "--mtp needs a Qwen3.5 file with an MTP block, and this has none. `edgekit convert --keep-mtp` keeps it."
        )
    block = Layer(shape.unloaded_bytes, max(layer.cache_values for layer in shape.layers), 0)
    return replace(shape, layers=(block,), embedding_bytes=0, output_bytes=0)
