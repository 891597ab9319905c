"""The command that fits a model to a device."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from edgekit.cli import completion, defaults, options
from edgekit.cli.output import note, say, say_fields, say_json, say_table, warn
from edgekit.profiles.layout import Overrides
from edgekit.system.display import MIB, file_size

if TYPE_CHECKING:
    from edgekit.ops.plan import PlannedModel
    from edgekit.profiles.memory import Memory
    from edgekit.profiles.plan import Plan

# Each part has its own letter as well as its own colour, so that the bar reads without colour.
_PARTS = (
    ("weights", "W", "blue"),
    ("cache", "C", "green"),
    ("state", "S", "magenta"),
    ("compute", "B", "yellow"),
    ("overhead", "O", "cyan"),
)
_BAR_CELLS = 44


@click.command()
@click.argument("model", shell_complete=completion.models)
@click.option(
    "--profile",
    shell_complete=completion.profiles,
    metavar="NAME",
    help="A device (see `edgekit profiles`) or a .toml file; else this machine.",
)
@defaults.configured
@options.overrides
@options.mtp
@options.reserve
@click.option("--check", is_flag=True, help="Confirm the sizes with the engine, without loading the weights.")
@click.option(
    "--emit",
    type=click.Choice(["llama-server", "ollama"], case_sensitive=False),
    help="Print the plan as a command or a Modelfile.",
)
@options.as_json
@options.text_only
def plan(
    model: str,
    profile: str | None,
    overrides: Overrides,
    mtp: bool,
    reserve: int,
    check: bool,
    emit: str | None,
    as_json: bool,
) -> None:
    """Choose context length, offload and cache type.

    MODEL is a GGUF file or a catalog name, which need not be downloaded. The planner chooses whatever you do not set.
    """
    from edgekit.ops import models, plan, profiles

    device = profiles.find(profile, reserve)
    planned = plan.plan(models.find_or_published(model), device, overrides, check=check, mtp=mtp)
    emitted = planned.for_program(emit) if emit else None
    if as_json:
        say_json(planned.as_json() | ({"emit": emitted} if emitted else {}))
        return
    if emitted:
        say(emitted)
        if not planned.file.path:
            note("The file is not downloaded: put its path in place of its name.")
    else:
        _say_plan(planned)
    for warning in planned.plan.warnings:
        warn(warning)


def _say_plan(planned: "PlannedModel") -> None:
    file, chosen = planned.file, planned.plan
    say(f"{file.name} {file.file_type} on {chosen.profile.name} ({chosen.profile.description})\n")
    fields = {
        "Fits": ("yes" if chosen.fits else "no") + (", checked with the engine" if chosen.engine_buffers else ""),
        "Context": f"{chosen.layout.context:,} tokens",
        "GPU layers": f"{chosen.layout.gpu_layers} of {chosen.shape.offloadable_layers}",
        "Cache type": chosen.layout.kv_type,
        "Micro-batch": chosen.layout.ubatch,
        "Threads": chosen.threads,
    }
    if chosen.fits:
        fields["Decode"] = f"{_speed(chosen.decode_tps)} tokens/s ({chosen.decode_source})"
    say_fields(fields)
    _say_memory(chosen)
    say("\n" + "\n".join([*chosen.reasons, *planned.would_fit]))
    if len(planned.steps) > 1:
        _say_steps(planned.steps)
    if planned.runners_up:
        _say_runners_up(planned.runners_up)
    if (entry := file.entry) and (recommended := planned.recommended_type):
        if not file.path:
            say("\nThis file is not downloaded, so its weights are estimated from its published size.")
        if recommended != file.file_type or (chosen.fits and not file.path):
            size = file_size(entry.download_bytes(recommended))
            say(f"Recommended here: {recommended}, {size}. Get it with `edgekit pull {entry.name}:{recommended}`.")


def _say_steps(steps: list[dict[str, Any]]) -> None:
    rows = [
        [f"{step['context']:,}", str(step["gpu_layers"]), str(step["ubatch"]), _speed(step["decode_tps"])]
        for step in steps
    ]
    say("\nA conversation starts on the first of these, and moves on as it grows:")
    say_table(["up to tokens", "GPU layers", "micro-batch", "tokens/s at its start"], rows, left=())


def _say_runners_up(others: "list[Plan]") -> None:
    rows = []
    for other in others:
        layout = other.layout
        values = layout.context, layout.gpu_layers, layout.kv_type, layout.ubatch
        rows.append([*map(str, values), _speed(other.decode_tps)])
    say("\nRunners-up; get one with the options that head the columns:")
    say_table(["--ctx", "--gpu-layers", "--kv-type", "--ubatch", "tokens/s"], rows, left=())


def _speed(tps: Sequence[float]) -> str:
    return " to ".join(f"{speed:,.0f}" if tps[0] >= 10 else f"{speed:.1f}" for speed in tps)


def _say_memory(chosen: "Plan") -> None:
    gpu = chosen.profile.gpu
    places = [("GPU", chosen.device, gpu.memory_bytes)] if gpu else []
    places.append(("RAM", chosen.host, chosen.profile.host_bytes))
    say()
    for place, memory, budget in places:
        click.echo(f"{place} [{_bar(memory, budget)}] {memory.total / MIB:,.0f} of {budget / MIB:,.0f} MiB")
    say()
    say_table(
        ["MiB", *(f"{name} ({letter})" for name, letter, _ in _PARTS), "total"],
        [[place, *(f"{size / MIB:,.0f}" for size in (*asdict(m).values(), m.total))] for place, m, _ in places],
    )
    if gpu and gpu.unified:
        say(f"This GPU shares the RAM, so both count against its budget: {chosen.ram_bytes / MIB:,.0f} MiB in all.")


def _bar(memory: "Memory", budget: int) -> str:
    """To the scale of the budget, or of the need where that is more."""
    scale, bar, drawn, counted = _BAR_CELLS / max(budget, memory.total, 1), "", 0, 0
    for size, (_, letter, colour) in zip(asdict(memory).values(), _PARTS, strict=True):
        counted += size
        cells = round(counted * scale) - drawn
        bar += click.style(letter * cells, fg=colour, reverse=True)
        drawn += cells
    return bar + "." * (_BAR_CELLS - drawn)
