"""A session's main conversation: its system prompt, its tools and its history."""

import threading
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from datetime import date

from edgekit.agent import describe, events, records
from edgekit.agent.attachments import MOST_FILES, MessageWithFiles, attach
from edgekit.agent.events import Event, Reason
from edgekit.agent.explorer.citations import Findings
from edgekit.agent.explorer.explorer import explore
from edgekit.agent.history import History
from edgekit.agent.instructions import project_instructions
from edgekit.agent.loop import Constraint
from edgekit.agent.mcp import availability
from edgekit.agent.questions import Chat, is_question
from edgekit.agent.tools import checklist
from edgekit.agent.tools.explore import Explore
from edgekit.agent.tools.grep import BriefGrep
from edgekit.agent.tools.read import Read
from edgekit.agent.tools.registry import SYSTEM_PROMPT, leaf_tools
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.usage import UsageMeter
from edgekit.chat.backend import GenerationSettings, Request
from edgekit.chat.messages import SystemMessage
from edgekit.chat.tools import Tools
from edgekit.model import catalog
from edgekit.session.environment import Environment
from edgekit.session.models import LoadedModels
from edgekit.session.store.journal import Journal
from edgekit.system.errors import RefusedError

_NO_ANSWER = "(I did not finish my answer.)"
_GO_ON = "Go on with the task."
_WILL_READ_AGAIN = "There is no room on disk to set the conversation aside, so it will be read again afterwards."
_PLAN_FIRST = "Before you start, split this task into at most seven steps with the Checklist tool."
_LARGE_TASK = 240  # characters
_SHARE_OF_A_REMARK = 1 / 8  # of the context
_CHECKLIST = checklist.Checklist.schema.name


class MainConversation:
    def __init__(
        self,
        models: LoadedModels,
        environment: Environment,
        settings: records.Settings,
        journal: Journal,
        earlier: list[records.Record],
        seed: int | None,
        on_event: events.OnEvent,
    ) -> None:
        """Goes on from the `earlier` records, with their system prompt and date, so that a saved cache still fits."""
        self._models, self._environment, self._journal = models, environment, journal
        self._system, self._seed = settings.system, seed
        self._chat: Chat | None = None  # lasts until the next task
        backend, defaults = models.backend, catalog.defaults_for(models.plans.header)
        self.instructions, warning = project_instructions(
            environment.copy.repository, environment.tree, backend.context, backend.count
        )
        if earlier and isinstance(earlier[0], records.Conversation):
            start = earlier[0]
        else:
            if warning:
                on_event(events.Warning(warning))
            prompt = settings.system or defaults.system_prompt or SYSTEM_PROMPT
            start = records.Conversation(prompt + self.instructions, date.today())
            journal.add(start)
        self.toolbox, schemas = self._tools(settings, defaults)
        generation = GenerationSettings(
            settings.thinking, settings.thinking_budget, settings.temperature, seed, start.date
        )
        opening = Request([SystemMessage(start.system_prompt)], schemas, generation)
        self.history = History(backend, opening, self._describe_state, journal.add)
        self.history.restore(earlier)

    def add_task(self, text: str, texts: Mapping[str, str], *, only_answer: bool = False) -> MessageWithFiles:
        attached = attach(text, self._environment.tree, texts)
        self.history.add_task(attached.text, only_answer=only_answer)
        self._show_files(attached, self.history)
        return attached

    def read_ahead(self, stop: threading.Event) -> Iterator[Event]:
        """Have the model read the system prompt while something else holds the task up."""
        if not self.history.context_tokens:
            yield from self._models.backend.prefill(self.history.opening, stop)

    def add_remark(self, text: str, history: History) -> MessageWithFiles:
        """`history` is a try's own, where it has one."""
        attached = attach(text, self._environment.tree)
        history.add_task(attached.text, is_remark=True)
        self._show_files(attached, history)
        return attached

    def can_add_remark(self, text: str) -> bool:
        """Whether a message can join a running task, and be sure not to be refused."""
        backend = self._models.backend
        return text.count("@") <= MOST_FILES and backend.count(text) <= backend.context * _SHARE_OF_A_REMARK

    def continue_task(self) -> MessageWithFiles:
        history, ending = self.history, self._journal.ending()
        if ending != "finished":
            if not history.tasks():
                raise RefusedError("This conversation has no task yet. Say what the agent should do.")
            if not history.has_unsent and (ending == "cancelled" or not history.steps[-1].inputs):
                self.tell(_GO_ON)  # a saved cache is of use only if some token follows it
        return MessageWithFiles(history.current_task() if history.tasks() else "")

    def tell(self, text: str) -> None:
        """The model reads this, in the user's role, with the next request."""
        self.history.add_input(records.Feedback(text))

    def first_step(self, task: str | None, *, wants_checklist: bool) -> Constraint | None:
        """A large task starts with a checklist. A model not trained on tools must start with a call, or it chats."""
        history = self.history
        is_first_task = len(history.tasks()) == 1
        if task and _CHECKLIST in history.tools and (len(task) >= _LARGE_TASK or (wants_checklist and is_first_task)):
            return Constraint(_PLAN_FIRST, tool_choice=_CHECKLIST)
        if len(history.steps) == 1 and not (history.backend.supports_tools or is_question(history.current_task())):
            return Constraint(tool_choice="required")
        return None

    def answer(
        self, question: MessageWithFiles, meter: UsageMeter, stop: threading.Event
    ) -> Generator[Event, None, Reason]:
        """Answer in a separate context. This conversation keeps only the question and the answer."""
        backend, history = self._models.backend, self.history
        if not backend.save_state():
            yield events.Notice(_WILL_READ_AGAIN)
        if not self._chat:
            tree, settings = self._environment.tree, history.opening.settings
            self._chat = Chat(backend, tree, settings, self._system, self.instructions, history.exchanges())
        reason = yield from self._chat.answer(question, meter, stop)
        history.add_reply(self._chat.last_answer if reason == "finished" else _NO_ANSWER)
        return reason

    def end_chat(self) -> None:
        self._chat = None

    def explore(self, query: str, stop: threading.Event) -> Generator[Event, None, Findings]:
        """A second context would take memory from the first, so the two take turns in one."""
        models = self._models
        if models.explorer is models.backend and not models.backend.save_state():
            yield events.Notice(_WILL_READ_AGAIN)
        return (yield from explore(models.explorer, self._environment.tree, query, self._seed, stop))

    def _show_files(self, attached: MessageWithFiles, history: History) -> None:
        if files := attached.shown(self.toolbox, Read(self._environment.tree, self._environment.tracker).whole_file):
            history.add_input(records.Feedback(files))

    def _tools(self, settings: records.Settings, defaults: catalog.ModelDefaults) -> tuple[Toolbox, Tools]:
        """The toolbox, and the schemas in the words that this model was trained on."""
        environment, backend = self._environment, self._models.backend
        tools = leaf_tools(environment.tree, environment.tracker, environment.shell)
        if defaults.grep if settings.grep is None else settings.grep:
            tools.append(BriefGrep(environment.tree))
        if settings.explore:
            tools.append(Explore(self.explore))
        if settings.checklist:
            tools.append(checklist.Checklist())
        served = environment.server_tools(self._models.plans.header, settings.mcp)
        availability.check_room({tool.schema.name: tool.schema for tool in served}, backend)
        toolbox = Toolbox([*tools, *served], backend.context, backend.count, environment.copy.save)
        schemas = {
            name: replace(schema, description=defaults.tool_descriptions.get(name, schema.description))
            for name, schema in toolbox.schemas.items()
        }
        return toolbox, schemas

    def _describe_state(self, history: History) -> str:
        changes = describe.changes_so_far(self._environment.copy.patch)
        return changes + checklist.reminder(history.successful_calls(_CHECKLIST))
