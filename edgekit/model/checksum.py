"""Check a file against the ETag that the hub gives it, which is also its name in the cache."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from edgekit.system.display import MIB


def is_safe_file_name(tag: str) -> bool:
    return re.fullmatch(r"\w[\w.=+-]{0,127}", tag, re.ASCII) is not None


def matches(path: Path, tag: str, report: Callable[[int], None]) -> bool:
    """Compare the file's hash with the tag: a SHA-256, or a small file's git id. Any other kind of tag passes."""
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", tag):
        return True
    digest = hashlib.sha256() if len(tag) == 64 else hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        while block := file.read(8 * MIB):
            digest.update(block)
            report(file.tell())
    return digest.hexdigest() == tag
