"""Commands that carry a model, and edgekit itself, to a machine with no network."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgekit.cli import completion, options
from edgekit.cli.output import Reporter, note, say, say_fields, say_json
from edgekit.system.display import file_size, one_line
from edgekit.system.errors import RefusedError

if TYPE_CHECKING:
    from edgekit.ops.bundle import Manifest


@click.group()
@options.text_only
def bundle() -> None:
    """Carry a model and edgekit to an offline machine, in one file."""


@bundle.command()
@click.argument("model", required=False, shell_complete=completion.models)
@click.option("-o", "--output", type=options.UserPath(), required=True, metavar="FILE", help="The bundle to write.")
@click.option("--wheels", type=options.UserPath(), metavar="DIR", help="Add edgekit, with the wheels in this folder.")
@click.option("--docker", is_flag=True, help="Add the Docker sandbox's image.")
@click.option("--sandbox-image", metavar="IMAGE", help="Add this Docker image instead.")
@click.option(
    "--licence", "--license", type=options.UserPath(), metavar="FILE", help="The text of the model's licence."
)
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
@options.as_json
@options.text_only
def create(
    model: str | None,
    output: Path,
    wheels: Path | None,
    docker: bool,
    sandbox_image: str | None,
    licence: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Write a bundle of MODEL, or of the default model.

    It holds the model with its catalog entry, quality report, licence and checksums. With --wheels, a laptop that has
    only Python installs all of it with `python3 FILE`; `edgekit bundle wheels` makes that folder.
    """
    from edgekit.ops import bundle, models

    path = models.find(model)
    if sandbox_image is not None and not sandbox_image.strip():
        raise RefusedError("--sandbox-image takes the name of an image.")
    with Reporter() as reporter:
        manifest = bundle.create(
            path, output, reporter, wheels=wheels, docker=docker, image=sandbox_image, licence=licence, overwrite=force
        )
    _show(f"Wrote {output}.", output, manifest, as_json=as_json)
    note(f"On the laptop, run: {'python3' if wheels else 'edgekit bundle install'} {shlex.quote(output.name)}")


@bundle.command()
@click.argument("file", type=options.UserPath())
@options.as_json
@options.text_only
def verify(file: Path, as_json: bool) -> None:
    """Check every byte of a bundle, and show what it holds."""
    from edgekit.ops import bundle

    with Reporter() as reporter:
        manifest = bundle.verify(file, reporter)
    _show(f"{file} is whole.", file, manifest, as_json=as_json)


@bundle.command()
@click.argument("file", type=options.UserPath())
@click.option("--prefix", type=options.UserPath(), metavar="DIR", help="Put the command in DIR/bin; else ~/.local.")
@click.option("--no-wheels", is_flag=True, help="Keep this edgekit, and leave out the bundle's.")
@click.option("--no-docker", is_flag=True, help="Leave out the Docker image.")
@options.as_json
@options.text_only
def install(file: Path, prefix: Path | None, no_wheels: bool, no_docker: bool, as_json: bool) -> None:
    """Install all that a bundle holds, or else nothing.

    Its model becomes the default. If it has wheels, they must suit this machine, and its edgekit goes into a new
    virtual environment. Where edgekit is not installed yet, run `python3 FILE` instead.
    """
    from edgekit.ops import bundle

    with Reporter() as reporter:
        installed = bundle.install(file, prefix, reporter, wheels=not no_wheels, docker=not no_docker)
    if as_json:
        say_json(installed)
    else:
        say("\n".join(bundle.summary(installed)))


@bundle.command()
@click.argument("folder", metavar="DIR", type=options.UserPath())
@click.option(
    "--backend",
    type=click.Choice(["cpu", "cuda", "vulkan", "metal"], case_sensitive=False),
    help="The laptop's back end; else metal on Apple Silicon, and cpu elsewhere.",
)
@click.option(
    "--cpu",
    type=click.Choice(["avx2", "sse4"], case_sensitive=False),
    expose_value=False,
    help="Not needed: the engine suits every x86 processor.",
)
@click.option(
    "--python", "pythons", multiple=True, metavar="3.N", help="The laptop's Python; else this one. May be repeated."
)
@click.option(
    "--extra", "extras", multiple=True, metavar="NAME", help="Add an optional part of edgekit. May be repeated."
)
@options.as_json
@options.text_only
def wheels(folder: Path, backend: str | None, pythons: tuple[str, ...], extras: tuple[str, ...], as_json: bool) -> None:
    """Fill DIR with wheels for a laptop. This needs the network.

    It compiles a portable engine, unless DIR has one. Run it on the laptop's kind of system: a Mac for a Mac.
    """
    from edgekit.ops import bundle

    found = bundle.gather_wheels(folder, backend, pythons, extras, Reporter())
    if as_json:
        say_json({"path": str(folder), "wheels": [path.name for path in found.files], "target": asdict(found.target)})
    else:
        say(f"{folder} has {len(found.files)} wheels for {found.target}.")


def _show(headline: str, path: Path, manifest: "Manifest", *, as_json: bool) -> None:
    contents, size = manifest.contents, path.stat().st_size
    if as_json:
        say_json({"path": str(path), "bytes": size, **asdict(contents), "files": list(map(asdict, manifest.members))})
        return
    papers = [member.file_name for member in manifest.under("model") if not member.name.lower().endswith(".gguf")]
    fields = {
        "Size": file_size(size),
        "Model": f"{contents.title} {contents.file_type}, with {', '.join(papers)}",
        "Licence": contents.licence,
        "Wheels": f"edgekit {contents.edgekit} for {contents.target}" if contents.target else "none",
        "Docker image": f"{contents.image.name} for {contents.image.machine}" if contents.image else "none",
    }
    say(headline)
    say_fields({name: one_line(value) for name, value in fields.items()})
