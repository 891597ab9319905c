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
# Larger types decode slower for little gain, so they are had only by name.
_LARGEST_RECOMMENDED_TYPE = "Q4_K_M"


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.6
    top_p: float = 0.95
    top_k: int = 20


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    note: str
    licence: str
    checkpoint: str
    files: Mapping[str, float]  # type to GB, smallest first
    sampling: Sampling
    repository: str | None = None
    file_pattern: str = ""
    checkpoint_gb: float = 0
    working_memory_gb: float = 0
    evaluated_context: int | None = None

    def file_name(self, file_type: str) -> str:
        return self.file_pattern.format(type=file_type) or f"{self.title}-{file_type}.gguf"

    def download_bytes(self, file_type: str) -> int:
        return round(1e9 * (self.files[file_type] if self.repository else self.checkpoint_gb))

    def recommended_type(self, budget_bytes: int) -> str:
        """The best file that leaves room to work in, or else the smallest."""
        room = budget_bytes / 1e9 - self.working_memory_gb
        limit = min(room, self.files.get(_LARGEST_RECOMMENDED_TYPE, room))
        fitting = [file_type for file_type, size in self.files.items() if size <= limit]
        return fitting[-1] if fitting else next(iter(self.files))


@cache
def entries() -> Mapping[str, Entry]:
    tables = tomllib.loads(files(__package__).joinpath("catalog.toml").read_text(encoding="utf-8"))
    return {name: Entry(name, **table | {"sampling": Sampling(**table["sampling"])}) for name, table in tables.items()}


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
