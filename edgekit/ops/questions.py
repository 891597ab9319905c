"""Answer a question, or find code. The model only reads, so these need no session, copy or sandbox."""

import threading
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from edgekit.agent import events
from edgekit.agent.attachments import attach
from edgekit.agent.explorer import explorer
from edgekit.agent.explorer.citations import Findings
from edgekit.agent.instructions import project_instructions
from edgekit.agent.questions import Chat
from edgekit.agent.questions import check_message as check_message
from edgekit.agent.tools.tree import FileTree
from edgekit.chat.backend import GenerationSettings
from edgekit.model import catalog
from edgekit.session import served
from edgekit.session.models import LoadedModels, LocalLoader, ModelSource, describe_model, load_models, plan_models
from edgekit.session.options import SessionOptions
from edgekit.session.store import quota
from edgekit.system.progress import OnReport
from edgekit.workspace.listing import check_repository, list_files


def ask(
    model: ModelSource,
    question: str,
    options: SessionOptions,
    on_event: events.OnEvent,
    stop: threading.Event,
    *,
    use_tools: bool = True,
    texts: Mapping[str, str] | None = None,
) -> events.Done:
    tree = _project_tree(options.repository)
    attached = attach(question, tree, texts)
    with closing(_load(model, options, on_event)) as models:
        backend = models.backend
        instructions, cut = project_instructions(tree.root, tree, backend.context, backend.count)
        for warning in filter(None, [*attached.warnings, cut]):
            on_event(events.Warning(warning))
        settings = options.settings(model, catalog.defaults_for(models.plans.header), None)
        generation = GenerationSettings(settings.thinking, settings.thinking_budget, options.temperature, options.seed)
        chat = Chat(backend, tree, generation, options.system, instructions, use_tools=use_tools)
        for event in chat.ask(attached, stop):
            on_event(event)
    assert isinstance(event, events.Done)
    return event


def explore(
    model: ModelSource, query: str, options: SessionOptions, on_event: events.OnEvent, stop: threading.Event
) -> Findings:
    tree = _project_tree(options.repository)
    with closing(_load(model, options, on_event)) as models:
        search = explorer.explore(models.backend, tree, query, options.seed, stop)
        while True:
            try:
                on_event(next(search))
            except StopIteration as end:
                findings: Findings = end.value
                return findings


def _project_tree(repository: Path) -> FileTree:
    """Without the files that git ignores, so that an .env stays unread."""
    repository = check_repository(repository)
    return FileTree(repository, repository, only=list_files(repository))


def _load(model: ModelSource, options: SessionOptions, on_report: OnReport) -> LoadedModels:
    header, loader = describe_model(model), served.loader_for(model, options) or LocalLoader(options.mtp)
    quota.trim()
    plans = plan_models(loader, header, None, options.overrides, options.reserve)
    return load_models(loader, plans, options, None, on_report)
