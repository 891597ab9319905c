"""What a quantized file records about itself."""

import hashlib
import json
from dataclasses import asdict
from importlib.metadata import version

from gguf import GGML_QUANT_VERSION, LlamaFileType

from edgekit.model import catalog
from edgekit.model.header import Header
from edgekit.quant.goals import Goal
from edgekit.quant.job import Job
from edgekit.quant.tensors import Metadata

_RECIPE_VERSION = 1
_LONGEST_NAME = 100  # bytes; all of the record has to fit in what the budget sets aside


def record(job: Job, goal: Goal) -> Metadata:
    base, settings = job.origin.outline, job.settings
    recipe: dict[str, object] = {
        "version": _RECIPE_VERSION,
        "edgekit": version("edgekit"),
        "for": _cut(goal.wish.label),
    }
    if goal.context:
        recipe["context"] = goal.context
    method = asdict(goal.method) | ({"feedback": False} if settings.imatrix else {})
    recipe["method"] = ["stock"] if goal.is_stock else [name for name, used in method.items() if used]
    if goal.file_type != "Q8_0":
        if settings.imatrix:
            recipe["imatrix"] = _cut(settings.imatrix.name)
        if not (settings.imatrix and goal.is_stock):
            recipe["calibration"] = _cut(job.calibration_name)
            recipe["calibration_sha256"] = _digest(job.text)
    metadata: dict[str, str | int] = {
        "general.file_type": LlamaFileType[f"MOSTLY_{goal.file_type}"],
        "general.quantization_version": GGML_QUANT_VERSION,
        "edgekit.source": _cut(job.origin.label),
        "edgekit.recipe": json.dumps(recipe, ensure_ascii=False),
    }
    if "general.license" not in base.metadata:
        entry = catalog.entry_for(base)
        metadata["general.license"] = entry.licence if entry else "unknown"
    return metadata


def was_calibrated_on(model: Header, text: str) -> bool:
    return _digest(text) in str(model.metadata.get("edgekit.recipe"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _cut(name: str) -> str:
    return name.encode(errors="replace")[:_LONGEST_NAME].decode(errors="ignore")
