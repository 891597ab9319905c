"""The unquantized model that a job starts from: a GGUF, or a checkpoint that is converted when the work begins."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from edgekit.model.header import Header, read_header
from edgekit.model.shape import read_shape
from edgekit.quant.convert.checkpoint import Checkpoint, open_checkpoint
from edgekit.quant.convert.writer import write_gguf, write_sparse
from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress

_UNQUANTIZED = {"F32", "F16", "BF16"}


@dataclass(frozen=True)
class SourceModel:
    label: str  # with no folder of this machine in it
    header: Header  # for a checkpoint, of a file that has the header and no weights
    checkpoint: Checkpoint | None = None

    def fingerprint(self) -> str:
        """A hash that changes with the model, made without reading its weights."""
        files = self.checkpoint.shards() if self.checkpoint else self.header.paths
        with self.header.path.open("rb") as file:
            digest = hashlib.sha256(file.read(self.header.data_start))
        digest.update(repr([(path.stat().st_size, path.stat().st_mtime_ns) for path in files]).encode())
        return digest.hexdigest()

    def materialize(self, folder: Path, on_progress: OnProgress) -> Header:
        """The model as a GGUF with its weights. A checkpoint is converted into the folder, once."""
        if self.checkpoint is None:
            return self.header
        converted = folder / "base.gguf"
        if not converted.exists():
            with storage.atomic_output(converted) as partial:
                write_gguf(self.checkpoint, partial, "F16", on_progress)
        return read_header(converted)


@contextmanager
def open_source_model(source: str, on_progress: OnProgress, *, may_download: bool = True) -> Iterator[SourceModel]:
    path = storage.user_path(source)
    if path.is_file() and path.suffix.lower() not in (".safetensors", ".json"):
        header = read_header(path.absolute())
        read_shape(header)  # refuses whatever is not a whole language model
        if not header.bytes_by_type.keys() <= _UNQUANTIZED:
            raise RefusedError(
                f"{source} is already quantized ({header.file_type}), and rounding twice loses far more than rounding "
                "once. Give the checkpoint, or an F16 or BF16 GGUF."
            )
        yield SourceModel(str(header.metadata.get("edgekit.source", path.name)), header)
        return
    checkpoint = open_checkpoint(source, on_progress, may_download=may_download)
    with TemporaryDirectory() as scratch:
        sparse = Path(scratch, "header.gguf")
        write_sparse(checkpoint, sparse, "F16")
        yield SourceModel(checkpoint.label, read_header(sparse), checkpoint)
