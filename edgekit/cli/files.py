"""Commands that make and describe model files."""

from dataclasses import asdict
from pathlib import Path

import click

from edgekit.cli import completion, describe, options
from edgekit.cli.output import Reporter, say, say_fields, say_json
from edgekit.system.display import counted, file_size, memory_size


@click.command()
@click.argument("source", shell_complete=completion.models)
@options.output
@click.option(
    "--type",
    "file_type",
    type=click.Choice(["F16", "BF16", "F32"], case_sensitive=False),
    default="F16",
    help="Type of the weight matrices; F16 unless given.",
)
@click.option("--keep-mtp", is_flag=True, help="Keep the multi-token prediction block, for --mtp.")
@options.as_json
@options.text_only
def convert(source: str, output: Path, force: bool, file_type: str, keep_mtp: bool, as_json: bool) -> None:
    """Convert a safetensors checkpoint to GGUF.

    SOURCE is a checkpoint folder, a hub id or a catalog name.
    """
    from edgekit.ops import quantize

    with Reporter() as reporter:
        result = quantize.convert(
            source, output, file_type=file_type, overwrite=force, keep_mtp=keep_mtp, on_progress=reporter
        )
    if as_json:
        say_json(describe.file_json(result.header) | {"dropped": result.dropped, "notes": result.notes})
        return
    say(describe.wrote(result.header))
    for kind, count in result.dropped.items():
        say(f"Left out {counted(count, f'{kind} tensor')}.")
    for remark in result.notes:
        say(remark)


@click.command()
@click.argument("model", shell_complete=completion.models)
@options.as_json
@options.text_only
def inspect(model: str, as_json: bool) -> None:
    """Describe a model from its header.

    MODEL is a GGUF file or a model's name.
    """
    from edgekit.ops import models

    header, facts, provenance = models.inspect(models.find(model))
    if as_json:
        say_json(describe.file_json(header) | asdict(facts) | provenance)
        return
    fields = {"Name": header.name, "File": f"{header.path} ({file_size(header.file_bytes)})"}
    if facts.parts > 1:
        fields["Parts"] = str(facts.parts)
    layers = f"{counted(facts.layers, 'layer')}, {facts.attention_layers} with a cache"
    state = f", and {memory_size(facts.recurrent_bytes)} of state" if facts.recurrent_bytes else ""
    fields |= {
        "Architecture": f"{header.architecture}, {layers}",
        "Parameters": f"{header.parameters:,}",
        "Type": f"{header.file_type}, {describe.bits(header)}",
        "Weights": describe.shares(header),
        "Vocabulary": counted(facts.vocabulary, "token"),
        "Longest context": counted(facts.trained_context, "token"),
        "Cache (f16)": f"{facts.kv_bytes_per_token / 1024:g} KiB a token{state}",
        "Chat template": "yes" if facts.has_chat_template else "none, so the agent cannot use this file",
    }
    if header.runtime_warning:
        fields["Warning"] = header.runtime_warning
    say_fields(fields | {name.capitalize(): value for name, value in provenance.items()})
