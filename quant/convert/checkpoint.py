"""Open a checkpoint, checking its small files before any weights are fetched or read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gguf import GGUFWriter

from edgekit.quant.convert.architecture import Architecture, Array, DroppedTensor, unsupported
from edgekit.quant.convert.llama import Llama
from edgekit.quant.convert.nanbeige import Nanbeige
from edgekit.quant.convert.qwen import Qwen2, Qwen3
from edgekit.quant.convert.qwen35 import Qwen35
from edgekit.quant.convert.source import locate
from edgekit.quant.convert.tokenizer import write_tokenizer
from edgekit.quant.convert.weights import StoredTensor, list_tensors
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
    architecture: Architecture
    writer: GGUFWriter  # holds the metadata, and has no file yet
    tensors: list[StoredTensor]
    computed: dict[str, Array]

    def kept_tensors(self) -> list[StoredTensor]:
        return [
            tensor
            for tensor in self.tensors
            if not isinstance(self.architecture.map_tensor(tensor.name), DroppedTensor)
        ]

    def download_bytes(self) -> int:
        absent = {shard for shard in {tensor.shard for tensor in self.kept_tensors()} if not shard.is_local}
        return sum(tensor.size for tensor in self.tensors if tensor.shard in absent)

    def shards(self) -> list[Path]:
        """The paths of the needed shards, downloading those that are not here yet."""
        if size := self.download_bytes():
            from edgekit.model import hub  # slow to import

            hub.check_cache_space(size)
        return [shard.path for shard in dict.fromkeys(tensor.shard for tensor in self.kept_tensors())]


def open_checkpoint(reference: str, on_progress: OnProgress) -> Checkpoint:
    source = locate(reference, on_progress)
    config = source.read_json("config.json")
    if config is None:
        raise RefusedError(f"{source.label} has no config.json. Give the folder that holds it and the weights.")
    with reporting_bad_values(f"config.json in {source.label}"):
        class_name = config["architectures"][0]
        if class_name not in _ARCHITECTURES:
            raise unsupported(f"{class_name} (it knows {', '.join(_ARCHITECTURES)})")
        architecture = _ARCHITECTURES[class_name](config)
        writer = GGUFWriter(None, architecture.name)
        writer.add_type("model")
        writer.add_name(source.model_name)
        writer.add_string("edgekit.source", source.public_name)
        if licence := source.licence():
            writer.add_license(licence)
        architecture.write_metadata(writer)
        computed = architecture.computed_tensors()
    with reporting_bad_values(f"The tokenizer in {source.label}"):
        write_tokenizer(source, architecture, writer)
    with reporting_bad_values(f"The shard index in {source.label}"):
        return Checkpoint(source.public_name, architecture, writer, list_tensors(source), computed)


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
