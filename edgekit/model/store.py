"""Find the file that a MODEL argument means, without the network."""

import json
from pathlib import Path

from edgekit import storage
from edgekit.errors import RefusedError
from edgekit.model import catalog

_FORMAT_VERSION = 1


class NotInstalledError(RefusedError):
    """The model has to be downloaded or chosen first."""


def resolve(reference: str | None) -> Path:
    """A GGUF path, a catalog name, or None for the default model."""
    if reference is None:
        return _default()
    path = storage.user_path(reference)
    named = None if path.is_file() else catalog.lookup(reference)
    if named is None:
        if not path.exists():
            raise RefusedError(
                f"{reference} does not exist. Give a GGUF file, or one of: {', '.join(catalog.entries())}."
            )
        return path
    found = installed(*named)
    if found is None:
        raise NotInstalledError(f"{reference} is not downloaded. While online, run `edgekit pull {reference}`.")
    return found


def installed(entry: catalog.Entry, file_type: str | None) -> Path | None:
    """The entry's file of that type; without a type, the one last chosen or else the largest."""
    from edgekit.model import hub  # slow to import, and most commands are given a path

    present = []
    for candidate in [file_type] if file_type else reversed(list(entry.files)):
        name = entry.file_name(candidate)
        path = hub.cached(entry.repository, name) if entry.repository else local_path(name)
        if path and path.is_file():
            present.append(path)
    chosen = _remembered()
    return chosen if chosen in present else next(iter(present), None)


def local_path(file_name: str) -> Path:
    return storage.home() / "models" / file_name


def remember(path: Path) -> None:
    """Make this file the default model."""
    record = {"version": _FORMAT_VERSION, "path": str(path.absolute())}
    storage.write_atomically(_default_record(), json.dumps(record).encode())


def _default() -> Path:
    chosen = _remembered()
    if chosen and chosen.is_file():
        return chosen
    for entry in catalog.entries().values():
        if found := installed(entry, None):
            return found
    raise NotInstalledError(
        f"No model is installed. While online, run `edgekit pull {catalog.DEFAULT_MODEL}`, "
        "or name a GGUF file with --model."
    )


def _default_record() -> Path:
    return storage.home() / "default-model.json"


def _remembered() -> Path | None:
    record = _default_record()
    if not record.exists():
        return None
    try:
        return Path(json.loads(record.read_bytes())["path"])
    except (ValueError, KeyError, TypeError):
        raise RefusedError(f"{record} is damaged. Delete it and choose a model again.") from None
