"""Run one attempt: the agent works on a task, and then its patch is graded."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from time import monotonic

from edgekit.agent import events, records
from edgekit.chat.call_attempts import attempts_call
from edgekit.evaluation import scratch
from edgekit.evaluation.environment import ALL_FILES, TaskEnv
from edgekit.evaluation.grading import grade
from edgekit.evaluation.method import EvalMethod
from edgekit.evaluation.relocation import relocated
from edgekit.evaluation.results import Attempt
from edgekit.evaluation.validation import Validation
from edgekit.session.models import ModelSource
from edgekit.session.options import SessionOptions
from edgekit.session.session import Session
from edgekit.system import storage
from edgekit.system.display import file_name
from edgekit.system.errors import EdgekitError

OnStep = Callable[[int], None]
_MAX_FILES_LISTED = 50


class CannotStartError(EdgekitError):
    """The model could not be loaded, or its session could not start."""


@dataclass(frozen=True)
class AttemptArtifacts:
    """The events, patch and test output of an attempt, for debugging it."""

    stream: Sequence[events.Event]
    patch: bytes
    test_output: str

    def save(self, folder: Path) -> None:
        lines = "".join(f"{json.dumps(events.as_json(event))}\n" for event in self.stream)
        files = {"events.jsonl": lines.encode(), "changes.patch": self.patch, "tests.txt": self.test_output.encode()}
        for name, content in files.items():
            storage.write_atomically(folder / name, content)


def make_attempt(
    model: ModelSource, env: TaskEnv, validation: Validation, method: EvalMethod, seed: int, on_step: OnStep
) -> tuple[Attempt, AttemptArtifacts]:
    """Run and grade an attempt. Raises EdgekitError if edgekit or the machine failed, and not the model."""
    limit = env.task.config.agent.timeout_sec
    stream: list[events.Event] = []
    with _session(model, env, method, seed) as session:
        env.check_hidden(session.environment.sandbox)
        instruction = relocated(env.task.instruction, {env.workdir: session.environment.sandbox.root})
        started = monotonic()
        with _stop_after(limit and limit * method.time_factor) as stop:
            for event in session.ask(instruction, stop):
                stream.append(event)
                if isinstance(event, events.Step):
                    on_step(event.step)
        seconds = monotonic() - started
        patch, malformed = session.copy.patch, count_malformed(session.journal.conversation())
    start, done = next(event for event in stream if isinstance(event, events.Start)), stream[-1]
    assert isinstance(done, events.Done)
    if done.reason == "error":
        raise EdgekitError(done.message)
    result = grade(env, patch, validation.solution_files, method.time_factor)
    tries = [event for event in stream if isinstance(event, events.Try)]
    attempt = Attempt(
        task=env.task.name,
        seed=seed,
        solved=result.solved,
        reward=result.reward,
        ending="timeout" if done.reason == "cancelled" else done.reason,
        steps=done.steps,
        prompt_tokens=done.prompt_tokens_evaluated,
        generated_tokens=done.generated_tokens,
        tool_calls=malformed + sum(isinstance(event, events.ToolCall) for event in stream),
        malformed_calls=malformed,
        seconds=round(seconds, 2),
        context=start.plan["context"],
        sandbox=start.sandbox,
        changed=tuple(file_name(change.path) for change in patch.files[:_MAX_FILES_LISTED]),
        strategy=tries[-1].strategy if tries else "tools",
        tries=len(tries) or 1,
        set_aside=tuple(map(file_name, result.set_aside[:_MAX_FILES_LISTED])),
    )
    stopped = f"\nStopped by {result.stopped_by}.\n" if result.stopped_by else ""
    return attempt, AttemptArtifacts(stream, patch.content, result.output + stopped)


def count_malformed(log: Sequence[records.Record]) -> int:
    """Count tool calls that could not run. An invalid one logs an extra result; a truncated one logs feedback."""
    count = 0
    for index, reply in enumerate(log):
        if isinstance(reply, records.Reply):
            answers = list(takewhile(lambda record: not isinstance(record, records.Reply), log[index + 1 :]))
            is_invalid = sum(isinstance(answer, records.Result) for answer in answers) > len(reply.calls)
            is_corrected = any(isinstance(answer, records.Feedback) for answer in answers)
            if is_invalid or (is_corrected and not reply.calls and attempts_call(reply.text)):
                count += 1
    return count


@contextmanager
def _session(model: ModelSource, env: TaskEnv, method: EvalMethod, seed: int) -> Iterator[Session]:
    options = SessionOptions(
        env.project,
        sandbox=env.confinement,
        sandbox_image=env.task.image,
        carry=ALL_FILES,
        overrides=method.overrides,
        reserve=method.reserve,
        max_steps=method.max_steps,
        thinking=method.thinking,
        thinking_budget=method.thinking_budget,
        seed=seed,
        strategy=method.strategy,
        tries=method.tries,
        is_evaluation=True,
    )
    try:
        session = Session(model, options)
    except EdgekitError as error:
        raise CannotStartError(str(error)) from None
    try:
        with closing(session):
            scratch.note_session(session.journal.folder.path)
            if session.strategy == "tools" and not method.tries:
                session.configure(replace(options, test=""))  # the model decides whether to run the visible tests
            yield session
    finally:
        scratch.remove_session()


@contextmanager
def _stop_after(seconds: float | None) -> Iterator[threading.Event]:
    stop = threading.Event()
    timer = threading.Timer(min(seconds or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX), stop.set)
    timer.start()
    try:
        yield stop
    finally:
        timer.cancel()
