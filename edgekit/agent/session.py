"""A model, a workspace and a sandbox, put together: what `run` and the TUI both drive."""

import shlex
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from edgekit import storage
from edgekit.agent import events
from edgekit.agent.events import Event, Reason
from edgekit.agent.folder import SessionFolder
from edgekit.agent.loop import Agent, Usage
from edgekit.agent.prompt import tool_style
from edgekit.agent.toolbox import Approve, Toolbox
from edgekit.engine.conversation import Conversation
from edgekit.engine.engine import Engine
from edgekit.engine.fitting import plan_here
from edgekit.engine.template import ChatTemplate
from edgekit.errors import EdgekitError, RefusedError
from edgekit.model import catalog, textonly
from edgekit.model.header import read_header
from edgekit.profiles.layout import Pins
from edgekit.progress import OnProgress, Progress, unreported
from edgekit.sandbox.bubblewrap import Bubblewrap, NoSandboxError
from edgekit.sandbox.command import Sandbox
from edgekit.sandbox.host import Unconfined
from edgekit.sandbox.listing import check_repository
from edgekit.sandbox.workspace import Patch, Workspace

_ENDINGS: dict[Reason, str] = {
    "finished": "The model has answered.",
    "max_steps": "The step limit was reached. Raise it with --max-steps.",
    "context_full": "The context is full. Start afresh with a narrower task, or a larger --ctx.",
    "stuck": "The model kept repeating itself or its mistakes. Reword the task, or use a larger model file.",
    "cancelled": "Stopped.",
}
_DISCARDED = "(I discarded your earlier changes; the files are as they were before them.)\n\n"


@dataclass(frozen=True)
class Options:
    repository: Path = Path()
    sandbox: Literal["auto", "bwrap", "none"] = "auto"
    pins: Pins = field(default_factory=Pins)
    reserve: int = 0  # bytes held back from the plan
    max_steps: int = 150
    thinking: bool = True
    seed: int | None = None
    patch_copy: Path | None = None  # kept up to date with the patch, even an empty one


def check_task(task: str) -> None:
    textonly.check_message(task)
    if not task.strip():
        raise RefusedError("The task is empty. Say what the agent should do.")


class Session:
    """The user's files change only in `apply`."""

    def __init__(
        self, model: Path, options: Options, on_progress: OnProgress = unreported, approve: Approve | None = None
    ) -> None:
        """Given `approve`, a session goes on without a sandbox, and asks it before each command."""
        self.header = read_header(model)
        if not self.header.chat_template:
            raise RefusedError(f"{model} has no chat template, so it cannot converse. Use an instruction-tuned model.")
        repository = check_repository(options.repository)
        self.options = options
        plan = plan_here(self.header, options.pins, options.reserve)
        self.warnings = list(plan.warnings)
        self.patch = Patch()
        with ExitStack() as resources:
            self._folder = SessionFolder()
            resources.callback(self._folder.close)
            on_progress(Progress("Copying the repository", 0, 1))
            self._workspace = Workspace(repository, self._folder.workspace)
            on_progress(Progress("Copying the repository", 1, 1))
            self.sandbox = self._open_sandbox(can_ask=approve is not None)
            self._approve = approve if isinstance(self.sandbox, Unconfined) else None
            self.engine = resources.enter_context(Engine(model, plan, on_progress))
            self.plan = self.engine.plan
            self.warnings += [*plan.notes, *self.engine.notices]
            self._template = ChatTemplate(self.header.chat_template, self.engine.loaded, thinking=options.thinking)
            self.new_conversation()
            self._resources = resources.pop_all()
        self._copy_is_fresh = True
        self._working = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def patch_file(self) -> Path | None:
        """Where the unapplied changes are saved. The file outlives the session."""
        return (self.options.patch_copy or self._folder.patch_file).absolute() if self.patch.files else None

    @property
    def apply_command(self) -> str | None:
        """For the user to apply the saved changes later. Run in the wrong folder, git would silently skip them."""
        repository = self._workspace.repository
        place = [] if repository == Path.cwd() else ["-C", str(repository)]
        return shlex.join(["git", *place, "apply", str(self.patch_file)]) if self.patch_file else None

    def new_conversation(self) -> None:
        """Empty the context. Unapplied changes stay."""
        style = tool_style(self._template)
        sampling = catalog.sampling_for(self.header)
        conversation = Conversation(self.engine, self._template, style.schemas, sampling, self.options.seed)
        toolbox = Toolbox(self._workspace.copy, self.sandbox, conversation.context, self._save_changes, self._approve)
        self._agent = Agent(conversation, style, toolbox, self.options.max_steps)
        self._preamble = ""

    def ask(self, task: str, stop: threading.Event | None = None) -> Iterator[Event]:
        """Work on a task. A refused one raises before the first event; otherwise the last event is `Done`."""
        check_task(task)
        if not self.patch.files and (not self._copy_is_fresh or self._workspace.is_stale()):
            self._workspace.reset()  # picks up what the user has edited since
        self._agent.accept(self._preamble + task)
        self._preamble, self._copy_is_fresh, self._working = "", False, True
        header, usage = self.header, Usage()
        yield events.Start(self._folder.name, header.name, header.file_type, self.sandbox.name, self.plan.as_json())
        try:
            reason = yield from self._agent.work(usage, stop or threading.Event())
            message = _ENDINGS[reason]
        except EdgekitError as error:
            reason, message = "error", str(error)
        self._working = False
        # A run that ended before it could change anything must not empty an earlier run's patch.
        if reason not in ("error", "cancelled"):
            self._write_copy()
        saved = self.patch_file or self.options.patch_copy
        yield events.Changes(self.patch.files, self.patch.left_out, str(saved.absolute()) if saved else None)
        context_tokens = len(self._agent.conversation.tokens)
        yield events.Done(reason, message, self._folder.name, len(usage.generations), context_tokens, *usage.figures())

    def apply(self) -> None:
        if self.patch.files:
            self._workspace.apply(self.patch)
        self._keep(Patch())

    def discard(self) -> None:
        self._keep(Patch())
        self._write_copy()
        self._preamble = _DISCARDED

    def close(self) -> None:
        with self._resources:
            if self._working:  # perhaps in the middle of a command
                self._working = False
                self._save_changes()

    def _save_changes(self) -> None:
        before = self.patch.content
        self._keep(self._workspace.patch())
        if self.patch.content != before:
            self._write_copy()

    def _write_copy(self) -> None:
        if self.options.patch_copy:
            storage.write_atomically(self.options.patch_copy, self.patch.content)

    def _keep(self, patch: Patch) -> None:
        self._folder.save_patch(patch.content)
        self.patch = patch

    def _open_sandbox(self, *, can_ask: bool) -> Sandbox:
        places = self._workspace.copy, self._workspace.repository
        reason = "You chose --sandbox none."
        if self.options.sandbox != "none":
            try:
                return Bubblewrap(*places)
            except NoSandboxError as error:
                reason = str(error)
            if not can_ask or self.options.sandbox != "auto":
                raise NoSandboxError(
                    f"There is no working sandbox: {reason} To let the model's commands run unconfined, "
                    "with your files and network, add --sandbox none."
                )
        asking = " You will be asked before each one." if can_ask else ""
        self.warnings.append(f"No sandbox: commands can reach your files and the network.{asking} {reason}")
        return Unconfined(*places)
