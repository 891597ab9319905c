"""Commands about devices: the profiles, this machine's health, and the engine's back end."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from edgekit.cli import completion, options
from edgekit.cli.output import Reporter, note, say, say_json, say_table, warn
from edgekit.system.display import MIB
from edgekit.system.errors import RefusedError

if TYPE_CHECKING:
    from edgekit.profiles.profile import Profile


@click.command()
@click.argument("name", required=False, shell_complete=completion.profiles)
@click.option("--save", metavar="NAME", help="Capture this machine, as it is now, under this name.")
@click.option("--force", is_flag=True, help="With --save: replace a profile of that name.")
@options.reserve
@options.as_json
@options.text_only
def profiles(name: str | None, save: str | None, force: bool, reserve: int, as_json: bool) -> None:
    """List the device profiles, or save this machine's.

    With NAME, print that profile as TOML, to start a file of your own from.
    """
    from edgekit.ops import profiles

    if save is not None:
        if name:
            raise RefusedError("--save captures this machine. Leave out the other name.")
        _save(save, force, reserve, as_json)
    elif name:
        profile = profiles.find(name, reserve)
        if as_json:
            say_json(_as_json(profile))
        else:
            say(profiles.as_toml(profile).rstrip())
    elif reserve:
        raise RefusedError("--reserve applies to one profile. Name it, or add --save NAME.")
    else:
        _list(as_json)


def _list(as_json: bool) -> None:
    from edgekit.ops import profiles

    known, mistakes = profiles.list_all()
    if as_json:
        say_json({"profiles": [_as_json(profile) for profile in known], "mistakes": mistakes})
    else:
        rows = [
            [
                p.name,
                f"{p.gpu.memory_bytes / MIB:,.0f}" if p.gpu else "",
                f"{p.host_bytes / MIB:,.0f}",
                p.source,
                p.description,
            ]
            for p in known
        ]
        say_table(["Profile", "GPU MiB", "RAM MiB", "Figures", "Device"], rows, left=(0, 3, 4))
        say("\nA GPU that drives a display has less free: give `--reserve 1GiB` to plan, bench or quantize.")
        say(f"Your own profiles go in {profiles.folder()}; `edgekit profiles --save NAME` captures this machine.")
    for mistake in mistakes:
        warn(mistake)


def _save(name: str, force: bool, reserve: int, as_json: bool) -> None:
    from edgekit.ops import profiles

    profile, path = profiles.save_this_machine(name, reserve, Reporter(), overwrite=force)
    if as_json:
        say_json(_as_json(profile) | {"path": str(path)})
    else:
        say(f"Saved {path.stem} ({profile.description}) as {path}")
        note(f"Copy the file to a workstation, and give it there: `edgekit quantize ... --for {path.name}`.")


def _as_json(profile: "Profile") -> dict[str, Any]:
    values: dict[str, Any] = asdict(profile) | {"budget_bytes": profile.budget_bytes}
    del values["warnings"]
    if profile.gpu:
        del values["gpu"]["device"]
    return values


@click.command()
@options.as_json
@options.text_only
def doctor(as_json: bool) -> None:
    """Check this machine, and say how to fix what is wrong.

    The exit status is 1 if something would stop the agent from running.
    """
    from edgekit.ops.doctor import run_checks

    checks = list(run_checks())
    if as_json:
        say_json({"checks": [asdict(check) for check in checks]})
    else:
        for check in checks:
            say(f"{check.status:<9}{check.name:<15}{check.detail}")
            if check.fix:
                say(f"{'':<24}Run: {check.fix}")
    sys.exit(any(check.status == "failed" for check in checks))


@click.group()
@options.text_only
def engine() -> None:
    """Change the engine's back end."""


@engine.command()
@click.argument("backend", required=False, type=click.Choice(["cpu", "cuda", "vulkan", "metal"], case_sensitive=False))
@click.option("--wheels", metavar="PLACE", help="Take a prebuilt engine from this wheel, folder or index.")
@options.as_json
@options.text_only
def install(backend: str | None, wheels: str | None, as_json: bool) -> None:
    """Compile the engine for a back end; else for the GPU in use, or the one that is found.

    This downloads llama.cpp's source. If the build fails, the earlier engine stays.
    """
    from edgekit.ops import engine

    installed = engine.install(backend, wheels, Reporter())
    if as_json:
        say_json({"backend": installed})
    else:
        say(f"The engine is now built for {installed}. Run `edgekit doctor` to try it.")
