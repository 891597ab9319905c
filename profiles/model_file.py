"""The file to plan for: the one that is here, or else a catalog file that is known by its published size."""

from dataclasses import dataclass
from pathlib import Path

from edgekit.model import catalog
from edgekit.model.estimated_shape import published_shape
from edgekit.model.resolved import NotDownloaded, ResolvedModel
from edgekit.model.shape import ModelShape
from edgekit.profiles.advice import recommended_type
from edgekit.profiles.confirm import EngineProbe
from edgekit.profiles.layout import Overrides
from edgekit.profiles.profile import Profile


@dataclass(frozen=True)
class ModelFile:
    name: str
    file_type: str
    shape: ModelShape
    path: Path | None  # None: not downloaded
    entry: catalog.Entry | None  # where other files of the model can be downloaded


def choose_file(model: ResolvedModel, profile: Profile, overrides: Overrides, probe: EngineProbe) -> ModelFile:
    if isinstance(model, NotDownloaded):
        file_type = model.file_type or recommended_type(model.entry, profile, overrides)
        return ModelFile(model.entry.title, file_type, published_shape(model.entry, file_type), None, model.entry)
    entry = catalog.entry_for(model)
    downloadable = entry if entry and entry.files else None
    return ModelFile(model.name, model.file_type, probe.shape(model), model.path, downloadable)
