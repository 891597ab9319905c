"""Read an explorer's answer, and keep only what is really in the repository."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from edgekit.agent.tools.tree import FileTree

_OPENER, _CLOSER = "<final_answer>", "</final_answer>"
_CITATION = re.compile(
    r"[-*\s`]*(?:\d+[.)] +`?)?(?P<path>[^`:]+)`?:L?(?P<start>\d{1,9})(?: ?[-\u2013] ?L?(?P<end>\d{1,9}))?"
)
_MOST_CITATIONS = 20
_LONGEST_LINE = 1000
GRAMMAR = rf"""root ::= [^<]{{0,400}} "{_OPENER}\n" citation{{0,12}} "{_CLOSER}"
citation ::= [^<:\n]{{1,300}} ":" number "-" number "\n"
number ::= [1-9] [0-9]{{0,5}}
"""


@dataclass(frozen=True)
class Citation:
    path: str
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.path}:{self.start}-{self.end}"


@dataclass(frozen=True)
class Findings:
    note: str = ""  # the model's own words, unchecked
    citations: tuple[Citation, ...] = ()
    rejected: tuple[str, ...] = ()  # lines that cite what does not exist


def read_findings(answer: str, tree: FileTree) -> Findings:
    note, has_block, block = answer.rpartition(_OPENER)
    citations: dict[Citation, None] = {}
    rejected = []
    for line in filter(None, map(str.strip, block.partition(_CLOSER)[0].splitlines())):
        match = _CITATION.match(line[:_LONGEST_LINE])
        if match and (citation := _checked(match, tree)):
            citations[citation] = None
        elif has_block:
            rejected.append(line[:_LONGEST_LINE])
    kept = tuple(citations)[:_MOST_CITATIONS]
    return Findings((note if has_block else answer).strip(), kept, tuple(rejected[:_MOST_CITATIONS]))


def _checked(match: re.Match[str], tree: FileTree) -> Citation | None:
    """An invented root, as in /repo/src/a.py, is dropped. A range that runs past the file's end is cut there."""
    start, end = int(match["start"]), int(match["end"] or match["start"])
    path = PurePosixPath(match["path"].strip())
    invented = path.is_absolute() and not path.is_relative_to(tree.visible_root)
    for skipped in range(len(path.parts) if invented else 1):
        with suppress(OSError, ValueError):
            name = str(PurePosixPath(*path.parts[skipped:]))
            length = len(tree.lines(name))
            if not 1 <= start <= min(end, length):
                return None
            return Citation(tree.name_of(name), start, min(end, length))
    return None
