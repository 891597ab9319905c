"""The GGUFs on this machine: edgekit's own, and those in the hub cache, whichever program put them there."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from edgekit.model import catalog, reference, split
from edgekit.model.header import Header, read_header
from edgekit.model.shape import read_shape
from edgekit.system import storage
from edgekit.system.errors import RefusedError

BUNDLE_RECORD = "manifest.json"  # marks a folder that a bundle made
Place = Literal["edgekit", "hub cache", "elsewhere"]


@dataclass(frozen=True)
class LocalModel:
    path: Path
    place: Place
    file: str  # in the hub cache, its name within the repository
    repository: str | None = None
    older: tuple[Path, ...] = ()  # the same file in the repository's other cached revisions

    @cached_property
    def _header_or_error(self) -> Header | str:
        try:
            header = read_header(self.path)
            read_shape(header)
        except (RefusedError, OSError) as error:
            return str(error)
        return header

    @property
    def header(self) -> Header | None:
        return self._header_or_error if isinstance(self._header_or_error, Header) else None

    @property
    def problem(self) -> str | None:
        """Why the agent cannot use it; None if it can."""
        if isinstance(self._header_or_error, str):
            return self._header_or_error
        if not self._header_or_error.chat_template:
            return f"{self.path} has no chat template, so it cannot converse."
        return None

    @property
    def parts(self) -> list[Path]:
        return [part for part in map(self.path.with_name, split.parts(self.path.name)) if part.exists()]

    @property
    def published_as(self) -> tuple[catalog.Entry, str] | None:
        """The catalog's entry and type, if it is that very file."""
        for entry in catalog.entries().values():
            if self.place == "edgekit" or (self.repository and self.repository == entry.repository):
                for file_type in entry.files:
                    if entry.file_name(file_type) == self.path.name:
                        return entry, file_type
        return None

    @property
    def name(self) -> str:
        """The name that selects it as a MODEL argument."""
        if published := self.published_as:
            return f"{published[0].name}:{published[1]}"
        if self.repository:
            return f"{self.repository}/{self.file}"
        return self.path.name if self.place == "edgekit" else str(self.path)


def models_folder() -> Path:
    return storage.home() / "models"


def find_models() -> list[LocalModel]:
    """List the local GGUFs, without reading their headers."""
    return [*_own(), *_cached()]


def _own() -> Iterator[LocalModel]:
    """edgekit's own models, newest first, so that a name that two bundles share means the newer."""
    paths = [models_folder() / name for name in _ggufs(models_folder())]
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        yield LocalModel(path, "edgekit", path.name)


def _cached() -> Iterator[LocalModel]:
    # The hub's own scan reads every dataset too, and drops a whole repository for one broken link.
    from edgekit.model import hub  # slow to import

    for folder in sorted(hub.cache_folder().glob("models--*")):
        repository = folder.name.removeprefix("models--").replace("--", "/")
        copies: dict[str, list[Path]] = {}
        for snapshot in folder.glob("snapshots/*"):
            for name in _ggufs(snapshot):
                copies.setdefault(name, []).append(snapshot / name)
        for name, paths in sorted(copies.items()):
            latest, *older = sorted(paths, key=lambda path: -path.lstat().st_mtime)
            yield LocalModel(latest, "hub cache", name, repository, tuple(older))


def _ggufs(folder: Path) -> list[str]:
    """The language models under a folder, except hidden files, which are still being written."""
    found = (os.path.join(place, name) for place, _, names in os.walk(folder) for name in names)  # noqa: PTH118
    names = (os.path.relpath(path, folder) for path in found if os.path.isfile(path))  # noqa: PTH113 (never raises)
    return reference.language_models(name for name in names if "/." not in f"/{name}")
