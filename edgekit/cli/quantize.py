"""Commands that make a small model and judge it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgekit.cli import completion, describe, options
from edgekit.cli.output import Reporter, note, say, say_fields, say_json
from edgekit.profiles.layout import MIN_CONTEXT
from edgekit.system.display import counted, duration, file_size, memory_size
from edgekit.system.errors import RefusedError

if TYPE_CHECKING:
    from edgekit.ops.quantize import Prepared, Quality, QuantizeJob, QuantizeResult, Recipe


@click.command()
@click.argument("source", shell_complete=completion.models)
@options.output
@click.option("--type", "types", multiple=True, metavar="TYPE", help="The size of this stock type, Q8_0 to IQ2_XXS.")
@click.option("--size", "sizes", multiple=True, metavar="SIZE", help="At most this size, such as 1.65GB.")
@click.option(
    "--for",
    "profiles",
    shell_complete=completion.profiles,
    multiple=True,
    metavar="PROFILE",
    help="The best file for a device, such as gpu-4gb.",
)
@click.option(
    "--ctx",
    "context",
    type=click.IntRange(min=MIN_CONTEXT),
    metavar="N",
    help="With --for: the context; else 32768.",
)
@options.reserve
@click.option(
    "--calibration", type=options.UserPath(), metavar="PATH", help="Your own UTF-8 text, or a project's folder."
)
@click.option("--imatrix", type=options.UserPath(), metavar="FILE", help="Use this llama.cpp importance matrix.")
@click.option("--save-imatrix", type=options.UserPath(), metavar="FILE", help="Also write one.")
@click.option("--fast", is_flag=True, help="Use llama.cpp's stock layout and rounding.")
@click.option("--dry-run", is_flag=True, help="Only say what size, time, memory and disk to expect.")
@options.as_json
@options.text_only
def quantize(
    source: str,
    output: Path,
    force: bool,
    types: tuple[str, ...],
    sizes: tuple[str, ...],
    profiles: tuple[str, ...],
    context: int | None,
    reserve: int,
    calibration: Path | None,
    imatrix: Path | None,
    save_imatrix: Path | None,
    fast: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Make the best file that fits a type, a size or a device.

    SOURCE is an unquantized GGUF, a checkpoint folder, a hub id or a catalog name. Repeat --type, --size or --for to
    get several files from one calibration; each then has its label added to its name. An interrupted run resumes.
    """
    from edgekit.ops import quantize

    if not (types or sizes or profiles):
        raise RefusedError("Say what to make: --type IQ2_M, --size 1.65GB or --for gpu-4gb.")
    if (context or reserve) and not profiles:
        option = "--ctx" if context else "--reserve"
        raise RefusedError(f"{option} only says how much room --for must leave. Add --for PROFILE, or leave it out.")
    type_names = [name for listed in types for name in listed.split(",")]
    targets = quantize.parse_targets(type_names, sizes, profiles, context, reserve)
    chosen = quantize.QuantizeOptions(
        calibration=calibration, imatrix=imatrix, save_imatrix=save_imatrix, fast=fast, overwrite=force
    )
    announce = say if dry_run and not as_json else note
    with Reporter() as reporter:

        def show(event: object) -> None:
            reporter(event)
            if isinstance(event, quantize.Prepared):
                announce("\n".join(_announcement(event)))
                if dry_run and as_json:
                    forecast = {"forecast": asdict(event.forecast)}
                    _say_reports([_planned_json(event.job, path) | forecast for path in event.job.recipes])

        prepared, results = quantize.quantize(source, output, targets, chosen, show, dry_run=dry_run)
    if not as_json:
        for result in results:
            _say_result(result)
    elif not dry_run:
        _say_reports([_recipe_json(prepared.job, result.header.path) | _result_json(result) for result in results])


@click.command()
@click.argument("model", shell_complete=completion.models)
@click.option("--base", required=True, type=options.UserPath(), metavar="FILE", help="The GGUF that it was made from.")
@click.option("--text", type=options.UserPath(), metavar="PATH", help="UTF-8 text or a project's folder to score on.")
@options.as_json
@options.text_only
def quality(model: str, base: Path, text: Path | None, as_json: bool) -> None:
    """Measure how far a model's predictions are from its base's.

    MODEL is a GGUF file or a model's name.
    """
    from edgekit.ops import models, quantize

    with Reporter() as reporter:
        result = quantize.quality(models.find(model), base, text, reporter)
    if as_json:
        say_json(asdict(result))
    else:
        _say_quality(result)


def _announcement(prepared: "Prepared") -> Iterator[str]:
    job, expected = prepared.job, prepared.forecast
    for path, recipe in job.recipes.items():
        how = f"stock {recipe.file_type}" if recipe.is_stock else "a type chosen for each tensor"
        bits = 8 * recipe.budget / job.source.header.parameters
        yield f"{path}: {file_size(recipe.budget)}, {bits:.2f} bits a weight, {how}."
        yield from _trade_offs(recipe)
        yield from recipe.notes
    if job.uncalibrated and (job.calibrates or job.options.imatrix):
        cause = "are not in the importance matrix, or never run" if job.options.imatrix else "never run in calibration"
        yield f"Tensors that {cause} get a type that needs none: {_roles(job.uncalibrated)}."
    if job.options.imatrix and job.rounds:
        yield (
            "An importance matrix holds too little for error feedback, and often nothing on the output head, "
            "whose columns then count alike. Without --imatrix, the file would be better."
        )
    yield (
        f"Expect about {duration(expected.seconds)} on this CPU, {memory_size(expected.memory_bytes)} of memory "
        f"and {file_size(expected.disk_bytes)} of disk."
    )


def _trade_offs(recipe: "Recipe") -> Iterator[str]:
    if recipe.trade_offs:
        yield f"  What {recipe.target.label} has room for:"
        yield f"  {'context':>9}{'file':>11}{'bits':>6}  tokens/s (predicted)"
    for row in recipe.trade_offs:
        speed = "{:.0f} to {:.0f}".format(*row.decode_tps) + ("  <- this file" if row.context == recipe.context else "")
        yield f"  {row.context:>9,}{file_size(row.file_bytes):>11}{row.bits:>6.1f}  {speed}"


def _planned_json(job: "QuantizeJob", path: Path) -> dict[str, Any]:
    recipe = job.recipes[path]
    file = describe.file_json(job.allocator.file(job.allocator.layout_for(recipe)))
    return file | {"path": str(path), "type": recipe.file_type} | _recipe_json(job, path)


def _recipe_json(job: "QuantizeJob", path: Path) -> dict[str, Any]:
    recipe = job.recipes[path]
    device = {"context": recipe.context, "trade_offs": list(map(asdict, recipe.trade_offs))} if recipe.context else {}
    return device | {"budget_bytes": recipe.budget, "uncalibrated": job.uncalibrated}


def _result_json(result: "QuantizeResult") -> dict[str, Any]:
    scores = result.quality and asdict(result.quality)
    return describe.file_json(result.header) | {"fallbacks": list(map(asdict, result.fallbacks)), "quality": scores}


def _say_reports(reports: list[dict[str, Any]]) -> None:
    say_json(reports[0] if len(reports) == 1 else {"files": reports})


def _say_result(result: "QuantizeResult") -> None:
    say(f"\n{describe.wrote(result.header)}\nWeights by type: {describe.shares(result.header)}")
    causes: dict[str, list[str]] = {}
    for f in result.fallbacks:
        cause = f"fell back from {f.wanted} to {f.used}: {f.columns:,} columns do not divide into blocks of {f.block}"
        causes.setdefault(cause, []).append(f.tensor)
    for cause, names in causes.items():
        say(f"{counted(len(names), 'tensor')} {cause}.\n  {_roles(names)}")
    if result.quality:
        _say_quality(result.quality)


def _say_quality(scores: "Quality") -> None:
    say(f"Against the base, on {counted(scores.tokens, 'token')} not used in calibration:")
    say_fields(
        {
            "  KL divergence": f"{scores.kl_mean:.4f} ± {scores.kl_standard_error:.4f} (0 is identical)",
            "  99th percentile": f"{scores.kl_p99:.3f}",
            "  Same top token": f"{scores.top1_agreement:.1%}",
            "  Perplexity": f"{scores.perplexity:.2f} (base {scores.base_perplexity:.2f})",
        }
    )


def _roles(names: Iterable[str]) -> str:
    roles = Counter(name.removesuffix(".weight").rpartition(".")[2] for name in names)
    return ", ".join(f"{role} ({count})" for role, count in roles.items())
