"""Show what the sandbox would be, and build Docker's image."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgekit.cli import options
from edgekit.cli.defaults import configured
from edgekit.cli.output import Reporter, say, say_fields, say_json, warn
from edgekit.system.config import config_file
from edgekit.system.display import file_size, memory_size

if TYPE_CHECKING:
    from edgekit.ops.sandbox import SandboxKind, SandboxReport


@click.group(invoke_without_command=True)
@options.repo
@options.sandbox
@options.as_json
@options.text_only
@configured
@click.pass_context
def sandbox(context: click.Context, repo: Path | None, sandbox: "SandboxKind", as_json: bool) -> None:
    """Try each sandbox, and show what commands may use.

    The exit status is 1 if none works.
    """
    if context.invoked_subcommand:
        return
    from edgekit.ops.sandbox import check

    report = check(repo or options.HERE)
    usable, used = report.chosen_for("auto"), report.chosen_for(sandbox)
    if as_json:
        say_json(_as_json(report))
    else:
        _show(report, used)
    if usable and not used:
        warn(f"The sandbox is set to {sandbox}, so {usable} is not used.")
    sys.exit(0 if usable else 1)


@sandbox.command()
@click.option("--base", metavar="IMAGE", help="An image with bash and Python; else Docker Hub's, of this Python.")
@options.text_only
def build(base: str | None) -> None:
    """Build the default Docker image, with Python, git and pytest. This needs the network."""
    from edgekit.ops.sandbox import build_image

    say(f"Built {build_image(base, Reporter())}. `--sandbox docker` now works offline.")


def _as_json(report: "SandboxReport") -> dict[str, Any]:
    policy, settings = report.policy, report.policy.settings
    return {
        "auto": report.chosen_for("auto"),
        "sandboxes": [
            {"name": name, "works": not error, "reason": error and error.reason, "fix": (error and error.fix) or None}
            for name, error in report.errors.items()
        ],
        "python": str(policy.environment),
        "read_only": list(map(str, policy.read_only)),
        "dependencies": list(map(str, report.dependencies)),
        "git_history": settings.git_history,
        "tests": report.test_command,
        "carry": settings.carry,
        "image": settings.image,
        "limits": asdict(settings.limits),
        "config": str(config_file()),
    }


def _show(report: "SandboxReport", used: str | None) -> None:
    policy, limits, dependencies = report.policy, report.policy.settings.limits, report.dependencies
    fields: dict[str, object] = {name: error or "works" for name, error in report.errors.items()}
    if used:
        fields[used] = "works, and is the one used"
    fields |= {
        "Tests": report.test_command or "none were found",
        "Python": policy.environment,
        "Read-only": ", ".join(["the system's programs", *(str(p) for p in policy.read_only if p not in dependencies)]),
        "Packages": ", ".join(map(str, dependencies)) or "none besides Python's",
        "History": "the commits of this branch" if policy.settings.git_history else "none",
        "Carried": ", ".join(policy.settings.carry) or "no ignored files",
        "Limits": f"{memory_size(limits.memory)} of memory, {limits.processes:,} processes and threads, "
        f"{file_size(limits.growth)} of new files",
        "Settings": config_file(),
    }
    say_fields(fields)
