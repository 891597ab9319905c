"""What a MODEL argument means to the commands that need no weights: a file, or a catalog model that is not here."""

from dataclasses import dataclass

from edgekit.model import catalog, store
from edgekit.model.header import Header, read_header


@dataclass(frozen=True)
class NotDownloaded:
    entry: catalog.Entry
    file_type: str | None  # None: whichever is recommended for the device


ResolvedModel = Header | NotDownloaded


def resolve_model(reference: str) -> ResolvedModel:
    try:
        return read_header(store.resolve(reference))
    except store.NotInstalledError:
        named = catalog.lookup(reference)
        assert named is not None
        return NotDownloaded(*named)
