"""Find and read task folders in Harbor's format. Nothing in one is run here."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from edgekit.evaluation.config import TaskConfig, digest_text, parse_config
from edgekit.system import storage
from edgekit.system.display import file_name
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.workspace import nofollow

BUNDLED = Path(__file__).resolve().with_name("tasks")
TIERS = {"standard": BUNDLED, "easy": BUNDLED.with_name("easy")}
_MAX_TEXT_BYTES = 2**20
_PARTS = ("environment", "tests", "solution")
_TASK_FILES = ("task.toml", "instruction.md", "tests/test.sh")
_LAYOUT = "A task is a folder with instruction.md, task.toml and tests/test.sh; see docs/evaluation.md."
# Benchmarks mark their files so that they can be kept out of training data. Harbor hides the mark from the agent.
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+", re.IGNORECASE)
_PLAIN_PYTHON = re.compile(r"python(:(3[\d.]*|latest|slim)(-[a-z]+)*)?")


class CannotRunError(EdgekitError):
    """The task cannot run fairly on this machine. It counts for no model."""


@dataclass(frozen=True)
class EvalTask:
    name: str
    folder: Path
    instruction: str
    config: TaskConfig

    @property
    def is_bundled(self) -> bool:
        return any(map(self.folder.is_relative_to, TIERS.values()))

    @property
    def has_dockerfile(self) -> bool:
        return (self.folder / "environment/Dockerfile").exists()

    @property
    def has_solution(self) -> bool:
        return (self.folder / "solution/solve.sh").is_file()

    @property
    def image(self) -> str | None:
        """The task's Docker image. None if any sandbox will do, as for a stock Python image."""
        image = self.config.environment.docker_image
        return image if image and (self.has_dockerfile or not _PLAIN_PYTHON.fullmatch(image)) else None

    @cached_property
    def digest(self) -> str:
        """A hash of everything in the task that could change a result."""
        digest = hashlib.sha256(f"({self.instruction!r}, {digest_text(self.config)})".encode())
        for part in _PARTS:
            for name in self.entries(part):
                path = self.folder / part / name
                digest.update(os.fsencode(f"\0{part}/{name}\0"))
                if path.is_symlink():
                    digest.update(os.fsencode(path.readlink()))
                elif path.is_file():
                    with path.open("rb") as file:
                        digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def entries(self, part: str) -> list[str]:
        """The paths in one of the task's folders, parents first. The bytecode that pip adds is left out."""
        return sorted(name for name, _ in nofollow.walk(self.folder / part, skip=("__pycache__",)))

    def check_supported(self) -> None:
        needs = list(self.config.unsupported_features())
        if any((self.folder / "environment").glob("*compose.y*ml")):
            needs.append("Docker Compose")
        if needs:
            raise CannotRunError(f"It needs {' and '.join(needs)}, which edgekit cannot give.")
        if self.has_dockerfile and not self.image:
            raise CannotRunError(
                "Its environment is a Dockerfile with no image. While online, build one with "
                "`docker build -t NAME environment`, and set docker_image in task.toml."
            )
        for part in _PARTS:
            for path in (self.folder / part / name for name in self.entries(part)):
                if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.folder / part)):
                    raise CannotRunError(f"{path} links out of {part}/. Put a copy in its place.")


def find_tasks(folder: Path, patterns: Sequence[str] = ()) -> list[EvalTask]:
    """The task in this folder, or all under it; with patterns, those whose names match one."""
    if not folder.is_dir():
        raise RefusedError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}. {_LAYOUT}")
    top = folder.resolve()
    found = {
        file_name(top.name if path == top else str(path.relative_to(top))): path for path in _task_folders(top, set())
    }
    if not found:
        raise RefusedError(f"{folder} holds no task. {_LAYOUT}")
    chosen = set() if patterns else set(found)
    for pattern in patterns:
        wanted = pattern.strip().rstrip("/").lower()
        if not (matches := {name for name in found if name.lower() == wanted or fnmatchcase(name.lower(), wanted)}):
            more = ", ..." if len(found) > 30 else ""
            raise RefusedError(f"No task is named {pattern}. There are: {', '.join(list(found)[:30])}{more}.")
        chosen |= matches
    return [read_task(path, name) for name, path in found.items() if name in chosen]


def read_task(folder: Path, name: str) -> EvalTask:
    try:
        config = parse_config(_text(folder / "task.toml"))
    except ValueError as error:
        raise RefusedError(f"{folder / 'task.toml'} {error}. Mend it; docs/evaluation.md has an example.") from None
    if any(config.unsupported_features()):  # its files may be laid out differently, as with several steps
        return EvalTask(name, folder.resolve(), "", config)
    if not (instruction := _CANARY.sub("", _text(folder / "instruction.md")).strip()):
        raise RefusedError(f"{folder / 'instruction.md'} is empty. Say in it what the agent should do.")
    if not _text(folder / "tests/test.sh").strip():
        raise RefusedError(f"{folder / 'tests/test.sh'} is empty. It must write /logs/verifier/reward.txt.")
    return EvalTask(name, folder.resolve(), instruction, config)


def _task_folders(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Find folders with any of a task's files, so that an incomplete task is reported and not skipped."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    if any((folder / name).exists() for name in _TASK_FILES):
        yield folder
        return
    for inner in sorted(folder.iterdir()):
        if inner.is_dir() and not inner.name.startswith((".", "__")):
            yield from _task_folders(inner, seen)


def _text(path: Path) -> str:
    if not path.exists():
        raise RefusedError(f"{path} does not exist, in just that spelling. {_LAYOUT}")
    try:
        text = storage.read_small(path, _MAX_TEXT_BYTES, "a task's file").decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise RefusedError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", text)
