"""Commands that fit a model to a device."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from edgekit.cli import options
from edgekit.cli.output import say, say_fields, say_json, warn
from edgekit.display import MIB

if TYPE_CHECKING:
    from edgekit.profiles.planner import Plan

_PARTS = ("weights", "cache", "state", "compute", "overhead", "total", "budget")


@click.command()
@click.argument("model")
@click.option("--profile", metavar="NAME", help="A device, such as gpu-4gb, apple-8gb or cpu-8gb; else this machine.")
@options.pins
@options.as_json
@options.text_only
def plan(model: str, profile: str | None, as_json: bool, **pinned: Any) -> None:
    """Choose context length, offload and cache type.

    MODEL is a GGUF file or a catalog name. The planner chooses whatever you do not set.
    """
    from edgekit.engine.engine import this_machine
    from edgekit.model import store
    from edgekit.model.header import read_header
    from edgekit.profiles.planner import Pins, plan_model
    from edgekit.profiles.profile import named_profile

    header = read_header(store.resolve(model))
    chosen = plan_model(header, named_profile(profile) if profile else this_machine(), Pins(**pinned))
    if as_json:
        say_json(chosen.as_json())
        return
    say(f"{header.name} {header.file_type} on {chosen.profile.name} ({chosen.profile.description})\n")
    _say_plan(chosen)


def _say_plan(chosen: "Plan") -> None:
    layout, gpu = chosen.layout, chosen.profile.gpu
    say_fields(
        {
            "Fits": "yes" if chosen.fits else "no",
            "Context": f"{layout.context:,} tokens",
            "GPU layers": f"{layout.gpu_layers} of {chosen.shape.offloadable_layers}",
            "Cache type": layout.kv_type,
            "Micro-batch": layout.ubatch,
            "Threads": chosen.threads,
            "Decode": "{:g} to {:g} tokens/s (predicted)".format(*chosen.decode_tps),
        }
    )
    say("\nMiB" + "".join(f"{part:>10}" for part in _PARTS))
    places = [("GPU", chosen.device, gpu.memory_bytes)] if gpu else []
    for place, memory, budget in [*places, ("RAM", chosen.host, chosen.profile.host_bytes)]:
        say(place + "".join(f"{size / MIB:>10,.0f}" for size in (*asdict(memory).values(), memory.total, budget)))
    if gpu and gpu.unified:
        say("This GPU shares the RAM, so both totals count against the RAM's budget.")
    say("\n" + "\n".join(chosen.reasons))
    for warning in chosen.profile.warnings:
        warn(warning)
