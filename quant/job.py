"""Prepare a quantization: all that can be known, or refused, before the slow work starts."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edgekit.engine.memory_probe import MemoryProbe
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Importance, StockTensorTypes
from edgekit.model import split
from edgekit.model.header import Tensor
from edgekit.model.shape import read_shape
from edgekit.profiles.host import read_host
from edgekit.quant import texts, workfolder
from edgekit.quant.budget import BitAllocator, Recipe
from edgekit.quant.chunks import Effort
from edgekit.quant.edits import EditedModel, plan_edits
from edgekit.quant.imatrix import read_imatrix
from edgekit.quant.source_model import SourceModel, open_source_model
from edgekit.quant.targets import Preference, Target
from edgekit.quant.tensors import EMBEDDING, HEAD
from edgekit.quant.vocabulary.prune import Pruning
from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress, unreported

EMBEDDINGS = (EMBEDDING, HEAD)


@dataclass(frozen=True)
class QuantizeOptions:
    fast: bool = False
    calibration: Path | None = None
    imatrix: Path | None = None
    save_imatrix: Path | None = None
    overwrite: bool = False
    rotate: bool = False
    pruning: Pruning | None = None
    prefer: Preference | None = None  # None: by the device
    threads: int | None = None
    effort: Effort = "medium"
    work: Path | None = None  # a work folder that is kept, so that later jobs reuse the calibration
    dry_run: bool = False  # no weights may be downloaded

    @property
    def cores(self) -> int:
        return min(self.threads, os.cpu_count() or 1) if self.threads else read_host().cores


@dataclass(frozen=True)
class QuantizeJob:
    source: SourceModel
    edited: EditedModel
    options: QuantizeOptions
    allocator: BitAllocator
    recipes: dict[Path, Recipe]  # by output
    folder: Path  # the work folder
    text: str  # to calibrate on
    given_importance: Importance | None  # from --imatrix

    @property
    def uncalibrated(self) -> tuple[str, ...]:
        return self.allocator.uncalibrated

    @property
    def rounds(self) -> bool:
        """Whether any output is rounded by edgekit, and not by llama.cpp."""
        return any(not recipe.is_stock for recipe in self.recipes.values())

    @property
    def calibrates(self) -> bool:
        """Whether the calibration must run. Q8_0 needs none, since it weighs all columns alike."""
        needed = (
            any(recipe.file_type != "Q8_0" for recipe in self.recipes.values()) or self.options.save_imatrix is not None
        )
        return needed and self.given_importance is None

    @property
    def calibration_name(self) -> str:
        return self.options.calibration.absolute().name if self.options.calibration else "edgekit's own text"


@contextmanager
def prepare(
    reference: str,
    output: Path,
    targets: Sequence[Target],
    options: QuantizeOptions,
    on_progress: OnProgress = unreported,
) -> Iterator[QuantizeJob]:
    """Check the inputs and plan each output. The only weights fetched are those of a tied head, to compare it.

    `reference` is an unquantized GGUF, a checkpoint folder or a hub id.
    """
    _check_options(options)
    outputs = _name_outputs(output, list(dict.fromkeys(targets)), options)
    folder = workfolder.path_for(output, options.work)
    _check_paths(reference, list(outputs), folder, options)
    if options.calibration:
        text = workfolder.saved_sample(folder, options.calibration) or texts.read_text(options.calibration)
    else:
        text = texts.bundled_calibration()
    if texts.held_out() in text:
        raise RefusedError(f"{options.calibration} holds the text that files are scored on. Calibrate on another.")
    with (
        open_source_model(reference, on_progress, may_download=not options.dry_run) as source,
        EngineProcess() as engine,
        MemoryProbe() as probe,
        plan_edits(source.header, engine, text, options.pruning, rotate=options.rotate) as edited,
    ):
        base = edited.header
        given = read_imatrix(options.imatrix, base) if options.imatrix else None
        shape = read_shape(base)
        is_calibrated = partial(_is_calibrated, blocks=len(shape.layers) // shape.loops, given=given)
        allocator = BitAllocator(
            base, lambda kind: engine.call(StockTensorTypes(base.path, kind)), is_calibrated, probe
        )
        recipes = {
            path: allocator.recipe(target, fast=options.fast, prefer=options.prefer) for path, target in outputs.items()
        }
        yield QuantizeJob(source, edited, options, allocator, recipes, folder, text, given)


def _check_options(options: QuantizeOptions) -> None:
    next_step = "Leave out one of the two."
    if options.imatrix and options.save_imatrix:
        raise RefusedError(f"With --imatrix there is no new importance matrix to save. {next_step}")
    if options.rotate and (options.imatrix or options.save_imatrix):
        raise RefusedError(f"--rotate mixes the columns that an importance matrix describes. {next_step}")
    if options.fast and options.prefer:
        raise RefusedError(f"--fast uses llama.cpp's own layout, so --prefer has nothing to choose. {next_step}")


def _name_outputs(output: Path, targets: Sequence[Target], options: QuantizeOptions) -> dict[Path, Target]:
    """Each target's file. With several targets, each one's label is added to the name."""
    storage.check_output(output, overwrite=options.overwrite or len(targets) > 1)
    if len(targets) == 1:
        return {output: targets[0]}
    stem = re.sub(r"\.gguf$", "", output.name, flags=re.IGNORECASE)
    return {output.with_name(f"{stem}-{target.label}.gguf"): target for target in targets}


def _check_paths(reference: str, outputs: Sequence[Path], folder: Path, options: QuantizeOptions) -> None:
    """Refuse paths that would make the job overwrite or delete one of its own files."""
    parts = map(Path, split.parts(str(storage.user_path(reference))))
    inputs = [path for path in (*parts, options.calibration, options.imatrix) if path]
    saved_imatrix = [options.save_imatrix] if options.save_imatrix else []
    for path in [*inputs, *outputs, *saved_imatrix]:
        if path.resolve().is_relative_to(folder.resolve()):
            raise RefusedError(f"{path} is in this job's work folder, whose files are deleted. Keep it somewhere else.")
    taken = {path.resolve() for path in inputs}
    for path in [*outputs, *saved_imatrix]:
        storage.check_output(path, overwrite=options.overwrite)
        if path.resolve() in taken:
            raise RefusedError(f"{path} is the source itself, or another file of this job. Choose another name.")
        taken.add(path.resolve())


def _is_calibrated(tensor: Tensor, blocks: int, given: Importance | None) -> bool:
    """Whether this matrix's importance will be known, from the calibration or from the given importance matrix."""
    if tensor.name in EMBEDDINGS:
        return True
    runs = tensor.block in range(blocks) and len(tensor.shape) == 2
    return runs and (given is None or tensor.name in given)
