"""A task in progress, and the parts of its session that a strategy works with."""

import threading
from collections.abc import Generator
from dataclasses import dataclass

from edgekit.agent import records
from edgekit.agent.attachments import MessageWithFiles
from edgekit.agent.events import Event
from edgekit.agent.history import History
from edgekit.agent.loop import Constraint
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.agent.tools.tree import FileTree
from edgekit.agent.usage import UsageMeter
from edgekit.session.conversation import MainConversation
from edgekit.session.environment import Environment
from edgekit.session.project_tests import ProjectTests
from edgekit.session.remarks import Remarks
from edgekit.session.store.journal import Journal
from edgekit.session.working_copy import WorkingCopy

_SEED_STRIDE = 1_000_003  # a backend adds the prompt's length, and `eval` counts its attempts' seeds up by one


@dataclass(frozen=True, kw_only=True)
class TaskContext:
    attached: MessageWithFiles
    settings: records.Settings
    first_step: Constraint | None
    max_steps: int  # for each try
    conversation: MainConversation
    environment: Environment
    journal: Journal
    meter: UsageMeter
    stop: threading.Event
    remarks: Remarks

    @property
    def history(self) -> History:
        return self.conversation.history

    @property
    def toolbox(self) -> Toolbox:
        return self.conversation.toolbox

    @property
    def tree(self) -> FileTree:
        return self.environment.tree

    @property
    def copy(self) -> WorkingCopy:
        return self.environment.copy

    @property
    def tests(self) -> ProjectTests:
        return self.environment.tests

    def seed(self, try_number: int) -> int | None:
        given = self.history.opening.settings.seed
        return None if given is None else (given + _SEED_STRIDE * (try_number - 1)) % 2**31

    def test_if_untested(self) -> Generator[Event, None, None]:
        if self.tests.find_command() and not self.tests.were_run and not self.stop.is_set():
            yield from self.tests.run(self.toolbox.budget(), self.stop)
