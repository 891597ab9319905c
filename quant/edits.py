"""Changes to the unquantized model that come before calibration: a pruned vocabulary, and rotated weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import numpy as np

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import TokenizeWith
from edgekit.model.header import Header, Tensor, read_header
from edgekit.quant import texts
from edgekit.quant.rotation import Rotation, plan_rotation
from edgekit.quant.tensors import Metadata, Replacement, read_rows, write_copy
from edgekit.quant.vocabulary import scripts
from edgekit.quant.vocabulary.prune import (
    HAS_ROW_PER_TOKEN,
    Pruning,
    choose_tokens,
    named_tokens,
    pruned_metadata,
    template_text,
)
from edgekit.quant.vocabulary.tokens import read_vocabulary
from edgekit.system import storage
from edgekit.system.progress import OnProgress, Progress, unreported

_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Edits:
    rotation: Rotation | None = None
    kept_tokens: Sequence[int] | None = None
    metadata: Metadata = field(default_factory=dict)

    def write(self, base: Header, output: Path, on_progress: OnProgress = unreported, *, sparse: bool = False) -> None:
        """Write the edited model. A sparse file has its header and size, and no weights."""
        changed = [tensor for tensor in base.tensors if self._is_pruned(tensor) or self._is_rotated(tensor)]
        stage = "Rotating" if self.rotation else "Pruning"
        done, total = 0, sum(tensor.elements for tensor in changed)

        def data(tensor: Tensor) -> Iterator[bytes]:
            nonlocal done
            count, step = tensor.elements // tensor.shape[0], 1 + _VALUES_AT_ONCE // tensor.shape[0]
            for start in range(0, count, step):
                rows = range(start, min(start + step, count))
                yield self._edited(base, tensor, rows)
                done += len(rows) * tensor.shape[0]
                on_progress(Progress(stage, done, total))

        replaced = {tensor.name: Replacement(tensor.type, data(tensor), self._shape(tensor)) for tensor in changed}
        write_copy(base, output, self.metadata, replaced, sparse=sparse)

    def _is_pruned(self, tensor: Tensor) -> bool:
        return self.kept_tokens is not None and bool(HAS_ROW_PER_TOKEN.fullmatch(tensor.name))

    def _is_rotated(self, tensor: Tensor) -> bool:
        return self.rotation is not None and tensor.name in self.rotation.widths

    def _shape(self, tensor: Tensor) -> tuple[int, ...]:
        return (*tensor.shape[:-1], len(self.kept_tokens or ())) if self._is_pruned(tensor) else tensor.shape

    def _edited(self, base: Header, tensor: Tensor, rows: range) -> bytes:
        values = read_rows(base.part_with(tensor), tensor, rows)
        if self.kept_tokens and self._is_pruned(tensor):
            is_bias = len(tensor.shape) == 1
            values = values[:, self.kept_tokens] if is_bias else values[np.isin(rows, self.kept_tokens)]
        if self.rotation and self._is_rotated(tensor):
            values = self.rotation.rotate(values)
        return gguf.quantize(values, gguf.GGMLQuantizationType[tensor.type]).tobytes() if values.size else b""


@dataclass(frozen=True)
class EditedModel:
    """The model that is quantized."""

    header: Header  # with edits, of a file that has no weights
    edits: Edits | None = None
    token_ratios: dict[str, float] = field(default_factory=dict)  # for each kind of text, tokens needed after pruning

    def materialize(self, base: Header, folder: Path, on_progress: OnProgress) -> Header:
        """The model as a GGUF with its weights, which is written into the folder once."""
        if self.edits is None:
            return base
        if not (path := folder / "edited.gguf").exists():
            with storage.atomic_output(path) as partial:
                self.edits.write(base, partial, on_progress)
        return read_header(path)


@contextmanager
def plan_edits(
    base: Header, engine: EngineProcess, text: str, pruning: Pruning | None, *, rotate: bool
) -> Iterator[EditedModel]:
    """Plan from the header alone. Pruning keeps the tokens of `text` before any others."""
    if not (pruning or rotate):
        yield EditedModel(base)
        return
    rotation = plan_rotation(base) if rotate else None
    metadata, kept, ratios = rotation.metadata() if rotation else {}, None, {}
    if pruning:
        samples = {"English and code": texts.outside(), **scripts.samples()}
        vocabulary = read_vocabulary(base)
        prompts = template_text(base, vocabulary)
        framing, used, *before = engine.call(TokenizeWith(base.path, (prompts, text, *samples.values())))
        kept = choose_tokens(vocabulary, pruning, [*named_tokens(base).values(), *framing], used)
        metadata |= pruned_metadata(base, vocabulary, kept)
    edits = Edits(rotation, kept, metadata)
    with TemporaryDirectory() as scratch:
        edits.write(base, path := Path(scratch, "header.gguf"), sparse=True)
        if pruning:
            after = engine.call(TokenizeWith(path, tuple(samples.values())))
            ratios = {name: len(new) / len(old) for name, old, new in zip(samples, before, after, strict=True)}
        yield EditedModel(read_header(path), edits, ratios)
