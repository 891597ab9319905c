"""Commands that download, list, choose and remove models."""

from dataclasses import asdict

import click

from edgekit.cli import completion, describe, options
from edgekit.cli.output import Reporter, note, say, say_json, say_table, warn
from edgekit.system.display import file_size


@click.command()
@click.argument("model", shell_complete=completion.models)
@click.argument("file", required=False)
@click.option(
    "--profile",
    shell_complete=completion.profiles,
    metavar="NAME",
    help="Choose the file for this device; else for this machine.",
)
@options.as_json
@options.text_only
def pull(model: str, file: str | None, profile: str | None, as_json: bool) -> None:
    """Download a model, and make it the default.

    MODEL is a catalog name (frognano, nanbeige, smollm2), a hub repository, or a file's address on huggingface.co.
    Add a type or a file, as in frognano:IQ2_M or owner/name:Q4_K_M, or get the best that fits.

    Files go to the Hugging Face cache, and HF_HOME, HF_ENDPOINT and HF_TOKEN apply. An interrupted download resumes,
    and each file's size and hash are checked.
    """
    from edgekit.ops import pull

    with Reporter() as reporter:
        pulled = pull.pull(f"{model.strip()}:{file.strip()}" if file else model, profile, reporter)
    if as_json:
        say_json(describe.file_json(pulled.header) | {"licence": pulled.licence})
    else:
        say(f"The default model is now {pulled.header.path}")


@click.group(invoke_without_command=True)
@options.as_json
@options.text_only
@click.pass_context
def models(context: click.Context, as_json: bool) -> None:
    """List the models on this machine, choose the default, or remove one.

    GGUFs that other programs put in the Hugging Face cache are found too.
    """
    if not context.invoked_subcommand:
        context.invoke(list_models, as_json=as_json)


@models.command("list")
@options.as_json
@options.text_only
def list_models(as_json: bool) -> None:
    """List the models on this machine. The default has a star."""
    from edgekit.ops import models

    listed = models.list_all(Reporter())
    if as_json:
        say_json(asdict(listed))
        return
    if not listed.models:
        say(f"No model is installed. `edgekit pull NAME` downloads one: {', '.join(models.catalog_names())}.")
        return
    rows = [
        ("*" if model.default else "", model.name, model.type or "?", file_size(model.bytes), model.place)
        for model in listed.models
    ]
    say_table(("", "Model", "Type", "Size", "Place"), rows, left=(0, 1, 2, 4))
    for model in listed.models:
        if model.problem:
            warn(model.problem)
    if not listed.default:
        note("There is no default. Choose one with `edgekit models default NAME`.")


@models.command()
@click.argument("model", required=False, shell_complete=completion.models)
@options.as_json
@options.text_only
def default(model: str | None, as_json: bool) -> None:
    """Make MODEL the default; without one, show the default.

    MODEL is a GGUF file or a name from `edgekit models`.
    """
    from edgekit.ops import models

    path = models.find(model).absolute()
    if model is not None:
        models.set_default(path, Reporter())
    if as_json:
        say_json({"default": str(path)})
    else:
        say(str(path) if model is None else f"The default model is now {path}")


@models.command()
@click.argument("names", metavar="MODEL...", nargs=-1, required=True, shell_complete=completion.models)
@options.as_json
@options.text_only
def remove(names: tuple[str, ...], as_json: bool) -> None:
    """Delete models from edgekit's folder or the hub cache.

    MODEL is a name from `edgekit models`. A file that lies elsewhere is never deleted.
    """
    from edgekit.ops import models

    removed = []
    for model in models.remove(names):
        removed.append({"name": model.name, "path": model.path, "bytes": model.bytes})
        if as_json:
            continue
        if model.place == "elsewhere":
            say(f"{model.name} is no longer the default. It is your own file, so it stays.")
        else:
            say(f"Removed {model.name} ({file_size(model.bytes)}).")
    if as_json:
        say_json({"removed": removed})
