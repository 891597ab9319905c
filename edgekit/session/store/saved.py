"""Sessions that are not open: find, describe, export and delete them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from edgekit.agent import describe, records
from edgekit.agent.guided.answer import fenced
from edgekit.session.store import log, quota
from edgekit.session.store.folder import InUseError, SessionFolder
from edgekit.system.display import printable
from edgekit.system.errors import RefusedError
from edgekit.workspace.nofollow import remove_tree

LATEST = "last"


@dataclass(frozen=True)
class SavedSession:
    folder: SessionFolder

    @cached_property
    def log(self) -> list[records.Record]:
        if not self.folder.log.exists():
            raise RefusedError(
                f"Session {self.folder.name} has no log to go on from. Its patch is {self.folder.patch_file}"
            )
        return log.read(self.folder.log)

    @property
    def repository(self) -> Path:
        start = self.log[0]
        assert isinstance(start, records.SessionHeader)
        return Path(start.repository)

    @property
    def model(self) -> Path | None:
        return Path(self.settings.model) if self.settings else None

    def as_json(self) -> dict[str, Any]:
        """A session that cannot be read is still listed."""
        folder = self.folder
        facts: dict[str, Any] = {
            "id": folder.name,
            "last_used": datetime.fromtimestamp(folder.last_used).astimezone().isoformat(timespec="seconds"),
            "bytes": quota.size(folder),
            "patch": str(folder.patch_file) if folder.patch_file.exists() else None,
            "applied": False,
        }
        try:
            tasks = (record.text for record in self.log if isinstance(record, records.Task))
            steps = sum(isinstance(record, records.Reply) for record in self.log)
            status = "open" if folder.is_open else log.ending(self.log) or "interrupted"
            known = {"repository": str(self.repository), "model": str(self.model), "task": next(tasks, "")}
            facts["applied"] = log.is_applied(self.log) and not facts["patch"]
        except RefusedError:
            steps, status = 0, "unreadable" if folder.log.exists() else "patch_only"
            known = dict.fromkeys(("repository", "model", "task"), "")
        return facts | known | {"steps": steps, "status": status}

    def as_markdown(self) -> str:
        parts = [f"# Session {self.folder.name}", _fenced(str(self.repository))]
        parts += (part for record in self.log for part in _markdown(record))
        if self.folder.patch_file.exists():
            patch = self.folder.patch_file.read_bytes().decode(errors="backslashreplace")
            parts += "## Unapplied changes", _fenced(patch, "diff")
        return printable("\n\n".join(parts)) + "\n"

    @property
    def settings(self) -> records.Settings | None:
        return log.latest(self.log, records.Settings)

    def check_project(self) -> None:
        if not self.repository.is_dir():
            raise RefusedError(
                f"Session {self.folder.name} works on {self.repository}, which is gone. Put the project back there."
            )

    def check_deletable(self, *, force: bool) -> None:
        if self.folder.is_open:
            raise InUseError(self.folder.name)
        if self.folder.holds_user_work and not force:
            raise RefusedError(
                f"Session {self.folder.name} has unapplied changes, or a backup of your files, in {self.folder.path}. "
                "Add --force to delete them too."
            )

    def delete(self) -> None:
        with self.folder.locked():
            remove_tree(self.folder.path)


def saved_sessions() -> list[SavedSession]:
    """The latest first."""
    folders = [folder for folder in SessionFolder.all() if folder.log.exists() or folder.holds_user_work]
    return [SavedSession(folder) for folder in sorted(folders, key=lambda folder: folder.last_used, reverse=True)]


def sessions_of(repository: Path, among_latest: int | None = None) -> Iterator[SavedSession]:
    """One project's sessions, the latest first."""
    for saved in saved_sessions()[:among_latest]:
        with suppress(RefusedError, OSError):  # unreadable, or just deleted
            if saved.repository == repository.resolve():
                yield saved


def find_session(reference: str, repository: Path, *, or_above: bool = False) -> SavedSession:
    """By its id, the start or the end of that, or `last` for this project's latest.

    With `or_above`, the folder may be any folder of the project.
    """
    wanted, sessions = reference.strip().lower(), saved_sessions()
    if wanted == LATEST:
        for project in (repository.resolve(), *(repository.resolve().parents if or_above else ())):
            for session in sessions_of(project):
                return session
        raise RefusedError(f"There is no session for {repository.resolve()}. `edgekit sessions` lists the others.")
    found = [
        one for one in sessions if wanted and (one.folder.name.startswith(wanted) or one.folder.name.endswith(wanted))
    ]
    if len(found) != 1:
        problem = f"{len(found)} sessions match" if found else "There is no session"
        raise RefusedError(f"{problem} {reference!r}. Give an id from `edgekit sessions`, or `{LATEST}`.")
    return found[0]


def _markdown(record: records.Record) -> Iterator[str]:
    """All outside text is fenced, so that none of it is markup."""
    match record:
        case records.Task():
            yield from ("## Task", _fenced(record.text))
        case records.Feedback():
            yield from ("edgekit:", _fenced(record.text))
        case records.Reply():
            if record.reasoning:
                yield from ("Reasoning:", _fenced(record.reasoning))
            yield from ("Model:", _fenced(record.text))
        case records.Result():
            yield from ("Result:", _fenced(record.output))
        case records.Tested():
            yield _fenced(describe.test_line(record.command, record.outcome, record.detail))
        case records.Ended():
            yield f"Ended: `{record.reason}`"


def _fenced(text: str, language: str = "") -> str:
    return fenced(text.rstrip(), language)
