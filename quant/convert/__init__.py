"""Convert a safetensors checkpoint to GGUF, a few rows at a time."""

from dataclasses import dataclass
from pathlib import Path

from edgekit.engine.engine import smoke_test
from edgekit.model.header import Header, read_header
from edgekit.quant.convert.checkpoint import open_checkpoint
from edgekit.quant.convert.writer import write_gguf
from edgekit.system import storage
from edgekit.system.progress import OnProgress, Progress, unreported


@dataclass(frozen=True)
class Converted:
    header: Header
    dropped: dict[str, int]  # kind of tensor to how many were left out
    notes: tuple[str, ...]


def convert(
    source: str,
    output: Path,
    *,
    file_type: str = "F16",
    overwrite: bool = False,
    keep_mtp: bool = False,
    on_progress: OnProgress = unreported,
) -> Converted:
    """Write a checkpoint as a GGUF, and check that it loads. `source` is a folder, a hub id or a catalog name."""
    storage.check_output(output, overwrite=overwrite)
    storage.clear_abandoned(output.parent, output.name)
    checkpoint = open_checkpoint(source, on_progress, keep_mtp=keep_mtp)
    with storage.atomic_output(output) as partial:
        write_gguf(checkpoint, partial, file_type, on_progress)
        on_progress(Progress("Load test", 0, 1))
        smoke_test(partial)
        on_progress(Progress("Load test", 1, 1))
    return Converted(read_header(output), checkpoint.tensors.dropped, checkpoint.notes)
