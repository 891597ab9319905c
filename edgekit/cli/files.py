"""Commands that fetch, make and describe model files."""

from pathlib import Path

import click

from edgekit.cli import describe, options
from edgekit.cli.output import note, progress_bars, say, say_fields, say_json
from edgekit.display import counted, file_size, memory_size
from edgekit.errors import RefusedError


@click.command()
@click.argument("model")
@options.as_json
@options.text_only
def pull(model: str, as_json: bool) -> None:
    """Download a model, and make it the default.

    MODEL is a catalog name: frognano, nanbeige or smollm2. Add a type, as in frognano:IQ2_M, or get the best file
    that fits this machine.
    """
    from edgekit.engine.fitting import this_machine
    from edgekit.install import install
    from edgekit.model import catalog
    from edgekit.model.header import read_header
    from edgekit.profiles.advice import recommended_type

    named = catalog.lookup(model)
    if named is None:
        raise RefusedError(f"{model} is not in the catalog. Choose from {', '.join(catalog.entries())}.")
    entry, file_type = named
    file_type = file_type or recommended_type(entry, this_machine())
    size = file_size(entry.download_bytes(file_type))
    note(f"{entry.title} {file_type}: {size} to download. Licence: {entry.licence}.\n{entry.note}")
    with progress_bars() as on_progress:
        path = install(entry, file_type, on_progress)
    if as_json:
        say_json(describe.file_json(read_header(path)))
    else:
        say(f"The default model is now {path}")


@click.command()
@click.argument("source")
@options.output
@click.option(
    "--type",
    "file_type",
    type=click.Choice(["F16", "BF16", "F32"], case_sensitive=False),
    default="F16",
    help="Type of the weight matrices; F16 unless given.",
)
@options.as_json
@options.text_only
def convert(source: str, output: Path, force: bool, file_type: str, as_json: bool) -> None:
    """Convert a safetensors checkpoint to GGUF.

    SOURCE is a checkpoint folder, a hub id or a catalog name.
    """
    from edgekit.quant import convert as converter

    with progress_bars() as on_progress:
        result = converter.convert(source, output, file_type=file_type, overwrite=force, on_progress=on_progress)
    if as_json:
        say_json(describe.file_json(result.header) | {"dropped": result.dropped})
        return
    say(describe.wrote(result.header))
    for kind, count in result.dropped.items():
        say(f"Left out {counted(count, f'{kind} tensor')}.")


@click.command()
@click.argument("model")
@options.as_json
@options.text_only
def inspect(model: str, as_json: bool) -> None:
    """Describe a model from its header.

    MODEL is a GGUF file or a catalog name.
    """
    from edgekit.model import store
    from edgekit.model.header import read_header
    from edgekit.model.shape import read_shape
    from edgekit.profiles.memory import cache_bytes

    header = read_header(store.resolve(model))
    shape = read_shape(header)
    attending = sum(layer.cache_values > 0 for layer in shape.layers)
    per_token = cache_bytes(shape.layers, 1, "f16")
    state = sum(layer.state_bytes for layer in shape.layers)
    keys = {"source": "edgekit.source", "licence": "general.license", "recipe": "edgekit.recipe"}
    provenance = {name: str(header.metadata[key]) for name, key in keys.items() if key in header.metadata}
    if as_json:
        facts = {
            "layers": len(shape.layers),
            "attention_layers": attending,
            "vocabulary": shape.vocabulary,
            "trained_context": shape.trained_context,
            "kv_bytes_per_token": per_token,
            "recurrent_bytes": state,
            "has_chat_template": bool(header.chat_template),
            **provenance,
        }
        say_json(describe.file_json(header) | facts)
        return
    say_fields(
        {
            "Name": header.name,
            "File": f"{header.path} ({file_size(header.file_bytes)})",
            "Architecture": f"{header.architecture}, {counted(len(shape.layers), 'layer')}, {attending} with a cache",
            "Parameters": f"{header.parameters:,}",
            "Type": f"{header.file_type}, {describe.bits(header)}",
            "Weights": describe.shares(header),
            "Vocabulary": counted(shape.vocabulary, "token"),
            "Longest context": counted(shape.trained_context, "token"),
            "Cache (f16)": f"{per_token / 1024:g} KiB a token"
            + (f", and {memory_size(state)} of state" if state else ""),
            "Chat template": "yes" if header.chat_template else "none, so the agent cannot use this file",
            **{name.capitalize(): value for name, value in provenance.items()},
        }
    )
