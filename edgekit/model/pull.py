"""Choose a GGUF in a hub repository, and download it with its licence and nothing else."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edgekit.model import catalog, hub, licence, reference, split, textonly
from edgekit.model.header import check_start, read_header
from edgekit.model.reference import HubReference
from edgekit.model.shape import read_shape
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnProgress, unreported

_START_BYTES = 2**16
_SHARE_FOR_WEIGHTS = 0.7  # of a device's memory; the rest is for the context, whose cost only the header tells
_UP_TO_FOUR_BITS = re.compile(r"(?<![a-z0-9])(?:i?q[1-4]|mxfp4)(?![a-z0-9])", re.IGNORECASE)


@dataclass(frozen=True)
class SelectedFile:
    file: HubReference
    size: int
    licence: str | None
    licence_files: tuple[str, ...]


def choose(name: HubReference, memory_bytes: int) -> SelectedFile:
    """Choose the named file; with no name, the largest of up to four bits that fits, or else the smallest."""
    if reference.is_projector(name.wanted):
        raise textonly.refusal(f"{name.wanted} is a vision projector (mmproj)", "Pull the language model instead.")
    listing = hub.list_files(name.repository, name.revision)
    files = reference.language_models(listing.sizes)
    if not files:
        known = [entry.name for entry in catalog.entries().values() if entry.checkpoint == listing.repository]
        make = f"pull {known[0]}" if known else f"quantize {name.repository} --type Q4_K_M -o model.gguf"
        raise RefusedError(
            f"{name.repository} has no GGUF of a language model. For a checkpoint, run `edgekit {make}`."
        )
    sizes = {file: sum(listing.sizes.get(part, 0) for part in split.parts(file)) for file in files}
    if name.wanted:
        if not (found := reference.matching(name.wanted, files)):
            raise RefusedError(f"{name.repository} has no {name.wanted}. Choose from {reference.listed(files)}.")
        file = reference.only(name, found)
    else:
        fitting = sorted((f for f in files if sizes[f] <= _SHARE_FOR_WEIGHTS * memory_bytes), key=sizes.__getitem__)
        low_bit = [file for file in fitting if _UP_TO_FOUR_BITS.search(file)]
        file = low_bit[-1] if low_bit else min(files, key=sizes.__getitem__)
    licence_files = tuple(filter(licence.is_licence_file, listing.sizes))
    return SelectedFile(
        HubReference(listing.repository, file, name.revision), sizes[file], listing.licence, licence_files
    )


def download(file: HubReference, on_progress: OnProgress, licence_files: Iterable[str] = licence.USUAL_FILES) -> Path:
    """Download every part of a model, and its licence files. Refuse a non-text model as early as possible."""
    parts = [hub.describe(file.repository, name, file.revision) for name in split.parts(file.wanted)]
    hub.check_cache_space(sum(part.missing_bytes for part in parts))
    is_new = not any(part.link.exists() for part in parts)
    if is_new:
        start = hub.read_start(parts[0], _START_BYTES) if parts[0].size else b""
        check_start(Path(file.repository, file.wanted), start)
    paths = [hub.fetch(part, on_progress) for part in parts]
    try:
        read_shape(read_header(paths[0]))
    except RefusedError as error:
        if is_new:
            hub.remove_cached(paths)
        cause = str(error).replace(str(paths[0]), file.wanted)
        raise RefusedError(f"What {file.repository} holds cannot be used: {cause}") from None
    for name in licence_files:
        with suppress(EdgekitError):  # the model is here, and the licence's name is in its header too
            hub.fetch(hub.describe(file.repository, name, file.revision), unreported)
    return paths[0]
