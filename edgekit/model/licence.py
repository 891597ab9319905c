"""A model's licence: its name, and the licence files that came with it."""

import re
from pathlib import Path

from edgekit.model import catalog, local, reference
from edgekit.model.header import Header

USUAL_FILES = ("LICENSE", "README.md")
_NAMES = re.compile(r"(?:licen[sc]e|notice|use_policy)(?:[-_]\w{1,30})?(?:\.(?:md|txt))?|readme\.md", re.I | re.ASCII)


def is_licence_file(file_name: str) -> bool:
    """Whether the file may state licence terms. The model card counts, since most publishers use only that."""
    return _NAMES.fullmatch(file_name) is not None


def name_of(header: Header) -> str:
    entry = catalog.entry_for(header)
    stated = header.metadata.get("general.license.name") or header.metadata.get("general.license")
    return entry.licence if entry else str(stated or "not stated")


def files_of(header: Header) -> list[Path]:
    """The licence files of the model's bundle, repository or checkpoint. Others beside it may be unrelated."""
    from edgekit.model import hub  # slow to import

    path = header.path.absolute()
    folder = next((folder for folder in path.parents if folder.parent.name == "snapshots"), None)
    if path.parent.parent == local.models_folder() and path.with_name(local.BUNDLE_RECORD).exists():
        folder = path.parent
    if folder:
        return sorted(file for file in folder.iterdir() if is_licence_file(file.name) and file.is_file())
    source = reference.parse(str(header.metadata.get("edgekit.source", "")))
    return [file for name in USUAL_FILES if source and (file := hub.cached(source.repository, name))]
