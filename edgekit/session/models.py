"""Check, plan and load a session's model, and its explorer's if that is another."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from edgekit.agent.explorer import explorer
from edgekit.chat.backend import Backend
from edgekit.chat.local import LocalBackend
from edgekit.engine.engine import Engine
from edgekit.engine.growing import start_engine
from edgekit.engine.memory_probe import MemoryProbe
from edgekit.engine.retries import RetryStates
from edgekit.model import catalog
from edgekit.model.header import Header, read_header
from edgekit.model.remote import RemoteModel
from edgekit.profiles import growth
from edgekit.profiles.confirm import plan_here, plan_pair
from edgekit.profiles.layout import Overrides
from edgekit.profiles.plan import Plan
from edgekit.profiles.planner import after_failure
from edgekit.session.options import SessionOptions
from edgekit.session.store import quota
from edgekit.system import progress
from edgekit.system.display import memory_size
from edgekit.system.errors import OutOfMemoryError, RefusedError
from edgekit.system.progress import OnReport

ModelSource = Path | RemoteModel

_ASSUMED_CONTEXT = 8192


def read_chat_model(path: Path) -> Header:
    header = read_header(path)
    if not header.chat_template:
        raise RefusedError(f"{path} has no chat template, so it cannot converse. Use an instruction-tuned model.")
    return header


def describe_model(model: ModelSource) -> Header | RemoteModel:
    return model if isinstance(model, RemoteModel) else read_chat_model(model)


@dataclass(frozen=True)
class ModelPlans:
    header: Header | RemoteModel
    plan: Plan | None  # None on a server
    explorer_header: Header | None = None
    explorer_plan: Plan | None = None


@dataclass(frozen=True)
class LoadedModels:
    plans: ModelPlans
    backend: Backend
    explorer: Backend  # the same one, unless another model explores
    close: Callable[[], None] = lambda: None
    engines: tuple[Engine, ...] = ()  # the main one first
    served_plan: dict[str, Any] | None = None  # with its URL, if `edgekit serve` runs the model here

    @property
    def plan(self) -> Plan | None:
        """The one in use, which changes as the conversation grows, or if memory runs out."""
        return self.engines[0].plan if self.engines else self.plans.plan

    @property
    def steps(self) -> list[Plan]:
        """The plans that the conversation moves through. A server has none."""
        return self.engines[0].steps if self.engines else [*filter(None, [self.plan])]

    @property
    def chosen_plan(self) -> Plan | None:
        """The one that the steps come from."""
        return self.plans.plan if len(self.steps) > 1 else self.plan

    @property
    def source(self) -> ModelSource:
        header = self.plans.header
        return header if isinstance(header, RemoteModel) else header.path

    @property
    def summary(self) -> str:
        """Where and how the model runs."""
        source = self.source
        if isinstance(source, RemoteModel):
            return f"on the server at {source.url}, context {self.backend.context:,}"
        if self.served_plan:
            return f"in `edgekit serve` at {self.served_plan['base_url']}, context {self.backend.context:,}"
        return growth.summary(self.steps) if self.steps else ""

    def plan_json(self) -> dict[str, Any]:
        source = self.source
        if isinstance(source, RemoteModel):
            return {"base_url": source.url, "context": self.backend.context}
        return self.served_plan or (growth.plan_json(self.plan, self.steps) if self.plan else {})

    def take_notices(self) -> list[str]:
        return [notice for engine in self.engines for notice in engine.take_notices()]

    def interrupt(self) -> None:
        self.backend.interrupt()
        self.explorer.interrupt()

    def smaller_plan(self, failure: Exception) -> Plan | None:
        """What to offer after the engine has failed. It may override the context and offload that the user set."""
        if not (plan := self.plan):
            return None
        free = replace(plan, overrides=replace(plan.overrides, context=None, gpu_layers=None, ubatch=None))
        smaller = after_failure(free, of_ram=isinstance(failure, OutOfMemoryError) and failure.of_ram)
        return smaller if smaller.fits and smaller.layout != plan.layout else None


class Loader(Protocol):
    """Where a session's backends come from."""

    def plan(self, header: Header, second: Header | None, overrides: Overrides, reserve: int) -> ModelPlans: ...

    def load(self, plans: ModelPlans, options: SessionOptions, state: Path | None, on_report: OnReport) -> LoadedModels:
        """`state` is the file for the main conversation's cache."""


@dataclass
class LocalLoader:
    mtp: bool = False  # for the main model

    def plan(self, header: Header, second: Header | None, overrides: Overrides, reserve: int) -> ModelPlans:
        with MemoryProbe() as probe:
            if second is None:
                return ModelPlans(header, plan_here(probe, header, overrides, reserve, mtp=self.mtp))
            plan, second_plan = plan_pair(probe, header, overrides, reserve, second, explorer.CONTEXT, mtp=self.mtp)
        if plan.fits and not second_plan.fits:
            raise RefusedError(
                f"{second.path.name} needs {memory_size(second_plan.shortfall_bytes)} more memory than is left beside "
                f"{header.name}. Use --explore without --explorer, which shares the loaded model, or a smaller --ctx."
            )
        return ModelPlans(header, plan, second, second_plan)

    def load(self, plans: ModelPlans, options: SessionOptions, state: Path | None, on_report: OnReport) -> LoadedModels:
        assert isinstance(plans.header, Header)
        assert plans.plan
        with ExitStack() as engines:

            def start(header: Header, plan: Plan, state: Path | None) -> LocalBackend:
                store = quota.state_store(state)
                engine = start_engine(header.path, plan, store.system_prompts, store.max_bytes, on_report)
                engines.enter_context(engine)
                retries = engines.enter_context(closing(RetryStates(engine, store.system_prompts, store.max_bytes)))
                return LocalBackend(engine, header, store, speculate=options.speculate, generate=retries.generate)

            # The explorer's plan has taken what was spare.
            is_parallel = _makes_guided_tries(plans.header, options) and not plans.explorer_plan
            main = searcher = start(plans.header, plans.plan.with_sequences() if is_parallel else plans.plan, state)
            if plans.explorer_header and plans.explorer_plan:
                searcher = start(plans.explorer_header, plans.explorer_plan, None)
            in_use = tuple(dict.fromkeys((main.engine, searcher.engine)))
            models = LoadedModels(plans, main, searcher, engines=in_use)
            warnings = [*plans.plan.warnings, *plans.plan.notes, *models.take_notices(), *main.warnings]
            if searcher is not main:
                warnings += searcher.warnings
            for warning in warnings:
                on_report(progress.Warning(warning))
            return replace(models, plans=replace(plans, plan=models.chosen_plan), close=engines.pop_all().close)


def _makes_guided_tries(header: Header, options: SessionOptions) -> bool:
    """A guess, since only the loaded model shows whether its template can call tools."""
    has_tools = bool(header.tool_template) or "tool" in header.chat_template
    is_guided = options.strategy == "guided" or (options.strategy == "auto" and not has_tools)
    return is_guided and options.tries != 1 and options.speculate


def plan_models(
    loader: Loader, model: Header | RemoteModel, explorer: Header | None, overrides: Overrides, reserve: int
) -> ModelPlans:
    if isinstance(model, RemoteModel):
        return ModelPlans(model, None, explorer)
    return loader.plan(model, explorer, overrides, reserve)


def load_models(
    loader: Loader, plans: ModelPlans, options: SessionOptions, state: Path | None, on_report: OnReport
) -> LoadedModels:
    if not isinstance(model := plans.header, RemoteModel):
        return loader.load(plans, options, state, on_report)
    from edgekit.chat.remote import RemoteBackend  # slow to import

    if options.mtp:
        raise RefusedError("--mtp cannot be used with --base-url. Leave out one or the other.")
    on_report(progress.Warning(model.warning))
    if plans.explorer_header:
        on_report(progress.Warning(f"The server's model explores too, so {plans.explorer_header.name} is not loaded."))
    if not (limits := [*filter(None, (model.context, options.overrides.context))]):
        on_report(progress.Warning(f"The server names no context, so {_ASSUMED_CONTEXT:,} is assumed. Give --ctx."))
    backend = RemoteBackend(model, min(limits, default=_ASSUMED_CONTEXT), catalog.defaults_for(model).reply_tokens)
    return LoadedModels(plans, backend, backend)
