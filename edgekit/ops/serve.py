"""Load a model for a server's clients."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from edgekit.chat.backend import ContextFullError as ContextFullError
from edgekit.chat.backend import GenerationSettings
from edgekit.chat.local import LocalBackend
from edgekit.chat.serving.model import ServedModel
from edgekit.chat.tool_schemas import from_client as from_client
from edgekit.chat.tools import ToolSchema as ToolSchema
from edgekit.engine.engine import Engine
from edgekit.engine.growing import start_engine
from edgekit.engine.state_pool import StatePool
from edgekit.model import catalog
from edgekit.profiles import growth
from edgekit.session import served
from edgekit.session.models import LocalLoader, read_chat_model
from edgekit.session.options import SessionOptions
from edgekit.session.store import quota
from edgekit.system import progress
from edgekit.system.progress import OnReport


@dataclass(frozen=True)
class Serving:
    name: str
    model: ServedModel
    engine: Engine

    @property
    def summary(self) -> str:
        return growth.summary(self.engine.steps)


@contextmanager
def load(path: Path, options: SessionOptions, on_report: OnReport) -> Iterator[Serving]:
    """Plans and loads as a session does."""
    header = read_chat_model(path)
    quota.trim()
    plan = LocalLoader(options.mtp).plan(header, None, options.overrides, options.reserve).plan
    assert plan
    defaults, store = catalog.defaults_for(header), quota.state_store()
    settings = options.settings(path, defaults, None)
    with (
        start_engine(path, plan, store.system_prompts, store.max_bytes, on_report) as engine,
        closing(StatePool(engine, store.system_prompts, store.max_bytes, quota.trim)) as pool,
    ):
        backend = LocalBackend(engine, header, store, speculate=options.speculate, generate=pool.generate)
        for warning in (*plan.warnings, *plan.notes, *engine.take_notices(), *backend.warnings):
            on_report(progress.Warning(warning))
        generation = GenerationSettings(settings.thinking, settings.thinking_budget, seed=options.seed)
        yield Serving(path.name.removesuffix(".gguf"), ServedModel(backend, generation, defaults.sampling), engine)


def announce(serving: Serving, url: str, options: SessionOptions) -> AbstractContextManager[None]:
    """While this is open, `run`, `ask` and `explore` use the server in place of a second copy of its model."""
    engine = serving.engine
    return served.announce(url, engine.path, options, growth.plan_json(engine.plan, engine.steps))
