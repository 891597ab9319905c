"""The models edgekit knows by name, and how each wants to be run."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from edgekit.errors import RefusedError
from edgekit.model.header import Header

DEFAULT_MODEL = "frognano"
SMOKE_TEST_MODEL = "smollm2"


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.6
    top_p: float = 0.95
    top_k: int = 20


@dataclass(frozen=True)
class Dimensions:
    """Enough to plan for a file before it is downloaded."""

    blocks: int
    hidden: int
    feed_forward: int
    heads: int
    head_size: int
    cache_values: int  # for each token, in a layer that attends
    vocabulary: int
    parameters: int
    trained_context: int
    merges: int = 0
    tied: bool = True
    loops: int = 1
    attention_every: int = 1
    state_bytes: int = 0  # in each other layer
    unloaded_blocks: int = 0
    unloaded_gb: float = 0


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    note: str
    licence: str
    checkpoint: str
    files: Mapping[str, float]  # type to GB, smallest first
    sampling: Sampling
    dimensions: Dimensions
    repository: str | None = None
    file_pattern: str = ""
    checkpoint_gb: float = 0
    evaluated_context: int | None = None

    def file_name(self, file_type: str) -> str:
        return self.file_pattern.format(type=file_type) or f"{self.title}-{file_type}.gguf"

    def download_bytes(self, file_type: str) -> int:
        return round(1e9 * (self.files[file_type] if self.repository else self.checkpoint_gb))


@cache
def entries() -> Mapping[str, Entry]:
    tables = tomllib.loads(files(__package__).joinpath("catalog.toml").read_text(encoding="utf-8"))
    for table in tables.values():
        table.update(sampling=Sampling(**table["sampling"]), dimensions=Dimensions(**table["dimensions"]))
    return {name: Entry(name, **table) for name, table in tables.items()}


def lookup(reference: str) -> tuple[Entry, str | None] | None:
    """The entry and type that `frognano` or `frognano:IQ2_M` names, in any letter case."""
    name, _, file_type = reference.strip().partition(":")
    entry = entries().get(name.lower())
    if entry is None:
        return None
    if file_type and file_type.upper() not in entry.files:
        raise RefusedError(f"{entry.title} has no {file_type} file. Choose from {', '.join(entry.files)}.")
    return entry, file_type.upper() or None


def entry_for(header: Header) -> Entry | None:
    """Recognise a catalog model by the name in its header or its file name."""
    names = f"{header.name} {header.path.name}".lower().replace(" ", "-")
    return next((entry for entry in entries().values() if entry.title.lower() in names), None)


def sampling_for(header: Header) -> Sampling:
    entry = entry_for(header)
    return entry.sampling if entry else Sampling()


def context_limit(header: Header) -> int | None:
    """The longest context that the model's publisher evaluated, where that is less than it accepts."""
    entry = entry_for(header)
    return entry.evaluated_context if entry else None
