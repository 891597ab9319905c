"""Convert a checkpoint, quantize a model, and measure what quantizing cost."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from edgekit.model import reports
from edgekit.model.header import read_header
from edgekit.ops import profiles
from edgekit.profiles.host import read_host
from edgekit.quant import provenance, texts
from edgekit.quant import quantize as quantizer
from edgekit.quant import verdict as verdict
from edgekit.quant.budget import Recipe as Recipe
from edgekit.quant.convert import convert as convert
from edgekit.quant.forecast import Forecast, forecast
from edgekit.quant.job import QuantizeJob as QuantizeJob
from edgekit.quant.job import QuantizeOptions as QuantizeOptions
from edgekit.quant.job import prepare
from edgekit.quant.pipeline import QuantizeResult as QuantizeResult
from edgekit.quant.quality import Quality as Quality
from edgekit.quant.quality import QualityReport as QualityReport
from edgekit.quant.quality import report
from edgekit.quant.targets import DeviceTarget, Target, parse_size, parse_type
from edgekit.quant.vocabulary.prune import Pruning
from edgekit.quant.vocabulary.scripts import parse_scripts
from edgekit.system import progress
from edgekit.system.display import memory_size
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress, Report


@dataclass(frozen=True)
class Prepared:
    """The event that comes before the long work: what will be made, and what that will take."""

    job: QuantizeJob
    forecast: Forecast


def parse_targets(
    types: Iterable[str], sizes: Iterable[str], devices: Iterable[str], context: int | None = None, reserve: int = 0
) -> list[Target]:
    """`context` and `reserve` say how much room a device must have left."""
    return [
        *map(parse_type, types),
        *map(parse_size, sizes),
        *(DeviceTarget(profiles.find(name, reserve), context) for name in devices),
    ]


def parse_pruning(scripts: Iterable[str], max_tokens: int | None) -> Pruning:
    return Pruning(parse_scripts(scripts), max_tokens)


def quantize(
    source: str,
    output: Path,
    targets: Sequence[Target],
    options: QuantizeOptions,
    on_event: Callable[[Report | Prepared], None],
) -> tuple[Prepared, list[QuantizeResult]]:
    """One file for each target. An interrupted run resumes."""
    with prepare(source, output, targets, options, on_event) as job:
        on_event(prepared := Prepared(job, forecast(job, options.cores)))
        if prepared.forecast.memory_bytes > (free := read_host().free_bytes):
            advice = "Close other programs, or lower --threads or --effort."
            on_event(progress.Warning(f"Only {memory_size(free)} of memory is free, which may not suffice. {advice}"))
        try:
            return prepared, [] if options.dry_run else quantizer.quantize(job, on_event)
        except BaseException as error:
            if not isinstance(error, RefusedError) and job.folder.exists():
                kept = f"The work so far is kept in {job.folder}."
                on_event(progress.Warning(f"{kept} Run the same command to resume, or delete that folder."))
            raise


def quality(
    model: Path, base: Path, text: Path | None, on_progress: OnProgress, threads: int | None = None
) -> QualityReport:
    """Score on `text`, or else on edgekit's own and on outside text. The figures are saved, and go into bundles."""
    header, base_header = read_header(model), read_header(base)
    scored = texts.read_text(text) if text else None
    if scored and provenance.was_calibrated_on(header, scored):
        raise RefusedError(f"{model} was calibrated on this text, which would flatter it. Give another with --text.")
    (result,) = report([header], base_header, scored, on_progress, threads)
    reports.save(header, asdict(result), base.name, text.name if text else None)
    return result
