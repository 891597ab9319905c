"""What happens in a session, in the form that its log keeps. docs/schemas.md is generated from it."""

import datetime
from typing import Literal

from msgspec import Struct

from edgekit.agent.events import Cause, Outcome, ToolCall
from edgekit.agent.tools.results import ResultData

FORMAT_VERSION = 1
StrategyChoice = Literal["auto", "tools", "guided"]


class _Record(Struct, frozen=True, tag=str.lower, tag_field="type"):
    pass


class SessionHeader(_Record, frozen=True, tag="session"):
    """The first line."""

    version: int
    created: str
    repository: str


class Settings(_Record, frozen=True, omit_defaults=True):
    """Written at each start, and a resume takes the latest. `test` is null to detect the tests, and empty for none."""

    model: str
    thinking: bool
    thinking_budget: int | None
    test: str | None
    explorer: str | None
    explore: bool
    checklist: bool
    sandbox_image: str | None = None
    read_only: tuple[str, ...] = ()
    carry: tuple[str, ...] = ()
    mcp: bool | None = None  # as given; the servers themselves always come from the config file
    strategy: StrategyChoice = "auto"
    tries: int | None = None
    temperature: float | None = None
    system: str | None = None
    include: tuple[str, ...] = ()
    grep: bool | None = None
    base_url: str | None = None  # of the server that had the model; a resume never connects to it unasked


class Conversation(_Record, frozen=True):
    """The context is empty from here."""

    system_prompt: str
    date: datetime.date


class Task(_Record, frozen=True, omit_defaults=True):
    """A message from the user. With `only_answer`, it is a question; a remark joins the running task."""

    text: str
    only_answer: bool = False
    is_remark: bool = False


class Feedback(_Record, frozen=True):
    """A message from edgekit, in the user's place."""

    text: str


class Reply(_Record, frozen=True):
    """A model turn, with its tokens as sampled. Guided work, or an answer to a question, is one reply with none."""

    reasoning: str
    text: str
    calls: tuple[ToolCall, ...]
    tokens: tuple[int, ...]
    in_reasoning: bool


class Result(_Record, frozen=True, omit_defaults=True):
    """One for each call of the last reply, and one more if a further call was invalid."""

    output: str
    is_error: bool
    data: ResultData | None = None


INTERRUPTED = "The session ended before this call returned. It may have run, wholly or in part."


def interrupted(why: str = INTERRUPTED) -> Result:
    return Result(f"InterruptedError: {why}", is_error=True)


class PromptTokens(_Record, frozen=True, tag="prompt"):
    """The tokens of all that followed the last reply or, if `whole`, of the entire context.

    `encoding` is a digest of the vocabulary, the template and the tools.
    """

    tokens: tuple[int, ...]
    in_reasoning: bool
    encoding: str
    whole: bool = False


class Tested(_Record, frozen=True, omit_defaults=True):
    """The outcome of the project's tests. `patch` is a digest of the tested patch and its baseline."""

    command: str
    outcome: Outcome
    detail: str
    patch: str
    cause: Cause | None = None
    failing: tuple[str, ...] = ()


class TestedBefore(_Record, frozen=True):
    """The outcome of the project's tests before any change. `baseline` is the git tree that they ran on.

    `failing` names the tests that failed, and `sandbox_only` those of them that lack something in the sandbox.
    """

    command: str
    outcome: Outcome
    detail: str
    baseline: str
    passed: int | None = None
    failing: tuple[str, ...] = ()
    sandbox_only: tuple[str, ...] = ()
    advice: str = ""
    loads: bool = True  # whether all the code compiled and imported


class Ended(_Record, frozen=True):
    """A task has ended, for a reason of the `done` event."""

    reason: str


class Applied(_Record, frozen=True):
    """The user has applied the patch or a part of it, or has taken that back."""

    undone: bool = False


Input = Task | Feedback | Result
_Outcome = TestedBefore | Tested | Ended | Applied
Record = SessionHeader | Settings | Conversation | Task | Feedback | Reply | Result | PromptTokens | _Outcome
