"""Which definitions call which, judged by names alone."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from edgekit.agent.guided.sources import CodePiece, Source
from edgekit.code.outline import identifiers

_PASSED_TO_A_CALLEE = 0.9  # the share of its caller's score
_DEEPEST_CALL = 5
_CONSTRUCTORS = ("__init__", "__post_init__", "constructor", "new")


def reachable(start: CodePiece, pieces: Sequence[CodePiece]) -> set[CodePiece]:
    """Those of the pieces that it calls, also through others."""
    found, pending = {start}, [start]
    while pending:
        names = identifiers(definition.node) if (definition := pending.pop().definition) else set()
        pending += (new := [one for one in pieces if one not in found and one.name.rpartition(".")[2] in names])
        found.update(new)
    return found - {start}


class CallGraph:
    """Definitions by name. A call is taken to reach every definition of that name."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self.pieces: list[CodePiece] = []
        self.helpers: defaultdict[str, list[CodePiece]] = defaultdict(list)  # what test files define
        self.by_name: defaultdict[str, list[CodePiece]] = defaultdict(list)
        self.tested: set[str] = set()  # the names that test files use
        for source in sources:
            if source.is_test():
                self.tested.update(names_in(source.text))
            for one in source.definitions:
                if one.kind not in ("function", "value") or "require(" in source.lines[one.lines.start - 1]:
                    continue
                piece, is_test = CodePiece.of(source, one), source.is_test(one)
                names = [one.name, one.owner.name] if one.owner and one.name in _CONSTRUCTORS else [one.name]
                for name in names:
                    (self.helpers if is_test else self.by_name)[name].append(piece)
                if not is_test:
                    self.pieces.append(piece)

    def called(self, names: Iterable[str], caller: Source | None) -> dict[CodePiece, float]:
        """With how sure each is: among namesakes, those in a file or a class that the caller's file mentions."""
        found: dict[CodePiece, float] = {}
        for name in names:
            namesakes = self.by_name.get(name, [])
            known = [piece for piece in namesakes if caller and _is_known_to(piece, caller)] or namesakes
            found |= dict.fromkeys(known, 1 / math.sqrt(len(known) or 1))
        return found

    def spread(self, start: dict[CodePiece, float]) -> dict[CodePiece, float]:
        """Down the call graph, since the fault may be in a helper."""
        scores, latest = dict(start), dict(start)
        for _ in range(_DEEPEST_CALL):
            reached: dict[CodePiece, float] = {}
            for caller, score in latest.items():
                names = identifiers(caller.definition.node) - {caller.definition.name} if caller.definition else set()
                for callee, sureness in self.called(sorted(names), caller.source).items():
                    if (passed := score * sureness * _PASSED_TO_A_CALLEE) > scores.get(callee, 0):
                        scores[callee] = reached[callee] = passed
            latest = reached
        return scores


def _is_known_to(piece: CodePiece, caller: Source) -> bool:
    owner = piece.name.rpartition(".")[0]
    return piece.path == caller.path or (owner or PurePosixPath(piece.path).stem) in caller.text


def names_in(code: str) -> list[str]:
    return sorted(set(re.findall(r"[A-Za-z_$][\w$]*", code)))
