"""An evaluation's settings, which are the same for every model in it."""

from dataclasses import asdict, dataclass, field
from typing import Any

from edgekit.agent.records import StrategyChoice
from edgekit.evaluation.environment import Confinement
from edgekit.profiles.layout import Overrides


@dataclass(frozen=True)
class EvalMethod:
    max_steps: int
    attempts: int = 1  # per task
    seed: int = 0  # of the first attempt
    thinking: bool | None = None  # None: the model's default
    thinking_budget: int | None = None
    time_factor: float = 1  # multiplies the tasks' time limits
    sandbox: Confinement = "auto"
    overrides: Overrides = field(default_factory=Overrides)
    reserve: int = 0
    strategy: StrategyChoice | None = None
    tries: int | None = None  # per attempt; the visible tests pick the best

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.attempts)

    def as_json(self) -> dict[str, Any]:
        """The settings as JSON. `overrides` has the key `pins`, which reports and results files depend on."""
        return {"pins" if name == "overrides" else name: value for name, value in asdict(self).items()}

    def conditions(self) -> dict[str, Any]:
        """The settings that identify a results file. A new one is left out at its default, so that old files match."""
        defaults = {"attempts": self.attempts, "seed": self.seed, "strategy": "auto", "tries": None}
        values = self.as_json() | {"strategy": self.strategy or "auto"}
        return {name: value for name, value in values.items() if name not in defaults or value != defaults[name]}
