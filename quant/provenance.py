"""The metadata that a quantized file records about itself: its source, recipe and licence."""

import hashlib
import json
from importlib.metadata import version

from gguf import GGML_QUANT_VERSION, LlamaFileType

from edgekit.model import catalog
from edgekit.model.header import Header
from edgekit.model.shape import read_shape
from edgekit.quant.budget import Recipe
from edgekit.quant.job import QuantizeJob
from edgekit.quant.tensors import Metadata

_RECIPE_VERSION = 1
_MAX_NAME = 90  # bytes; all of the record has to fit in what the budget sets aside


def record(job: QuantizeJob, recipe: Recipe, *, is_sequential: bool = False) -> Metadata:
    """The GGUF metadata that says what the file was made from, and how."""
    base = job.source.header
    metadata: Metadata = {
        "general.file_type": LlamaFileType[f"MOSTLY_{recipe.file_type}"],
        "general.quantization_version": GGML_QUANT_VERSION,
        "edgekit.source": _truncate(job.source.label),
        "edgekit.recipe": json.dumps(_recipe_json(job, recipe, is_sequential), ensure_ascii=False),
    }
    if "general.license" not in base.metadata:
        entry = catalog.entry_for(base)
        metadata["general.license"] = entry.licence if entry else "unknown"
    return metadata


def was_calibrated_on(model: Header, text: str) -> bool:
    return _digest(text) in str(model.metadata.get("edgekit.recipe"))


def _recipe_json(job: QuantizeJob, recipe: Recipe, is_sequential: bool) -> dict[str, object]:
    imatrix = job.options.imatrix
    fields: dict[str, object] = {
        "version": _RECIPE_VERSION,
        "edgekit": version("edgekit"),
        "for": _truncate(recipe.target.label),
    }
    if recipe.context:
        fields["context"] = recipe.context
    own = ["search", "feedback", "head", "sequential"] if is_sequential else ["search", "head"]
    fields["method"] = ["stock"] if recipe.is_stock else own
    if recipe.speed_on:
        fields["speed_on"] = _truncate(recipe.speed_on.name)
    if job.options.rotate:
        fields["rotated"] = True
    if job.options.pruning:
        fields["pruned_from"] = read_shape(job.source.header).vocabulary
    if recipe.file_type != "Q8_0":
        if imatrix:
            fields["imatrix"] = _truncate(imatrix.name)
        if not (imatrix and recipe.is_stock):
            fields["calibration"] = _truncate(job.calibration_name)
            fields["calibration_sha256"] = _digest(job.text)
            fields["effort"] = job.options.effort
    return fields


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _truncate(name: str) -> str:
    return name.encode(errors="replace")[:_MAX_NAME].decode(errors="ignore")
