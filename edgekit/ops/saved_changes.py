"""Show, apply, commit, undo and redo the changes of a saved session. No model is loaded."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edgekit.agent import describe, records
from edgekit.ops import changes
from edgekit.ops.changes import Applied, Direction, Stepped
from edgekit.session.store.journal import Journal
from edgekit.session.store.saved import LATEST, SavedSession, find_session
from edgekit.session.store.write_ahead import Recovery, recover_all
from edgekit.session.working_copy import WorkingCopy
from edgekit.system import progress, storage
from edgekit.system.display import one_line, some_names
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnReport
from edgekit.workspace import hunks
from edgekit.workspace.baseline import read_patch
from edgekit.workspace.commit import PendingCommit
from edgekit.workspace.patch import Patch, is_named

_SUBJECT_WIDTH = 72


@dataclass(frozen=True)
class CommitRequest:
    message: str | None  # None: one made from the task
    edit: bool


@dataclass(frozen=True)
class Selection:
    """A session, and files of its patch. No names means all of them."""

    saved: SavedSession
    names: Sequence[str] = ()
    may_be_an_id: str | None = None  # the first name, if no session was named

    def chosen(self, patch: Patch) -> list[int]:
        found: set[int] = set()
        for name in self.names:
            if not (matching := self._matching(patch, self.in_project(name))):
                listed = some_names([change.path for change in patch.files]) or "no file"
                also = " Give an id from `edgekit sessions`, or one of those." if name == self.may_be_an_id else ""
                raise RefusedError(
                    f"{name} is not in the patch of {self.saved.folder.name}, which has: {listed}.{also}"
                )
            found |= matching
        return sorted(found) if self.names else list(range(len(patch.files)))

    def in_project(self, name: str) -> str:
        """A name starts at the current folder, as in git, if that is in the project; otherwise at the project."""
        project, path = self.saved.repository, storage.user_path(name)
        start = Path.cwd() if Path.cwd().is_relative_to(project) else project
        return os.path.relpath(storage.real_path(start / path), project)

    @staticmethod
    def _matching(patch: Patch, name: str) -> set[int]:
        return {at for at, change in enumerate(patch.files) if any(is_named(path, name) for path in change.paths)}


def select(words: Sequence[str], here: Path, on_report: OnReport) -> Selection:
    """The first word is a session's id, unless no session has it, or it is a file of this folder's latest patch."""
    _recover(on_report)
    if not all(word.strip() for word in words):
        raise RefusedError("One of the names is empty. Give a session's id or a file, or leave it out.")
    reference, as_files = words[0] if words else LATEST, None
    with suppress(RefusedError):
        as_files = Selection(find_session(LATEST, here, or_above=True), words, reference)
    try:
        saved = find_session(reference, here, or_above=True)
    except RefusedError:
        if as_files:
            return as_files
        raise
    if as_files and reference not in (LATEST, saved.folder.name):
        with suppress(RefusedError):
            replace(as_files, names=[reference]).chosen(_saved_patch(as_files.saved))
            return as_files
    return Selection(saved, words[1:])


def diff(selection: Selection) -> Patch:
    """It also works while the session is open."""
    patch = _saved_patch(selection.saved)
    return hunks.part(patch, selection.chosen(patch), must_apply=False)


def apply(
    selection: Selection, on_report: OnReport, include: Sequence[str] = (), commit: CommitRequest | None = None
) -> Applied:
    saved, name = selection.saved, selection.saved.folder.name
    if not (saved.folder.patch_file.exists() or include):
        unknown = f"There is no session {selection.may_be_an_id!r}. " if selection.may_be_an_id else ""
        raise RefusedError(f"{unknown}Session {name} has no unapplied changes. `edgekit sessions` lists the others.")
    with _reopened(saved) as (journal, copy):
        if copy.patch.files and copy.had_unsaved_changes:
            raise RefusedError(
                f"Nothing was applied: session {name} had changes that its patch did not show. "
                f"Review {saved.folder.patch_file} again, then repeat this command."
            )
        for left_out in include:
            changes.include(copy, selection.in_project(left_out))
        chosen = replace(selection, names=[*selection.names, *include] if selection.names else ()).chosen(copy.patch)
        pending = PendingCommit(copy.repository, copy.patch, chosen) if commit and chosen else None
        for line in describe.review_warnings(hunks.part(copy.patch, chosen)):
            on_report(progress.Warning(line))
        applied = changes.apply_copy(journal, copy, chosen)
    if not (applied.patch.is_whole or applied.files_left) and saved.folder.left_out.exists():
        on_report(progress.Info(f"The files that were left out are in {saved.folder.left_out}."))
    if commit and not pending:
        on_report(progress.Warning("No commit was made."))
    if not (commit and pending):
        return applied
    try:
        message = _commit_message(saved) if commit.message is None else commit.message
        return replace(applied, commit=pending.make(message, on_report, edit=commit.edit))
    except EdgekitError as error:
        raise EdgekitError(
            f"The changes are applied, but {error}. Commit them yourself, or take them back: edgekit undo {name}"
        ) from None


def step(reference: str, here: Path, direction: Direction, on_report: OnReport) -> Stepped:
    recoveries, saved = _recover(on_report), find_session(reference, here, or_above=True)
    recovery = recoveries.get(saved.folder.name)
    with _reopened(saved) as (journal, copy):
        if recovery and recovery.amounts_to == direction:  # that was the step; one more would take the patch too
            if recovery.kind == "apply":
                journal.add(records.Applied(undone=direction == "undo"))
            return Stepped(saved.folder.name, direction, recovery.kind, copy.patch, copy.patch_file)
        if not copy.undoable:  # the warnings may say why
            for warning in copy.warnings:
                on_report(progress.Warning(warning))
        stepped = changes.step_copy(journal, copy, direction)
        journal.tell_model(stepped.for_model)
        return stepped


def _saved_patch(saved: SavedSession) -> Patch:
    folder, content = saved.folder, saved.folder.read_patch()
    saved.check_project()
    if patch := read_patch(folder.workspace, saved.repository, folder.prefix(saved.repository), content):
        return patch
    if not content:
        return Patch()
    with _reopened(saved) as (_, copy):
        return copy.patch


def _recover(on_report: OnReport) -> dict[str, Recovery]:
    recoveries = {recovery.session: recovery for recovery in recover_all()}
    for recovery in recoveries.values():
        on_report(progress.Warning(recovery.message))
    return recoveries


def _commit_message(saved: SavedSession) -> str:
    """The user's own words for the work since the apply before this one."""
    tasks, latest = [], ["Apply edgekit's patch"]
    with suppress(RefusedError):
        for record in SavedSession(saved.folder).log:
            if isinstance(record, records.Task) and not record.only_answer:
                tasks.append(record.text.strip())
            elif isinstance(record, records.Applied) and tasks:
                tasks, latest = [], tasks
            elif isinstance(record, records.Feedback) and record.text == changes.DISCARDED:
                tasks = []
            elif isinstance(record, records.Feedback) and changes.TURN_UNDONE in record.text:
                tasks = tasks[:-1]
    first_line = one_line(latest[0].partition("\n")[0])
    subject = textwrap.shorten(first_line, _SUBJECT_WIDTH, placeholder="...")
    return "\n\n".join([subject, *(latest[1:] if subject == latest[0] else latest)]) + "\n"


@contextmanager
def _reopened(saved: SavedSession) -> Iterator[tuple[Journal, WorkingCopy]]:
    saved.check_project()
    with Journal(saved.folder.name, saved.repository) as journal:
        copy = WorkingCopy(saved.repository, journal.folder, with_history=None)
        try:
            yield journal, copy
        finally:
            copy.set_aside() if copy.patch.files or not copy.patch.is_whole else copy.release()
