"""What a user may choose for a session. None leaves a value to the resumed session, or else to the model's defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from edgekit.agent import records
from edgekit.agent.records import StrategyChoice as StrategyChoice
from edgekit.profiles.layout import Overrides
from edgekit.system.config import ServerTable
from edgekit.system.errors import RefusedError

if TYPE_CHECKING:  # every command imports this module, even `--help`
    from edgekit.model.catalog import ModelDefaults
    from edgekit.model.remote import RemoteModel
    from edgekit.sandbox.choose import SandboxKind

Value = TypeVar("Value")
MAX_TRIES = 100
SAVED_WITH_A_SESSION = (
    *("thinking", "thinking_budget", "explore", "explorer", "checklist", "grep", "mcp"),
    *("strategy", "tries", "temperature", "system"),
)


@dataclass(frozen=True)
class SessionOptions:
    repository: Path = Path()
    resume: str | None = None  # a session's full name
    name: str | None = None  # for a new session; else one is made up
    sandbox: "SandboxKind" = "auto"
    sandbox_image: str | None = None
    read_only: tuple[Path, ...] = ()
    carry: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    confirm: bool = False  # ask before each of the model's commands, where a front end can
    is_evaluation: bool = False  # no git history, which may hold the fix, and no test run before the task
    overrides: Overrides = field(default_factory=Overrides)
    reserve: int = 0  # bytes held back from the plan
    max_steps: int | None = None
    thinking: bool | None = None
    thinking_budget: int | None = None
    seed: int | None = None
    temperature: float | None = None
    system: str | None = None  # in place of edgekit's system prompt
    strategy: StrategyChoice | None = None
    tries: int | None = None  # 0: as many as the strategy usually makes
    speculate: bool = True
    mtp: bool = False
    test: str | None = None  # "": run no tests
    explore: bool | None = None
    explorer: Path | None = None  # else the main model explores
    checklist: bool | None = None
    grep: bool | None = None
    servers: Mapping[str, ServerTable] = field(default_factory=dict)
    mcp: bool | None = None  # whether the model gets their tools; else unless it was trained on a fixed set
    patch_copy: Path | None = None  # kept up to date with the patch, even an empty one

    def __post_init__(self) -> None:
        if self.mtp and not self.speculate:
            raise RefusedError("--mtp needs --speculate. Leave out --no-speculate.")

    def resuming(self, name: str) -> "SessionOptions":
        """For another session, which keeps its own settings."""
        unset: dict[str, Any] = dict.fromkeys(SAVED_WITH_A_SESSION)
        return replace(self, resume=name, name=None, **unset)

    def settings(
        self, model: "Path | RemoteModel", defaults: "ModelDefaults", earlier: records.Settings | None
    ) -> records.Settings:
        usual = earlier or records.Settings(
            "", defaults.thinking, None, None, None, defaults.explore, defaults.checklist
        )
        explore = _given(self.explore, usual.explore or bool(self.explorer))
        explorer = str(self.explorer.absolute()) if self.explorer else usual.explorer
        return records.Settings(
            model=str(model.absolute()) if isinstance(model, Path) else model.name,
            thinking=_given(self.thinking, usual.thinking or bool(self.thinking_budget)),
            thinking_budget=_given(self.thinking_budget, usual.thinking_budget),
            test=_given(self.test, usual.test),
            explorer=explorer if explore else None,
            explore=explore,
            checklist=_given(self.checklist, usual.checklist),
            sandbox_image=_given(self.sandbox_image, usual.sandbox_image),
            read_only=tuple(str(path.absolute()) for path in self.read_only) or usual.read_only,
            carry=self.carry or usual.carry,
            mcp=_given(self.mcp, usual.mcp),
            strategy=self.strategy or usual.strategy,
            tries=_given(self.tries, usual.tries),
            temperature=_given(self.temperature, usual.temperature),
            system=_given(self.system, usual.system),
            include=self.include or usual.include,
            grep=_given(self.grep, usual.grep),
            base_url=None if isinstance(model, Path) else model.url,
        )


def _given(value: Value | None, otherwise: Value) -> Value:
    return otherwise if value is None else value
