"""Find the file that a MODEL argument means, and the default model, without the network."""

import json
import os
from pathlib import Path

from edgekit.model import catalog, local, split
from edgekit.model import reference as hub_names
from edgekit.model.local import LocalModel
from edgekit.system import config, storage
from edgekit.system.errors import RefusedError

_FORMAT_VERSION = 1


class UnknownModelError(RefusedError):
    """No model on this machine has that name."""


class NotInstalledError(UnknownModelError):
    """The model has to be downloaded or chosen first."""


def resolve(reference: str | None) -> Path:
    """A GGUF path, a catalog name, a name that `edgekit models` lists, or None for the default model."""
    if reference is None:
        return _default()
    path = storage.user_path(reference)
    if os.path.isfile(path):  # noqa: PTH113 (never raises)
        first = path.with_name(split.first_part(path.name))
        return first if first.is_file() else path
    if named := catalog.lookup(reference):
        if found := installed(*named):
            return found
        raise NotInstalledError(f"{reference} is not downloaded. While online, run `edgekit pull {reference}`.")
    if reference.strip() and os.path.exists(path):  # noqa: PTH110
        return path
    if found := _listed_as(reference):
        return found
    name = hub_names.parse(reference)
    pull = f" If it is on the hub, run `edgekit pull {reference}` while online." if name else ""
    raise UnknownModelError(
        f"{reference.strip() or 'A model with no name'} does not exist. Give a GGUF file, a name from "
        f"`edgekit models`, or one of: {', '.join(catalog.entries())}.{pull}"
    )


def installed(entry: catalog.Entry, file_type: str | None) -> Path | None:
    """The entry's file of that type; without a type, the one last chosen or else the largest.

    A file that a bundle brought counts under any name, if its header says that it is this model.
    """
    models = local.find_models()
    types = [file_type] if file_type else list(entry.files)[::-1]
    present = [model.path for kind in types for model in models if model.published_as == (entry, kind)]
    for model in models:
        header = model.header if model.place == "edgekit" and not model.published_as else None
        if header and catalog.entry_for(header) == entry and file_type in (None, header.file_type):
            present.append(model.path)
    chosen = saved_default()
    return chosen if chosen in present else next(iter(present), None)


def all_models() -> list[LocalModel]:
    """Every local GGUF, usable or not, and the default model wherever it lies."""
    models, chosen = local.find_models(), saved_default()
    if chosen and chosen.is_file() and all(chosen not in (model.path, *model.older) for model in models):
        models.append(LocalModel(chosen, "elsewhere", chosen.name))
    return models


def installed_models() -> list[Path]:
    """Every local GGUF that the agent can use."""
    return [model.path for model in all_models() if not model.problem]


def local_path(file_name: str) -> Path:
    return local.models_folder() / file_name


def set_default(path: Path) -> None:
    """Make this file the default model."""
    # A path through `..` would break when the current folder goes.
    place = storage.real_path(path) if ".." in path.parts else path.absolute()
    record = {"version": _FORMAT_VERSION, "path": str(place)}
    storage.write_atomically(_default_file(), json.dumps(record).encode())


def override_warnings() -> list[str]:
    """Warn if a setting names a model, since that overrides the saved default."""
    setting = config.settings().get("model")
    if not setting:
        return []
    return [f"{setting.source} names the model {setting.value}, which is used until you take that out."]


def clear_default() -> None:
    _default_file().unlink(missing_ok=True)


def saved_default() -> Path | None:
    record = _default_file()
    if not record.exists():
        return None
    try:
        return Path(json.loads(record.read_bytes())["path"])
    except (ValueError, KeyError, TypeError):
        raise RefusedError(f"{record} is damaged. Delete it and choose a model again.") from None


def _listed_as(reference: str) -> Path | None:
    models = local.find_models()
    if name := hub_names.parse(reference):
        files = {m.file: m.path for m in models if (m.repository or "").lower() == name.repository.lower()}
        found = hub_names.matching(name.wanted, files)
        chosen = [file for file in found if files[file] == saved_default()]
        return files[hub_names.only(name, chosen or found)] if found else None
    wanted = split.stem(reference.strip().lower())
    return next((model.path for model in models if split.stem(model.path.name).lower() == wanted), None)


def _default() -> Path:
    if setting := config.settings().get("model"):
        try:
            return resolve(str(setting.value))
        except RefusedError as error:
            raise type(error)(f"{setting.source} names the model, but {error}") from None
    chosen = saved_default()
    if chosen and chosen.is_file():
        return chosen
    if len(usable := installed_models()) == 1:
        return usable[0]
    for entry in catalog.entries().values():
        if found := installed(entry, None):
            return found
    if usable:
        raise NotInstalledError(
            f"{len(usable)} models are installed, and none is the default. See `edgekit models`, then run "
            "`edgekit models default NAME`, or name one with --model."
        )
    if chosen:
        raise NotInstalledError(f"The default model, {chosen}, is gone. Name one with `edgekit models default`.")
    raise NotInstalledError(
        f"No model is installed. While online, run `edgekit pull {catalog.DEFAULT_MODEL}`, "
        "or name a GGUF file with --model."
    )


def _default_file() -> Path:
    return storage.home() / "default-model.json"
