"""The ways of naming a GGUF on the hub, and which of a repository's files a name means."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

from edgekit.model import split
from edgekit.system.errors import RefusedError

_HOST = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/|hf://(?:models/)?", re.IGNORECASE)
_NAME = re.compile(r"(\w[\w.-]{0,95}/\w[\w.-]{0,95})(?:@([\w.-]+))?(?:[:/](.*))?", re.ASCII)
_URL_PATH = re.compile(r"(?:blob|resolve|tree)/([\w.-]+)(?:/(.*))?", re.ASCII)
_MAX_PATH = 240


@dataclass(frozen=True)
class HubReference:
    repository: str
    wanted: str = ""  # a file, a type such as Q4_K_M, or nothing
    revision: str = "main"


def parse(text: str) -> HubReference | None:
    """`owner/name`, with `:TYPE`, `:FILE` or `/FILE`; or the address of its page. None for anything else."""
    text = text.strip()
    if host := _HOST.match(text):
        text = unquote(re.split(r"[?#]", text[host.end() :])[0])
    found = _NAME.fullmatch(text.rstrip("/"))
    if not found or found[1].lower().endswith(".gguf"):
        return None
    repository, revision, wanted = found[1], found[2], found[3] or ""
    if host and (link := _URL_PATH.fullmatch(wanted)):
        revision, wanted = link[1], link[2] or ""
    if not all(map(is_plain_path, filter(None, (wanted, revision)))):
        return None
    return HubReference(repository, wanted, revision or "main")


def is_plain_path(name: str) -> bool:
    """Whether the name is a relative path that stays inside the folder it is joined to."""
    fits = name.isprintable() and "\\" not in name and len(name.encode()) <= _MAX_PATH
    return fits and {"", ".", ".."}.isdisjoint(name.split("/"))


def is_projector(name: str) -> bool:
    return "mmproj" in name.lower()


def language_models(names: Iterable[str]) -> list[str]:
    """The names that look like GGUF language models. A split model is given by its first part."""
    return sorted(
        name
        for name in names
        if name.lower().endswith(".gguf")
        and is_plain_path(name)
        and name == split.first_part(name)
        and not (is_projector(name) or split.stem(name).lower().endswith("imatrix"))
    )


def matching(wanted: str, names: Iterable[str]) -> list[str]:
    """The files of that name, or else of that type, in any letter case. Q4_K is not Q4_K_M, nor F16 BF16."""
    names, file = list(names), split.first_part(wanted.lower())
    exact = [name for name in names if name == split.first_part(wanted)]
    named = [name for name in names if file in (name.lower(), PurePosixPath(name).name.lower())]
    of_type = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?!\w)", re.IGNORECASE)
    return exact or named or [name for name in names if not wanted or of_type.search(split.stem(name))]


def only(name: HubReference, found: list[str]) -> str:
    if len(found) > 1:
        raise RefusedError(f"{name.repository} has several such files. Name one of: {listed(found)}.")
    return found[0]


def listed(names: list[str], limit: int = 30) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")
