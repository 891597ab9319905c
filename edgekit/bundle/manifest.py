"""A bundle's manifest. It is untrusted input, so every value is validated."""

import json
import re
from dataclasses import asdict, dataclass, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from edgekit.bundle.target import TargetPlatform

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
CHECKSUMS = "SHA256SUMS"
IMAGE = "sandbox-image.tar"
# This name is the bundle's first bytes. Python quotes them in its error when it runs a truncated bundle.
INSTRUCTIONS = "edgekit bundle (if Python shows this line, the copy is incomplete).txt"
_MAX_NAME_BYTES = 240
_NESTED_NAME = re.compile(r"model/(?!manifest\.json$)[^./\\][^/\\]*|wheels/\w[\w.+!-]*\.whl", re.IGNORECASE | re.ASCII)


class NewerFormatError(ValueError):
    pass


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    sha256: str

    @property
    def file_name(self) -> str:
        return self.name.rpartition("/")[2]


@dataclass(frozen=True)
class Image:
    name: str
    machine: str


@dataclass(frozen=True)
class Contents:
    edgekit: str  # the release that made it
    model: str  # the member name of the GGUF, or of its first part
    title: str
    file_type: str
    licence: str
    target: TargetPlatform | None  # None: there are no wheels
    extras: list[str]  # edgekit's optional parts that the wheels cover
    image: Image | None


@dataclass(frozen=True)
class Manifest:
    contents: Contents
    members: list[Member]

    def under(self, folder: str) -> list[Member]:
        return [member for member in self.members if member.name.startswith(f"{folder}/")]

    def encode(self) -> bytes:
        return json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=2).encode()


def is_allowed(name: str) -> bool:
    """Whether a member may have this name. The allowlist prevents path traversal."""
    if not name.isprintable() or len(name.encode()) > _MAX_NAME_BYTES:
        return False
    return name in (INSTRUCTIONS, CHECKSUMS, IMAGE) or _NESTED_NAME.fullmatch(name) is not None


def decode(data: bytes) -> Manifest:
    """Parse and validate a manifest. Raises ValueError."""
    values = json.loads(data)
    if isinstance(values, dict) and values.get("version") != FORMAT_VERSION:
        raise NewerFormatError(repr(values.get("version"))[:20])
    manifest: Manifest = _convert(Manifest, values)
    names, contents = [member.name for member in manifest.members], manifest.contents
    if forbidden := [name for name in names if not is_allowed(name)]:
        raise ValueError(f"it holds {forbidden[0][:_MAX_NAME_BYTES]!r}, which no bundle may")
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError("it holds a name twice")
    has_all = contents.model in names and contents.model.startswith("model/") and (IMAGE in names or not contents.image)
    if not has_all or (contents.target and not any(name.startswith("wheels/pip-") for name in names)):
        raise ValueError("it lacks a file that it describes")
    if not all(re.fullmatch(r"\w[\w.-]*", extra, re.ASCII) for extra in contents.extras):
        raise ValueError("an extra has an impossible name")
    return manifest


def _convert(kind: Any, value: Any) -> Any:
    """Convert JSON to a dataclass, checking types. The installer cannot import msgspec."""
    if get_origin(kind) is UnionType and get_args(kind)[1] is NoneType:
        return None if value is None else _convert(get_args(kind)[0], value)
    if get_origin(kind) is list and isinstance(value, list):
        return [_convert(get_args(kind)[0], item) for item in value]
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        return kind(**{field.name: _convert(field.type, value.get(field.name)) for field in fields(kind)})
    if type(value) is kind:
        return value
    raise ValueError("its manifest has a missing or mistyped value")
