"""Commands that make a small model and judge it."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

import click

from edgekit.cli import completion, options
from edgekit.cli import quantize_report as report
from edgekit.cli.output import Reporter, note, say, say_json
from edgekit.profiles.layout import MIN_CONTEXT
from edgekit.system.errors import RefusedError

_threads = click.option("--threads", type=click.IntRange(1, 512), metavar="N", help="Else one for each core.")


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
@click.option(
    "--prefer",
    type=click.Choice(["speed", "quality"], case_sensitive=False),
    help="What the layout favours; speed with --for a CPU, else quality.",
)
@click.option("--rotate", is_flag=True, help="Rotate the weights first. Older runtimes then write nonsense.")
@click.option("--prune-vocabulary", is_flag=True, help="Keep only the tokens in Latin letters and symbols.")
@click.option(
    "--keep-script", "scripts", multiple=True, metavar="NAME", help="Also those in this script, such as cyrillic."
)
@click.option("--keep-tokens", type=click.IntRange(min=1), metavar="N", help="Also prune the rarest, down to N.")
@click.option(
    "--effort",
    type=click.Choice(["low", "medium", "high"], case_sensitive=False),
    default="medium",
    help="Calibrate on 4,096, 32,768 or 65,536 tokens; else medium.",
)
@click.option("--work", type=options.UserPath(), metavar="FOLDER", help="Keep the calibration here, for later runs.")
@_threads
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
    prefer: Literal["speed", "quality"] | None,
    rotate: bool,
    prune_vocabulary: bool,
    scripts: tuple[str, ...],
    keep_tokens: int | None,
    effort: Literal["low", "medium", "high"],
    work: Path | None,
    threads: int | None,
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
    if (scripts or keep_tokens) and not prune_vocabulary:
        option = "--keep-script" if scripts else "--keep-tokens"
        raise RefusedError(f"{option} only says what --prune-vocabulary keeps. Add that, or leave it out.")
    type_names = [name for listed in types for name in listed.split(",")]
    targets = quantize.parse_targets(type_names, sizes, profiles, context, reserve)
    chosen = quantize.QuantizeOptions(
        calibration=calibration,
        imatrix=imatrix,
        save_imatrix=save_imatrix,
        fast=fast,
        overwrite=force,
        rotate=rotate,
        pruning=quantize.parse_pruning(scripts, keep_tokens) if prune_vocabulary else None,
        prefer=prefer,
        effort=effort,
        work=work,
        threads=threads,
        dry_run=dry_run,
    )
    announce = say if dry_run and not as_json else note
    with Reporter() as reporter:

        def show(event: object) -> None:
            reporter(event)
            if isinstance(event, quantize.Prepared):
                announce("\n".join(report.announcement(event)))
                if dry_run and as_json:
                    forecast = {"forecast": asdict(event.forecast)}
                    report.say_reports([report.planned_json(event.job, path) | forecast for path in event.job.recipes])

        prepared, results = quantize.quantize(source, output, targets, chosen, show)
    if not as_json:
        for result in results:
            report.say_result(result)
    elif not dry_run:
        job = prepared.job
        report.say_reports([report.recipe_json(job, made.header.path) | report.result_json(made) for made in results])


@click.command()
@click.argument("model", shell_complete=completion.models)
@click.option("--base", required=True, type=options.UserPath(), metavar="FILE", help="The GGUF that it was made from.")
@click.option("--text", type=options.UserPath(), metavar="PATH", help="UTF-8 text or a project's folder to score on.")
@_threads
@options.as_json
@options.text_only
def quality(model: str, base: Path, text: Path | None, threads: int | None, as_json: bool) -> None:
    """Measure how far a model's predictions are from its base's.

    MODEL is a GGUF file or a model's name.
    """
    from edgekit.ops import models, quantize

    with Reporter() as reporter:
        result = quantize.quality(models.find(model), base, text, reporter, threads)
    if as_json:
        say_json(asdict(result))
    else:
        report.say_quality(result)
