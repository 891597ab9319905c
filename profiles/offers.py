"""The catalog's files that are worth offering on a device, each with what to expect of it."""

from dataclasses import dataclass
from pathlib import Path

from edgekit.model import catalog, store
from edgekit.model.estimated_shape import published_shape
from edgekit.profiles import measurements
from edgekit.profiles.advice import recommended_type
from edgekit.profiles.layout import Overrides
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import plan_shape
from edgekit.profiles.profile import Profile

_QUALITY = {  # by the first digit in a type's name
    "2": "At 2 bits a small model is much weaker: expect mistakes, and keep tasks small.",
    "3": "At 3 bits a small model is clearly weaker than the original.",
    "4": "At 4 bits it stays close to the original, which is still a small model.",
}


@dataclass(frozen=True)
class Offer:
    entry: catalog.Entry
    file_type: str
    plan: Plan
    path: Path | None  # if it is installed

    @property
    def quality(self) -> str:
        return _QUALITY.get(next(filter(str.isdigit, self.file_type)), "")


def offers(machine: Profile) -> list[Offer]:
    """Each model's recommended file and its installed ones, the default model's first."""
    found, records = [], measurements.saved()
    for entry in sorted(catalog.entries().values(), key=lambda entry: entry.name != catalog.DEFAULT_MODEL):
        best = recommended_type(entry, machine)
        for file_type in dict.fromkeys([best, *entry.files]):
            if (path := store.installed(entry, file_type)) or file_type == best:
                plan = plan_shape(published_shape(entry, file_type), machine, Overrides(), records)
                found.append(Offer(entry, file_type, plan, path))
    return found
