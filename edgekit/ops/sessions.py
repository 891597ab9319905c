"""Find, resume, list, export and delete saved sessions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgekit.agent import records
from edgekit.session.options import SessionOptions
from edgekit.session.store import log, quota
from edgekit.session.store.folder import InUseError, check_patch_destination
from edgekit.session.store.saved import SavedSession, find_session, saved_sessions, sessions_of
from edgekit.system import storage
from edgekit.system.config import read_config
from edgekit.system.errors import RefusedError
from edgekit.workspace.listing import check_repository

_SESSIONS_FOR_TASKS = 10


@dataclass(frozen=True)
class SessionList:
    sessions: list[dict[str, Any]]  # the latest first
    bytes: int
    limit_bytes: int


def check_options(options: SessionOptions) -> SessionOptions:
    """Refuse what can be refused without loading anything, and add the config file's MCP servers."""
    if options.patch_copy:
        check_patch_destination(options.patch_copy)
    return replace(options, repository=check_repository(options.repository), servers=read_config().mcp)


def find(reference: str, repository: Path) -> SavedSession:
    """By its id, the start or the end of its id, or `last` for this project's latest."""
    return find_session(reference, repository)


def is_saved(name: str) -> bool:
    return any(saved.folder.name == name for saved in saved_sessions())


def check_resumable(saved: SavedSession) -> None:
    saved.check_project()
    if saved.folder.is_open:
        raise InUseError(saved.folder.name)


def model_of(saved: SavedSession, fallback: Path | None = None) -> Path:
    """The model that a session used or, if that file is gone, the fallback."""
    url = saved.settings.base_url if saved.settings else None
    if saved.model and not url and saved.model.is_file():
        return saved.model
    if fallback is None and url:
        raise RefusedError(f"Session {saved.folder.name} used the server at {url}. Give --base-url again, or --model.")
    if fallback is None:
        raise RefusedError(f"Session {saved.folder.name} used {saved.model}, which is gone. Name a model with --model.")
    return fallback


def list_all() -> SessionList:
    return SessionList([saved.as_json() for saved in saved_sessions()], quota.used_bytes(), quota.limit())


def list_resumable(repository: Path) -> list[dict[str, Any]]:
    described = (saved.as_json() for saved in sessions_of(repository))
    return [session for session in described if session["status"] != "open"]


def earlier_tasks(repository: Path) -> list[str]:
    """The latest last. Only a few logs are read, since this is done at every start."""
    logs = [saved.log for saved in sessions_of(repository, _SESSIONS_FOR_TASKS)]
    return [record.text for entries in reversed(logs) for record in entries if isinstance(record, records.Task)]


def export(reference: str, output: Path | None, *, whole_log: bool, overwrite: bool) -> bytes:
    """A session as Markdown, or its whole log as JSON lines. It is also written to `output`, if one is given."""
    saved = find(reference, Path())
    content = log.encode(saved.log) if whole_log else saved.as_markdown().encode()
    if output:
        storage.check_output(output, overwrite=overwrite)
        storage.write_atomically(output, content)
    return content


def delete(references: Sequence[str], *, force: bool) -> Iterator[str]:
    """Yields each id as it is deleted. If one session is refused, none is deleted."""
    sessions = list(dict.fromkeys(find(reference, Path()) for reference in references))
    for saved in sessions:
        saved.check_deletable(force=force)
    for saved in sessions:
        saved.delete()
        yield saved.folder.name
