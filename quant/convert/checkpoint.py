"""Open a checkpoint, checking its small files before any weights are fetched or read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gguf import GGUFWriter

from edgekit.quant.convert.architecture import Architecture, Array, unsupported
from edgekit.quant.convert.chat_templates import write_chat_templates
from edgekit.quant.convert.llama import Llama
from edgekit.quant.convert.nanbeige import Nanbeige
from edgekit.quant.convert.qwen import Qwen2, Qwen3
from edgekit.quant.convert.qwen35 import Qwen35
from edgekit.quant.convert.source import locate
from edgekit.quant.convert.tensor_plan import TensorPlan, plan_tensors, settle_tied_head
from edgekit.quant.convert.tokenizer import read_tokenizer, write_tokenizer
from edgekit.quant.convert.weights import StoredTensor, download_bytes, fetch_shards, list_tensors
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress

_ARCHITECTURES: dict[str, type[Architecture]] = {
    "LlamaForCausalLM": Llama,
    "NanbeigeForCausalLM": Nanbeige,
    "Qwen2ForCausalLM": Qwen2,
    "Qwen3ForCausalLM": Qwen3,
    "Qwen3_5ForCausalLM": Qwen35,
    "Qwen3_5ForConditionalGeneration": Qwen35,
}


@dataclass(frozen=True)
class Checkpoint:
    label: str
    writer: GGUFWriter  # holds the metadata, and has no file yet
    tensors: TensorPlan
    needed: list[StoredTensor]  # also a tied head that is only compared
    computed: dict[str, Array]
    notes: tuple[str, ...]

    def download_bytes(self) -> int:
        return download_bytes(self.needed)

    def shards(self) -> list[Path]:
        return fetch_shards(self.tensors.stored)


def open_checkpoint(
    reference: str, on_progress: OnProgress, *, may_download: bool = True, keep_mtp: bool = False
) -> Checkpoint:
    """Weights are downloaded only to compare a tied output head with the embedding, and with `may_download`."""
    source = locate(reference, on_progress)
    config = source.read_json("config.json")
    if config is None:
        raise RefusedError(f"{source.label} has no config.json. Give the folder that holds it and the weights.")
    with reporting_bad_values(f"config.json in {source.label}"):
        class_name = config["architectures"][0]
        if class_name not in _ARCHITECTURES:
            raise unsupported(f"{class_name} (it knows {', '.join(_ARCHITECTURES)})")
        architecture = _ARCHITECTURES[class_name](config, keeps_mtp=keep_mtp)
        writer = GGUFWriter(None, architecture.name)
        writer.add_type("model")
        writer.add_name(source.model_name)
        writer.add_string("edgekit.source", source.public_name)
        if licence := source.licence():
            writer.add_license(licence)
        architecture.write_metadata(writer)
        computed = architecture.computed_tensors()
    with reporting_bad_values(f"The tokenizer in {source.label}"):
        vocabulary = read_tokenizer(source, architecture.config)
        write_chat_templates(source, writer)
    with reporting_bad_values(f"The shard index in {source.label}"):
        stored = list_tensors(source)
    tensors = plan_tensors(architecture, stored)
    with reporting_bad_values(f"The tokenizer in {source.label}"):
        write_tokenizer(vocabulary, tensors.vocabulary_size, writer)
    needed = tensors.stored
    if architecture.tied:
        tensors = settle_tied_head(tensors, may_download=may_download)
    notes = [*tensors.notes, *vocabulary.notes]
    if source.folder and source.find("adapter_config.json"):
        notes.append("The folder's adapter is left out. To include it, merge it into the weights first.")
    return Checkpoint(source.public_name, writer, tensors, needed, computed, tuple(notes))


@contextmanager
def reporting_bad_values(subject: str) -> Iterator[None]:
    """Turn a missing or ill-formed value in the checkpoint's JSON into a message that names the file."""
    next_step = "Compare it with the publisher's copy."
    try:
        yield
    except KeyError as error:
        raise RefusedError(f"{subject} lacks {error}. {next_step}") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise RefusedError(f"{subject} has an unusable value: {error}. {next_step}") from None
