"""A session: loaded models, an environment and a conversation, opened and closed together."""

import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from edgekit.agent import events, records
from edgekit.agent.events import Event
from edgekit.agent.history import History
from edgekit.agent.mcp import availability
from edgekit.agent.questions import check_message, is_question
from edgekit.agent.usage import UsageMeter
from edgekit.chat.backend import Backend
from edgekit.model import catalog
from edgekit.model.header import Header
from edgekit.model.remote import RemoteModel
from edgekit.profiles.layout import Overrides
from edgekit.profiles.plan import Plan
from edgekit.sandbox.lease import Lease, clear_abandoned
from edgekit.session import run_task
from edgekit.session.conversation import MainConversation
from edgekit.session.environment import Environment
from edgekit.session.models import (
    Loader,
    LocalLoader,
    ModelPlans,
    ModelSource,
    describe_model,
    load_models,
    plan_models,
    read_chat_model,
)
from edgekit.session.options import SessionOptions
from edgekit.session.remarks import Inbox, Remarks
from edgekit.session.store import quota
from edgekit.session.store.journal import Journal
from edgekit.session.store.write_ahead import recover_all
from edgekit.session.task import TaskContext
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import unreported
from edgekit.workspace.listing import check_repository


class Session:
    def __init__(
        self,
        model: ModelSource,
        options: SessionOptions,
        on_event: events.OnEvent = unreported,
        *,
        can_ask: bool = False,
        loader: Loader | None = None,
    ) -> None:
        """`on_event` gets the events that no task yields: progress, warnings, live output and approval requests.

        With `can_ask`, the session opens even where no sandbox works, and then asks before each command.
        """
        header, repository = describe_model(model), check_repository(options.repository)
        self.options, self._on_event, self._loader = options, on_event, loader or LocalLoader(options.mtp)
        self._is_working = False
        quota.limit()  # refuses a bad limit before any work is done
        clear_abandoned()
        for recovery in recover_all():
            on_event(events.Warning(recovery.message))
        with ExitStack() as resources:
            self.journal = journal = resources.enter_context(Journal(options.resume, repository, options.name))
            self.settings = options.settings(model, catalog.defaults_for(header), journal.latest(records.Settings))
            explorer = read_chat_model(Path(self.settings.explorer)) if self.settings.explorer else None
            plans = plan_models(self._loader, header, explorer, options.overrides, options.reserve)
            lease = resources.enter_context(Lease.acquire())
            environment = Environment(repository, options, self.settings, journal, lease, on_event, can_ask=can_ask)
            self.environment, self.copy = resources.enter_context(closing(environment)), environment.copy
            environment.server_tools(header, self.settings.mcp)  # refuses a broken server before the slow load
            if not self.copy.reopened:  # else the next task starts it, after the copy is brought up to date
                environment.start_first_run()
            self._load(plans)
            resources.callback(lambda: self.models.close())
            self._open_conversation(journal.conversation())
            if lost := availability.lost_tools(self.history):
                on_event(events.Warning(lost))
            if self.copy.reopened:
                environment.tracker.replay(success for step in self.history.steps for success in step.successes())
            journal.add(self.settings)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def name(self) -> str:
        return self.journal.folder.name

    @property
    def header(self) -> Header | RemoteModel:
        return self.models.plans.header

    @property
    def backend(self) -> Backend:
        return self.models.backend

    @property
    def plan(self) -> Plan | None:
        return self.models.plan

    @property
    def history(self) -> History:
        return self.conversation.history

    @property
    def strategy(self) -> events.Strategy:
        """The one that a task starts with."""
        if self.settings.strategy == "auto":
            return "tools" if self.backend.supports_tools else "guided"
        return self.settings.strategy

    @property
    def is_unfinished(self) -> bool:
        return bool(self.history.tasks()) and self.journal.ending() != "finished" and not self.journal.is_applied()

    def ask(
        self,
        message: str | None,
        stop: threading.Event | None = None,
        *,
        only_answer: bool = False,
        texts: Mapping[str, str] | None = None,
        inbox: Inbox | None = None,
    ) -> Iterator[Event]:
        """Work on a task; None goes on with the last one. Unless the task is refused, the last event is `Done`.

        With `only_answer`, the model can only read. `texts` are attachments, by their names.
        """
        is_pending = message is not None or self.journal.ending() != "finished"
        if message is None:
            only_answer = only_answer or bool((last := self.journal.latest(records.Task)) and last.only_answer)
        else:
            only_answer = only_answer or (self.strategy == "guided" and is_question(message))
        task = self._accept(message, stop or threading.Event(), texts or {}, inbox, only_answer=only_answer)
        start = events.Start(
            session=self.name,
            model=self.header.name,
            file_type=self.header.file_type,
            sandbox=self.environment.sandbox.name,
            plan=self.models.plan_json(),
            test_command=None if only_answer else task.tests.command,
            strategy="answer" if only_answer else self.strategy,
        )
        yield start
        self._is_working = not only_answer
        for event in self.environment.missing.with_notices(run_task.run(task, start.strategy, is_pending=is_pending)):
            self.environment.warn_once(*self.models.take_notices())
            if isinstance(event, events.Changes):
                self._is_working = False
            yield event

    def read_ahead(self, stop: threading.Event) -> None:
        """Read the system prompt while the user types the first message."""
        if self.strategy == "tools" and not self.history.tasks():
            deque(self.conversation.read_ahead(stop), maxlen=0)

    def configure(self, options: SessionOptions) -> None:
        """Take on a new `thinking`, `test`, `strategy`, `tries` or `confirm`. None of them needs a reload."""
        self.options, was_thinking = options, self.settings.thinking
        self._update_settings()
        self.environment.set_test_command(self.settings.test)
        self.environment.set_confirm(options.confirm)
        if self.settings.thinking != was_thinking:
            self._save_cache()
            self._open_conversation(self.journal.conversation())

    def reload(self, model: Path, overrides: Overrides) -> None:
        """Go on with another model or plan. If that fails, the earlier one is loaded again."""
        header, earlier = read_chat_model(model), self.models.plans
        if self.options.mtp and model != self.models.source:
            self.options, self._loader = replace(self.options, mtp=False), LocalLoader()
            self._on_event(events.Warning("--mtp was given for the earlier model, so it is no longer used."))
        self._save_cache()
        self.models.close()  # first, so that its memory counts as free
        try:
            self._switch_to(plan_models(self._loader, header, earlier.explorer_header, overrides, self.options.reserve))
        except EdgekitError:
            self.models.close()
            self._switch_to(earlier)
            raise

    def new_conversation(self) -> None:
        """Empty the context. Unapplied changes stay."""
        self.environment.tracker.forget_all()
        self._open_conversation([])

    def interrupt(self) -> None:
        """End the work without waiting for a micro-batch. Any thread may call this; `close` must follow."""
        self.models.interrupt()

    def close(self) -> None:
        with self._resources:
            self.environment.servers.stop()
            self.environment.first_run.cancel()
            if self._is_working:  # perhaps in the middle of a command
                self._is_working = False
                self.copy.save()
            self._save_cache()
            is_over = not (self.is_unfinished or (self.copy.patch.built and self.history.tasks()))  # for --include
            self.copy.release() if is_over and not self.copy.patch.files else self.copy.set_aside()
        quota.trim()

    def _accept(
        self,
        message: str | None,
        stop: threading.Event,
        texts: Mapping[str, str],
        inbox: Inbox | None,
        *,
        only_answer: bool,
    ) -> TaskContext:
        conversation = self.conversation
        if message is None:
            attached = conversation.continue_task()
        else:
            check_message(message)
            self.environment.refresh()
            attached = conversation.add_task(message, texts, only_answer=only_answer)
        return TaskContext(
            attached=attached,
            settings=self.settings,
            first_step=conversation.first_step(message, wants_checklist=bool(self.options.checklist)),
            max_steps=self.options.max_steps or catalog.defaults_for(self.header).max_steps,
            conversation=conversation,
            environment=self.environment,
            journal=self.journal,
            meter=UsageMeter(),
            stop=stop,
            remarks=Remarks(inbox, conversation.can_add_remark),
        )

    def _load(self, plans: ModelPlans) -> None:
        options = replace(self.options, strategy=self.settings.strategy, tries=self.settings.tries)
        self.models = load_models(self._loader, plans, options, self.journal.folder.state, self._on_event)

    def _switch_to(self, plans: ModelPlans) -> None:
        self._load(plans)
        self._open_conversation(self.journal.conversation())
        self._update_settings()

    def _open_conversation(self, earlier: list[records.Record]) -> None:
        self.conversation = MainConversation(
            self.models, self.environment, self.settings, self.journal, earlier, self.options.seed, self._on_event
        )

    def _update_settings(self) -> None:
        self.settings = self.options.settings(self.models.source, catalog.defaults_for(self.header), self.settings)
        self.journal.add(self.settings)

    def _save_cache(self) -> None:
        with suppress(EdgekitError):  # the conversation can be read again
            self.backend.save_state()
