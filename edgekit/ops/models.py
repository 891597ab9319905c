"""Find, describe, choose and remove the models on this machine."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edgekit.model import catalog, licence, remote, removal, store
from edgekit.model.header import Header as Header
from edgekit.model.header import read_header
from edgekit.model.local import LocalModel
from edgekit.model.remote import RemoteModel as RemoteModel
from edgekit.model.resolved import ResolvedModel, resolve_model
from edgekit.model.shape import read_shape
from edgekit.profiles.memory import cache_bytes
from edgekit.session.models import ModelSource as ModelSource
from edgekit.session.models import read_chat_model
from edgekit.system import progress
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnReport

_PROVENANCE = {"source": "edgekit.source", "licence": "general.license", "recipe": "edgekit.recipe"}


@dataclass(frozen=True)
class ListedModel:
    name: str
    path: str
    place: str
    default: bool
    type: str | None
    bytes: int
    parts: int
    licence: str | None
    problem: str | None


@dataclass(frozen=True)
class ModelList:
    default: str | None
    models: list[ListedModel]


@dataclass(frozen=True)
class ModelFacts:
    parts: int
    layers: int
    attention_layers: int
    vocabulary: int
    trained_context: int
    kv_bytes_per_token: int
    recurrent_bytes: int
    has_chat_template: bool


def find(reference: str | None) -> Path:
    """The file that a MODEL argument names; for None, the default model."""
    return store.resolve(reference)


def find_chat_model(reference: str | None, base_url: str | None) -> ModelSource:
    """Like `find`, but with a URL, the reference is a model's name on that server."""
    return find(reference) if base_url is None else remote.connect(base_url, reference)


def find_default() -> Path | None:
    """None if a model has yet to be downloaded or chosen."""
    try:
        return store.resolve(None)
    except store.NotInstalledError:
        return None


def find_or_published(reference: str) -> ResolvedModel:
    """Like `find`, but a catalog model need not be downloaded."""
    return resolve_model(reference)


def check(path: Path) -> Header:
    """Refuses a file that is not a text model's GGUF."""
    return read_header(path)


def inspect(path: Path) -> tuple[Header, ModelFacts, dict[str, str]]:
    """The last is what the file records of its source, licence and recipe."""
    header = read_header(path)
    shape = read_shape(header)
    facts = ModelFacts(
        parts=len(header.paths),
        layers=len(shape.layers),
        attention_layers=sum(layer.cache_values > 0 for layer in shape.layers),
        vocabulary=shape.vocabulary,
        trained_context=shape.trained_context,
        kv_bytes_per_token=cache_bytes(shape.layers, 1, "f16"),
        recurrent_bytes=sum(layer.state_bytes for layer in shape.layers),
        has_chat_template=bool(header.chat_template),
    )
    provenance = {name: str(header.metadata[key]) for name, key in _PROVENANCE.items() if key in header.metadata}
    return header, facts, provenance


def catalog_names() -> list[str]:
    return list(catalog.entries())


def list_all(on_report: OnReport) -> ModelList:
    models, default = store.all_models(), None
    try:
        default = find_default()
    except RefusedError as error:
        on_report(progress.Warning(str(error)))
    default = default and default.absolute()
    return ModelList(str(default) if default else None, [_listed(model, default) for model in models])


def set_default(path: Path, on_report: OnReport) -> None:
    read_shape(read_chat_model(path))
    store.set_default(path)
    warn_if_overridden(on_report)


def warn_if_overridden(on_report: OnReport) -> None:
    """The config file or the environment may name a model, which then wins over the default."""
    with suppress(RefusedError):  # the work is done, and the next command will name the mistake
        for warning in store.override_warnings():
            on_report(progress.Warning(warning))


def remove(names: Sequence[str]) -> Iterator[ListedModel]:
    """Yields each model as it is removed. Every name is checked before any file goes."""
    for model in dict.fromkeys(map(removal.find, names)):
        listed = _listed(model, None)
        removal.remove(model)
        yield listed


def _listed(model: LocalModel, default: Path | None) -> ListedModel:
    return ListedModel(
        name=model.name,
        path=str(model.path),
        place=model.place,
        default=default in (model.path, *model.older),
        type=model.header.file_type if model.header else None,
        bytes=sum(part.stat().st_size for part in model.parts),
        parts=len(model.parts),
        licence=licence.name_of(model.header) if model.header else None,
        problem=model.problem,
    )
