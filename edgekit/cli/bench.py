"""The command that measures memory and speed for each profile."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgekit.cli import completion, options
from edgekit.cli.output import Reporter, say, say_table, warn
from edgekit.profiles.layout import Overrides
from edgekit.system.errors import RefusedError

if TYPE_CHECKING:
    from edgekit.ops.bench import BenchResults


def _depths(_context: click.Context, _option: click.Parameter, value: str | None) -> tuple[int, ...]:
    words = (value or "").replace(",", " ").split()
    # A leading zero is refused, because 4,096 would otherwise mean 4 and 96.
    if value is not None and not (words and all(re.fullmatch(r"0|[1-9][0-9]{0,7}", word) for word in words)):
        raise click.BadParameter(f"{value!r} is not a list of token counts, such as 0,4096,16384.")
    return tuple(sorted(set(map(int, words))))


@click.command()
@click.argument("names", metavar="MODEL...", nargs=-1, shell_complete=completion.models)
@click.option(
    "--profile",
    "profiles",
    shell_complete=completion.profiles,
    multiple=True,
    metavar="NAME",
    help="Repeat it, or give all, generic or here (the default).",
)
@click.option("--quick", is_flag=True, help="Short runs, in an empty context only.")
@click.option("--depths", callback=_depths, metavar="N,N", help="Measure after this many tokens of context.")
@click.option("--repeats", type=click.IntRange(1, 100), metavar="N", help="Runs at each depth; else 3.")
@click.option("--resume", is_flag=True, help="Measure only the cases that have no saved result.")
@click.option("--no-run", is_flag=True, help="Measure nothing: show saved results and predictions.")
@click.option("--tune", is_flag=True, help="First find the best threads and micro-batch, which plans then use.")
@click.option(
    "--import", "imports", multiple=True, type=options.UserPath(), metavar="FILE", help="Add another machine's JSON."
)
@click.option(
    "--format",
    "text_format",
    type=click.Choice(["table", "json", "csv", "markdown"], case_sensitive=False),
    default="table",
    help="Of stdout.",
)
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=options.UserPath(),
    metavar="FILE",
    help="Also write .json, .csv or .md.",
)
@click.option("--chart", type=options.UserPath(), metavar="FILE", help="Draw .svg, .png or .pdf.")
@click.option("--force", is_flag=True, help="Replace output files that exist.")
@options.overrides
@options.reserve
@options.as_json
@options.text_only
def bench(
    names: tuple[str, ...],
    profiles: tuple[str, ...],
    quick: bool,
    depths: tuple[int, ...],
    repeats: int | None,
    resume: bool,
    no_run: bool,
    tune: bool,
    imports: tuple[Path, ...],
    text_format: str,
    outputs: tuple[Path, ...],
    chart: Path | None,
    force: bool,
    overrides: Overrides,
    reserve: int,
    as_json: bool,
) -> None:
    """Measure memory and tokens/s for each profile.

    MODEL is a GGUF file or a model's name. Each plan that this machine can run is measured in its own process and
    saved; the rest are predicted, and marked so.
    """
    from edgekit.ops import bench, models

    files = bench.check_outputs(outputs, chart, overwrite=force)
    if not names and (files or not imports):
        raise RefusedError("Name a model to measure, as in `edgekit bench frognano --profile all`.")
    if tune and (no_run or overrides.threads or overrides.ubatch):
        raise RefusedError("--tune measures threads and micro-batches. Leave out --no-run, --threads and --ubatch.")
    devices, mistakes = bench.chosen_profiles(profiles)
    bench.import_results(imports, Reporter())
    if not names:
        return
    for mistake in mistakes:
        warn(mistake)
    effort = bench.BenchOptions(quick, depths, repeats)
    chosen = bench.BenchRequest(overrides, reserve, effort, tune=tune, run=not no_run, resume=resume, files=files)
    with Reporter() as reporter:

        def show(event: object) -> None:
            reporter(event)
            if isinstance(event, bench.BenchResults):
                _say_results(event, "json" if as_json else text_format)

        bench.bench([models.find_or_published(name) for name in dict.fromkeys(names)], devices, chosen, show)


def _say_results(results: "BenchResults", text_format: str) -> None:
    if text_format != "table":
        click.echo(results.as_text(text_format), nl=False)
        return
    for table in results.tables():
        say(table.title)
        say_table(table.header, table.rows, table.left)
        say()
    say("\n".join(results.notes()))
