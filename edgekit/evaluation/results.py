"""Store finished attempts in one file per model and method, so that an evaluation can be resumed."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec import Struct

from edgekit.evaluation.method import EvalMethod
from edgekit.system import storage
from edgekit.system.errors import RefusedError

FORMAT_VERSION = 1


class Cost(Struct, frozen=True, kw_only=True):
    """What the agent spent, on one attempt or on several."""

    steps: int
    prompt_tokens: int
    generated_tokens: int
    tool_calls: int
    malformed_calls: int
    seconds: float


class Attempt(Cost, frozen=True):
    """The result of one model on one task with one seed."""

    task: str
    seed: int
    solved: bool
    reward: float | None
    ending: str  # the agent's reason, or "timeout"
    context: int
    sandbox: str
    changed: tuple[str, ...]
    set_aside: tuple[str, ...]
    strategy: str = "tools"  # of its last try
    tries: int = 1


class _Versioned(Struct):
    version: int


class _ResultsFile(_Versioned):
    attempts: dict[str, Attempt]  # by the task's digest and the seed


def folder() -> Path:
    return storage.home() / "evaluations"


class ResultStore:
    def __init__(self, model_digest: str, method: EvalMethod) -> None:
        identity = msgspec.json.encode([model_digest, version("edgekit"), method.conditions()], order="sorted")
        self._path = folder() / f"{hashlib.sha256(identity).hexdigest()[:16]}.json"
        self._read()  # a damaged file is refused before any work

    def find(self, task_digest: str, seed: int) -> Attempt | None:
        return self._attempts.get(f"{task_digest}/{seed}")

    def add(self, task_digest: str, attempt: Attempt) -> None:
        self._read()  # two models may be copies of one file
        self._attempts[f"{task_digest}/{attempt.seed}"] = attempt
        self._write()

    def forget(self, task_digest: str, seed: int) -> None:
        self._read()
        if self._attempts.pop(f"{task_digest}/{seed}", None):
            self._write()

    def _write(self) -> None:
        storage.write_atomically(self._path, msgspec.json.encode(_ResultsFile(FORMAT_VERSION, self._attempts)))

    def _read(self) -> None:
        self._attempts: dict[str, Attempt] = {}
        if not self._path.exists():
            return
        content = self._path.read_bytes()
        try:
            if (found := msgspec.json.decode(content, type=_Versioned).version) != FORMAT_VERSION:
                raise RefusedError(
                    f"{self._path} is of version {found}; this edgekit reads {FORMAT_VERSION}. Update it."
                )
            self._attempts = msgspec.json.decode(content, type=_ResultsFile).attempts
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise RefusedError(f"{self._path} is damaged. Delete it, and its attempts will be made again.") from None
