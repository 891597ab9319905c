"""Take back a transaction that stopped at any point, and clear its temporary names. Both can be repeated."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from edgekit.system import storage
from edgekit.workspace import nofollow, renames
from edgekit.workspace.states import FOLDER, FileState, Swap, create, read_state
from edgekit.workspace.transaction import PATH_CHANGED, UNFINISHED, Transaction


def roll_back(transaction: Transaction, kept: Path) -> list[str]:
    """Return the names that stay as the user has changed them since. What they held before goes to `kept`."""
    root, edited = transaction.root, []
    for swap, slot in reversed(transaction.slots):
        _remove(root, slot + UNFINISHED)
        with _unless_changed():
            _take_out(root, swap, slot)
    for swap, slot in transaction.slots:
        with _unless_changed():
            _put_back(transaction, swap, slot)
        present = read_state(root, swap.name)
        if present != swap.before and (present != FOLDER or swap.before):
            edited.append(swap.name)
            if swap.before and read_state(root, slot) is None and (swap.after or not present):
                _keep(kept, swap.name, swap.before)
        _clear(root, swap, slot, kept, known=(swap.after, present))
    return edited


def clean_up(transaction: Transaction, kept: Path) -> None:
    """After a commit. The displaced files go, since the transaction's record has their content."""
    for swap, slot in transaction.slots:
        _clear(transaction.root, swap, slot, kept, known=(swap.before, swap.after))


def _take_out(root: Path, swap: Swap, slot: str) -> None:
    if swap.after == FOLDER:
        with nofollow.parent(root, swap.name) as (dir_fd, basename):
            os.rmdir(basename, dir_fd=dir_fd)
    elif swap.after and not swap.is_replacement and read_state(root, swap.name) == swap.after:
        renames.move(root, swap.name, slot)


def _put_back(transaction: Transaction, swap: Swap, slot: str) -> None:
    root, name = transaction.root, swap.name
    aside, held = read_state(root, slot + renames.ASIDE), read_state(root, slot)
    if aside and aside == swap.after:
        _remove(root, slot + renames.ASIDE)
    elif aside and held in (swap.after, None):
        _remove(root, slot)
        renames.move(root, slot + renames.ASIDE, slot)
        held = aside
    displaced = held if held != swap.after else None
    if displaced is None and (swap.before is None or (held and swap.is_replacement)):
        return  # there was nothing, or the exchange was never made
    present = read_state(root, name)
    if present and not (swap.is_replacement and present == swap.after):
        return
    with nofollow.parent(root, name, create=True):
        pass
    if not displaced and swap.before:  # from the record
        if swap.before == FOLDER:
            create(root, name, swap.before)
            return
        transaction.stage(slot, swap.before)
    (renames.exchange if present else renames.move)(root, slot, name)


def _clear(root: Path, swap: Swap, slot: str, kept: Path, known: tuple[FileState | None, ...]) -> None:
    for name in (slot, slot + renames.ASIDE):
        if (held := read_state(root, name)) and held != FOLDER:
            if held not in known:
                _keep(kept, swap.name, held)
            _remove(root, name)


def _keep(kept: Path, name: str, state: FileState) -> None:
    """In a folder named by the content, so that two versions of one file never meet."""
    if state.kind in ("file", "link"):
        storage.write_atomically(kept / sha256(state.content).hexdigest()[:8] / name, state.content)


def _remove(root: Path, name: str) -> None:
    with _unless_changed(), nofollow.parent(root, name) as (dir_fd, basename), suppress(FileNotFoundError):
        os.lstat(basename, dir_fd=dir_fd)  # on a read-only disk, unlink fails even for a missing file
        os.unlink(basename, dir_fd=dir_fd)


@contextmanager
def _unless_changed() -> Iterator[None]:
    """Skip a step that the user's own changes stand in the way of."""
    try:
        yield
    except OSError as error:
        if error.errno not in PATH_CHANGED:
            raise
