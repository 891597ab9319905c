"""Everything that a session reports. `run`, `run --json`, the TUI and the Python API are views of this one stream."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import msgspec

from edgekit.agent.tools.results import ResultData
from edgekit.chat.messages import CallDraft as CallDraft
from edgekit.chat.messages import Prefill as Prefill
from edgekit.chat.messages import Reasoning as Reasoning
from edgekit.chat.messages import Text as Text
from edgekit.chat.messages import ToolCall as ToolCall
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import Info as Info
from edgekit.system.progress import Progress as Progress
from edgekit.system.progress import Warning as Warning
from edgekit.workspace.patch import FileChange

Reason = Literal["finished", "tests_failed", "max_steps", "context_full", "stuck", "cancelled", "error"]
Strategy = Literal["tools", "guided"]
Outcome = Literal["passed", "failed", "not_run"]
Cause = Literal["patch", "before", "sandbox"]  # broken by the patch, failing before it, or only in the sandbox


@dataclass(frozen=True)
class Start:
    """A task begins. The strategy is `answer` for a question."""

    session: str
    model: str
    file_type: str
    sandbox: str
    plan: Mapping[str, Any]
    test_command: str | None
    strategy: Strategy | Literal["answer"] = "tools"


@dataclass(frozen=True)
class Step:
    """One model turn has ended."""

    step: int
    context_tokens: int
    prompt_tokens_evaluated: int
    generated_tokens: int
    prefill_tps: float
    decode_tps: float


@dataclass(frozen=True)
class ToolResult:
    """What a call returned. `output` is the text that the model reads, and `data` is the same in parts."""

    name: str
    output: str
    is_error: bool
    id: str = field(default="", compare=False)  # the call's
    data: ResultData | None = field(default=None, compare=False)


@dataclass(frozen=True)
class LiveOutput:
    """What a running command has just printed."""

    data: bytes


@dataclass(frozen=True)
class ApprovalRequest:
    """A command needs the user's consent. The session waits until the front end sets the answer."""

    command: str
    answer: Future[bool] = field(default_factory=Future)
    is_confined: bool = False


@dataclass(frozen=True)
class Remark:
    """The model is told what the user has said during its task."""

    text: str


@dataclass(frozen=True)
class Notice:
    """edgekit corrects the model, or names what a command lacked."""

    text: str


@dataclass(frozen=True)
class ExplorerCall:
    """A call that the explorer makes in its own context."""

    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Compacted:
    """The conversation was shortened to fit the context."""

    tokens_before: int
    tokens_after: int


@dataclass(frozen=True)
class Try:
    """A try begins, from the files as they were before the first."""

    number: int
    of: int
    strategy: Strategy


@dataclass(frozen=True)
class Piece:
    """The code that the guided strategy shows to the model next."""

    path: str
    name: str  # empty for a whole file
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Verdict:
    """What became of the change that the model has just proposed."""

    kept: bool
    reason: str


@dataclass(frozen=True)
class TestsBefore:
    """How the project's tests did before any change. `advice` is given if some fail only in the sandbox."""

    command: str
    outcome: Outcome
    detail: str
    failing: tuple[str, ...]
    advice: str


@dataclass(frozen=True)
class TestRun:
    """edgekit starts the project's tests."""

    command: str


@dataclass(frozen=True)
class TestResult:
    """The project's tests have ended."""

    outcome: Outcome
    detail: str
    output: str
    data: ResultData | None = field(default=None, compare=False)


@dataclass(frozen=True)
class TestSummary:
    command: str | None
    outcome: Outcome  # with the patch as it now is
    detail: str
    changed: tuple[str, ...]  # the test files in the patch
    cause: Cause | None = None
    failing: tuple[str, ...] = ()  # those that show the cause


@dataclass(frozen=True)
class Changes:
    """All unapplied changes, and where their patch is saved."""

    files: tuple[FileChange, ...]
    left_out: tuple[str, ...]
    patch: str | None
    tests: TestSummary
    applied: bool = False
    too_large: tuple[str, ...] = ()
    built: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()


@dataclass(frozen=True)
class Done:
    """Always the last event. Its counts leave out the explorer's."""

    reason: Reason
    message: str
    session: str
    steps: int
    context_tokens: int
    prompt_tokens_evaluated: int
    generated_tokens: int
    prefill_tps: float
    decode_tps: float
    error: EdgekitError | None = field(default=None, compare=False)  # what ended the task; not in the JSON


_ModelEvent = Prefill | Reasoning | Text | CallDraft | Step | Compacted
_ToolEvent = ToolCall | ApprovalRequest | LiveOutput | ExplorerCall | ToolResult
_TaskEvent = Start | Try | Piece | Verdict | Notice | Remark | TestsBefore | TestRun | TestResult | Changes | Done
Event = _ModelEvent | _ToolEvent | _TaskEvent | Progress | Info | Warning
OnEvent = Callable[[Event], None]


def type_name(kind: type[Event]) -> str:
    """An event's `type` in JSON: its class's name in snake case."""
    return re.sub(r"\B(?=[A-Z])", "_", kind.__name__).lower()


def as_json(event: Event) -> dict[str, Any]:
    values = {one.name: getattr(event, one.name) for one in fields(event) if one.name != "error"}
    return {"type": type_name(type(event)), **msgspec.to_builtins(values)}
