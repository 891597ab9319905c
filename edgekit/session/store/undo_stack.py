"""What a session can take back or do again, as numbered files. A step is a patch, or the record of an apply."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

UndoKind = Literal["turn", "discard", "apply"]
KINDS: tuple[UndoKind, ...] = get_args(UndoKind)


@dataclass(frozen=True)
class Step:
    path: Path
    kind: UndoKind


@dataclass(frozen=True)
class StepStack:
    folder: Path

    def steps(self) -> list[Step]:
        """The latest last."""
        found = (Step(path, kind) for kind in KINDS for path in self.folder.glob(f"[0-9]*.{kind}"))
        return sorted(found, key=lambda step: step.path.name)

    def top(self) -> Step | None:
        return steps[-1] if (steps := self.steps()) else None

    def next_path(self, kind: UndoKind) -> Path:
        return self.folder / f"{int(top.path.stem) + 1 if (top := self.top()) else 1:06}.{kind}"
