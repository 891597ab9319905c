"""Each model's latest quality report, stored under the hash of its file so that it follows it into a bundle."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from edgekit.model.header import Header
from edgekit.system import storage

FORMAT_VERSION = 1
FILE_NAME = "quality.json"  # in a bundle


def save(model: Header, scores: Mapping[str, object], base: str, text: str | None) -> None:
    """Store the scores. `text` names the user's own text, if that was scored instead of the held-out one."""
    report = {"version": FORMAT_VERSION, "base": base, "text": text, **scores}
    with suppress(OSError):  # the figures are shown anyway, and may have taken hours
        storage.write_atomically(path_for(map(_sha256, model.paths)), json.dumps(report, indent=2).encode())


def path_for(part_hashes: Iterable[str]) -> Path:
    digest = hashlib.sha256(" ".join(part_hashes).encode(errors="replace")).hexdigest()
    return storage.home() / "quality" / f"{digest}.json"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
