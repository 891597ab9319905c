"""An open session's folder and log."""

from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Self

from edgekit.agent import records
from edgekit.session.store import log, quota
from edgekit.session.store.folder import SessionFolder, sessions_root
from edgekit.workspace.nofollow import remove_tree


class Journal:
    """Nothing is written before the first task or change, so a session with neither leaves nothing behind."""

    def __init__(self, resume: str | None, repository: Path, name: str | None = None) -> None:
        self.folder = SessionFolder(sessions_root() / resume) if resume else SessionFolder.new(name)
        with ExitStack() as stack:
            stack.enter_context(self.folder.locked())
            if resume:
                self._records = log.read(self.folder.log)
                log.drop_torn_line(self.folder.log)
            else:
                now = datetime.now().astimezone().isoformat(timespec="seconds")
                self._records = [records.SessionHeader(records.FORMAT_VERSION, now, str(repository))]
            self._written = len(self._records) if resume else 0
            quota.trim()
            self._lock = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        with self._lock:
            if not self._written:
                remove_tree(self.folder.path)

    def add(self, record: records.Record) -> None:
        self._records.append(record)
        if self._written or isinstance(record, records.Task) or self.folder.holds_user_work:
            log.append(self.folder.log, self._records[self._written :])
            self._written = len(self._records)

    def tell_model(self, text: str) -> None:
        """While no conversation is open. Calls that a kill left without a result get one first."""
        open_calls = 0
        for record in self.conversation():
            open_calls = len(record.calls) if isinstance(record, records.Reply) else open_calls
            open_calls -= isinstance(record, records.Result)
        for _ in range(open_calls):
            self.add(records.interrupted())
        self.add(records.Feedback(text))

    def latest(self, kind: type[log.Kind]) -> log.Kind | None:
        return log.latest(self._records, kind)

    def ending(self) -> str | None:
        return log.ending(self._records)

    def is_applied(self) -> bool:
        return log.is_applied(self._records) and not self.folder.patch_file.exists()

    def conversation(self) -> list[records.Record]:
        """From the start of the latest one."""
        starts = [at for at, record in enumerate(self._records) if isinstance(record, records.Conversation)]
        return self._records[starts[-1] :] if starts else []
