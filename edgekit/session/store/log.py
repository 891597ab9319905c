"""A session's log: one JSON record on each line, only ever appended to."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from edgekit.agent import records
from edgekit.system.errors import RefusedError

Kind = TypeVar("Kind", bound=records.Record)


def encode(entries: Sequence[records.Record]) -> bytes:
    # The standard encoder, because it can write a file name that is not valid Unicode.
    return "".join(json.dumps(msgspec.to_builtins(entry), separators=(",", ":")) + "\n" for entry in entries).encode()


def append(path: Path, entries: Sequence[records.Record]) -> None:
    """All of them or, on a full disk, none: half a line would spoil those after it."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(encode(entries))
    except OSError:
        with suppress(OSError):
            os.truncate(path, size)
        raise


def latest(entries: Sequence[records.Record], kind: type[Kind]) -> Kind | None:
    return next((entry for entry in reversed(entries) if isinstance(entry, kind)), None)


def ending(entries: Sequence[records.Record]) -> str | None:
    """How the last task ended; None if it did not."""
    work = (entry for entry in reversed(entries) if isinstance(entry, records.Ended | records.Task | records.Reply))
    return last.reason if isinstance(last := next(work, None), records.Ended) else None


def is_applied(entries: Sequence[records.Record]) -> bool:
    """Whether the user has applied changes, and asked for no more since."""
    for entry in reversed(entries):
        if isinstance(entry, records.Applied):
            return not entry.undone
        if isinstance(entry, records.Task) and not entry.only_answer:
            break
        if isinstance(entry, records.Reply) and entry.tokens:
            break
    return False


def drop_torn_line(path: Path) -> None:
    """A kill in the middle of a write leaves part of a record."""
    content = path.read_bytes()
    if not content.endswith(b"\n"):  # otherwise its time would make this the latest session
        os.truncate(path, content.rfind(b"\n") + 1)


def read(path: Path) -> list[records.Record]:
    """Starts with the `Session` record. A torn last line is left out."""
    found: list[records.Record] = []
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        try:
            fields = json.loads(line)
            if number == 1 and (version := fields["version"]) > records.FORMAT_VERSION:
                raise RefusedError(f"{path} has format {version}, from a newer edgekit. Upgrade edgekit to open it.")
            found.append(msgspec.convert(fields, records.Record if found else records.SessionHeader))
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise RefusedError(
                f"{path} is damaged at line {number} ({error}). Delete the lines from there on, or the session."
            ) from None
    if not found:
        raise RefusedError(f"{path} is empty. Delete the session with `edgekit sessions delete {path.parent.name}`.")
    return found
