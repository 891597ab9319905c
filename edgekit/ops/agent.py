"""Open a session, and have it work."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest

from edgekit.agent import events, records
from edgekit.agent.events import Event
from edgekit.agent.guided.answer import fenced as fenced
from edgekit.agent.questions import check_message as check_message
from edgekit.agent.tools.base import Tool
from edgekit.agent.tools.bash import LONGEST_TIMEOUT, Bash
from edgekit.agent.tools.explore import Explore
from edgekit.agent.tools.output import truncate_middle
from edgekit.chat.call_attempts import answer_part
from edgekit.engine.crash import EngineError as EngineError
from edgekit.ops import changes
from edgekit.session import served
from edgekit.session.models import Loader as Loader
from edgekit.session.models import ModelSource
from edgekit.session.options import SessionOptions
from edgekit.session.remarks import Inbox
from edgekit.session.session import Session as Session
from edgekit.session.store.migration import result_data
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.workspace.listing import list_files

_LONGEST_QUOTED = 400
_MOST_STEPS_RECALLED = 40


def open_session(
    model: ModelSource,
    options: SessionOptions,
    on_event: events.OnEvent,
    *,
    can_ask: bool = False,
    loader: Loader | None = None,
) -> Session:
    """Plan and load the model, and copy the project into a sandbox. The caller closes the session."""
    return Session(model, options, on_event, can_ask=can_ask, loader=loader)


def served_loader(model: ModelSource, options: SessionOptions) -> Loader | None:
    """A loader that uses a running `edgekit serve`, if one holds this model."""
    return served.loader_for(model, options)


def run_task(
    session: Session,
    task: str | None,
    stop: threading.Event,
    *,
    apply: bool = False,
    texts: Mapping[str, str] | None = None,
    inbox: Inbox | None = None,
) -> Iterator[Event]:
    """None goes on with the last task. With `apply`, the patch is applied if the model finishes."""
    stream = session.ask(task, stop, texts=texts, inbox=inbox)
    for event in stream:
        if not (apply and isinstance(event, events.Changes)):
            yield event
            continue
        # The list of changes waits for the ending, since it says whether they were applied.
        done = next(stream)
        assert isinstance(done, events.Done)
        if done.reason == "finished" and event.files:
            try:
                changes.apply(session)
                saved = session.options.patch_copy
                event = replace(event, applied=True, patch=str(saved) if saved else None)
            except EdgekitError as error:
                done = replace(done, reason="error", message=str(error), error=error)
        yield event
        yield done


def answer(session: Session, question: str | None, stop: threading.Event) -> Iterator[Event]:
    """The model can only read."""
    return session.ask(question, stop, only_answer=True)


def run_command(session: Session, command: str, stop: threading.Event) -> Iterator[Event]:
    """Run the user's own command in the sandbox. The model reads the output with the next task."""
    environment = session.environment
    bash = Bash(replace(environment.shell, needs_approval=False), default_timeout=LONGEST_TIMEOUT)
    return environment.missing.with_notices(_call_for_user(session, bash, command, "I ran", stop))


def explore(session: Session, query: str, stop: threading.Event) -> Iterator[Event]:
    return _call_for_user(session, Explore(session.conversation.explore), query, "I had a helper search for", stop)


def run_tests(session: Session, command: str, stop: threading.Event) -> Iterator[Event]:
    """A given command becomes the session's test command."""
    session.environment.refresh()
    session.environment.first_run.cancel()
    if command:
        session.configure(replace(session.options, test=command))
    tests = session.environment.tests
    if not tests.find_command():
        raise RefusedError("No tests are known here. Name their command, as in: /test make test")
    result = yield from tests.run(session.conversation.toolbox.budget(), stop)
    if result.outcome == "failed":
        session.conversation.tell(f"(I ran `{tests.command}`, and it fails:\n{result.output})")


def compact(session: Session) -> None:
    """Have the context compacted before the next reply."""
    if not session.history.context_tokens:
        raise RefusedError("The context is empty, so there is nothing to compact.")
    session.history.wants_compaction = True


def recall(session: Session) -> Iterator[Event | str]:
    """The end of the conversation, as events again. A string is a message of the user's."""
    interrupted = records.Result(records.INTERRUPTED, is_error=True)
    for step in session.history.steps[-_MOST_STEPS_RECALLED:]:
        if reply := step.reply:
            yield events.Reasoning(reply.reasoning)
            yield events.Text(answer_part(reply.text))
            for call, said in zip_longest(reply.calls, step.inputs[: len(reply.calls)]):
                result = said if isinstance(said, records.Result) else interrupted
                yield call
                data = result_data(call.name, result)
                yield events.ToolResult(call.name, result.output, result.is_error, call.id, data)
        yield from step.tasks()


def project_files(session: Session) -> list[str]:
    """The user's files, and those that the patch adds."""
    return [*list_files(session.copy.repository), *(change.path for change in session.copy.patch.files)]


def _call_for_user(session: Session, tool: Tool, subject: str, verb: str, stop: threading.Event) -> Iterator[Event]:
    """`subject` is the tool's first argument."""
    session.environment.refresh()
    if tool.changes_files:
        session.environment.first_run.cancel()
    before, toolbox = session.copy.patch, session.conversation.toolbox.only(tool)
    call = events.ToolCall(tool.schema.name, {tool.schema.parameters[0].name: subject})
    yield call
    result = yield from toolbox.run(call, toolbox.budget(), stop)
    session.conversation.tell(f"({verb} `{truncate_middle(subject, _LONGEST_QUOTED)}`:\n{result.output})")
    yield result
    if session.copy.patch != before:
        yield session.environment.changes()
