"""The models that edgekit knows by name, with their downloads and default settings."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Literal

import msgspec

from edgekit.model.header import Header
from edgekit.model.remote import RemoteModel
from edgekit.system import storage
from edgekit.system.errors import RefusedError

DEFAULT_MODEL = "frognano"
SMOKE_TEST_MODEL = "smollm2"
BUNDLED_ENTRY_FILE = "catalog.json"  # beside a model that a bundle installed
BUNDLED_ENTRY_VERSION = 1

Dialect = Literal["xml", "json"]


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.6
    top_p: float = 0.95
    top_k: int = 20
    min_p: float = 0
    repeat_penalty: float = 1
    frequency_penalty: float = 0
    presence_penalty: float = 0


@dataclass(frozen=True)
class ModelDefaults:
    """The sampling and agent settings that a model was trained with."""

    sampling: Sampling = Sampling()
    dialect: Dialect | None = None  # of tool calls; None: as the chat template writes them
    end_tokens: tuple[str, ...] = ()  # besides those that the file names
    thinking: bool = True
    reply_tokens: int = 8192
    max_steps: int = 150
    explore: bool = False
    checklist: bool = False
    grep: bool = True
    system_prompt: str | None = None
    tool_descriptions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Dimensions:
    """A model's hyperparameters, for planning before its file is downloaded."""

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
    state_bytes: int = 0  # recurrent state, in a layer that does not attend
    unloaded_blocks: int = 0
    unloaded_gb: float = 0
    architecture: str = ""


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    note: str
    licence: str
    checkpoint: str
    files: Mapping[str, float]  # type to GB, smallest first; none where users must bring their own
    habits: ModelDefaults  # named as in catalog.toml and in bundles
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
def _all_entries() -> Mapping[str, Entry]:
    tables = tomllib.loads(files(__package__).joinpath("catalog.toml").read_text(encoding="utf-8"))
    return {name: msgspec.convert(table | {"name": name}, Entry) for name, table in tables.items()}


def entries() -> Mapping[str, Entry]:
    """The models that can be downloaded."""
    return {name: entry for name, entry in _all_entries().items() if entry.files}


def lookup(reference: str) -> tuple[Entry, str | None] | None:
    """The entry and type that `frognano` or `frognano:IQ2_M` names, in any letter case."""
    name, _, file_type = reference.strip().partition(":")
    entry = _all_entries().get(name.lower())
    if entry is None:
        return None
    if not entry.files:
        raise RefusedError(f"{entry.title} has no download. {entry.note}")
    if file_type and file_type.upper() not in entry.files:
        raise RefusedError(f"{entry.title} has no {file_type} file. Choose from {', '.join(entry.files)}.")
    return entry, file_type.upper() or None


def entry_for(header: Header | RemoteModel) -> Entry | None:
    """Recognise a catalog model by the name in its header or its file name, or by its name on a server."""
    names = f"{header.name} {header.path.name if isinstance(header, Header) else ''}".lower().replace(" ", "-")
    known = next((entry for entry in _all_entries().values() if entry.title.lower() in names), None)
    return known or (_bundled_entry(header) if isinstance(header, Header) else None)


def _bundled_entry(header: Header) -> Entry | None:
    """The entry that a newer edgekit put in a bundle. Only edgekit's own folder is trusted with a system prompt."""
    record = header.path.absolute().with_name(BUNDLED_ENTRY_FILE)
    if not (record.exists() and record.parent.parent == storage.home() / "models"):
        return None
    try:
        values = msgspec.json.decode(record.read_bytes(), type=dict)
        return msgspec.convert(values.get("entry"), Entry) if values.get("version") == BUNDLED_ENTRY_VERSION else None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None  # the model still runs, as one outside the catalog does


def defaults_for(header: Header | RemoteModel) -> ModelDefaults:
    """The catalog's defaults for the model, or else the sampling settings in its GGUF."""
    if entry := entry_for(header):
        return entry.habits
    if isinstance(header, RemoteModel):
        return ModelDefaults()

    def stated(key: str, default: float, limit: float) -> float:
        value = header.metadata.get(f"general.sampling.{key}")
        return round(value, 4) if isinstance(value, int | float) and 0 <= value <= limit else default

    default = Sampling()
    top_k = int(stated("top_k", default.top_k, 2**20))
    return ModelDefaults(Sampling(stated("temp", default.temperature, 2), stated("top_p", default.top_p, 1), top_k))


def context_limit(header: Header) -> int | None:
    """The longest context that the model's publisher evaluated, where that is less than it accepts."""
    entry = entry_for(header)
    return entry.evaluated_context if entry else None
