"""A checkpoint's files, in a folder or on the hub. From the hub, each is fetched only when asked for."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgekit.model import catalog
from edgekit.model.header import read_header
from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FRONT_MATTER = re.compile(r"---\s*\n(.*?)\n---", re.DOTALL)
_LICENCE = re.compile(r"""^(license|license_name):\s*(?:- )?["']?([\w .+-]*\w)["']? *$""", re.MULTILINE)


@dataclass(frozen=True)
class CheckpointFiles:
    label: str
    folder: Path | None  # None for a hub repository
    on_progress: OnProgress

    @property
    def model_name(self) -> str:
        return (self.folder.resolve() if self.folder else Path(self.label)).name

    @property
    def public_name(self) -> str:
        """A name for the GGUF to record, with no folder of this machine in it."""
        return self.model_name if self.folder else self.label

    def licence(self) -> str | None:
        """The licence's name, from the model card's front matter."""
        card = self.find("README.md")
        matter = _FRONT_MATTER.match(card.read_text(encoding="utf-8-sig", errors="replace")) if card else None
        names = dict(_LICENCE.findall(matter[1])) if matter else {}
        return names.get("license_name") or names.get("license")

    def find(self, name: str) -> Path | None:
        """The file's local path, after downloading it if need be. None if the checkpoint lacks it."""
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        from edgekit.model import hub  # slow to import

        return hub.download_if_present(self.label, name, self.on_progress)

    def read_text(self, name: str) -> str | None:
        path = self.find(name)
        try:
            return path.read_text(encoding="utf-8-sig") if path else None
        except UnicodeDecodeError:
            raise RefusedError(f"{path} is not UTF-8 text. Save it as UTF-8, or download it again.") from None

    def read_json(self, name: str) -> dict[str, Any] | None:
        text = self.read_text(name)
        if text is None:
            return None
        if text.startswith("version https://git-lfs"):
            raise RefusedError(f"{name} in {self.label} is a Git LFS pointer. Run `git lfs pull` there.")
        try:
            content = json.loads(text)
        except json.JSONDecodeError as error:
            raise RefusedError(f"{name} in {self.label} is not valid JSON ({error}). Download it again.") from None
        if not isinstance(content, dict):
            raise RefusedError(f"{name} in {self.label} does not hold a JSON object. Download it again.")
        return content


def locate(reference: str, on_progress: OnProgress) -> CheckpointFiles:
    path = storage.user_path(reference)
    if path.is_dir():
        return CheckpointFiles(reference, path, on_progress)
    if path.suffix.lower() in (".safetensors", ".json") and path.exists():
        raise RefusedError(f"{reference} is one file of a checkpoint. Give its folder, {path.parent}.")
    if path.exists():
        read_header(path)  # says what the file is, unless it is a usable GGUF
        raise RefusedError(f"{reference} is already a GGUF. To make it smaller, use `edgekit quantize`.")
    if named := catalog.lookup(reference):
        return CheckpointFiles(named[0].checkpoint, None, on_progress)
    # A mistyped local path must not become a request to the hub.
    if _HUB_ID.fullmatch(reference) and not path.parent.exists() and path.suffix.lower() != ".gguf":
        return CheckpointFiles(reference, None, on_progress)
    raise RefusedError(f"{reference} does not exist. Give a checkpoint folder, or a hub id such as owner/name.")
