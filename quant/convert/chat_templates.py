"""Carry a checkpoint's chat templates into GGUF metadata, under llama.cpp's keys."""

import re

from gguf import GGUFWriter, Keys

from edgekit.quant.convert.source import CheckpointFiles

_FOLDER = "additional_chat_templates"


def write_chat_templates(source: CheckpointFiles, writer: GGUFWriter) -> None:
    # gguf can do this from a list, but then lists the names in an order that differs from run to run.
    named = {re.sub(r"\W", "_", name, flags=re.ASCII): text for name, text in _read(source).items() if text}
    if default := named.pop("default", None):
        writer.add_chat_template(default)
    for name, text in named.items():
        writer.add_string(Keys.Tokenizer.CHAT_TEMPLATE_N.format(name=name), text)
    if named:
        writer.add_array(Keys.Tokenizer.CHAT_TEMPLATES, list(named))


def _read(source: CheckpointFiles) -> dict[str, str | None]:
    found = (
        source.read_text("chat_template.jinja")
        or (source.read_json("tokenizer_config.json") or {}).get("chat_template")
        or (source.read_json("chat_template.json") or {}).get("chat_template")
    )
    named = {entry["name"]: entry["template"] for entry in found} if isinstance(found, list) else {"default": found}
    # From the hub, only the one that llama.cpp uses is asked for.
    others = sorted(path.stem for path in source.folder.glob(f"{_FOLDER}/*.jinja")) if source.folder else ["tool_use"]
    return named | {name: text for name in others if (text := source.read_text(f"{_FOLDER}/{name}.jinja"))}
