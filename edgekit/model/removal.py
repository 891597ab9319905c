"""Delete a model that edgekit or the hub's client installed."""

import json
from contextlib import suppress
from pathlib import Path

from edgekit.model import catalog, local, reference, split, store
from edgekit.model.local import LocalModel
from edgekit.system.errors import RefusedError
from edgekit.system.storage import real_path


def find(name: str) -> LocalModel:
    """The one model that the name means. Unlike `store.resolve`, this refuses an ambiguous name."""
    try:
        models, path = store.all_models(), store.resolve(name).absolute()
    except store.UnknownModelError:
        raise RefusedError(f"{name} is not on this machine. `edgekit models` lists those that are.") from None
    in_catalog, on_hub, is_file = catalog.lookup(name), reference.parse(name), Path(name).is_file()
    managed = [model for model in models if model.place != "elsewhere"]
    matches = [m for m in models if any(real_path(path) == real_path(copy) for copy in (m.path, *m.older))]
    if in_catalog and not in_catalog[1] and not is_file:  # a catalog name with no type
        matches += [m for m in managed if m.header and catalog.entry_for(m.header) == in_catalog[0]]
    elif on_hub and not on_hub.wanted:  # a whole repository
        matches += [m for m in models if (m.repository or "").lower() == on_hub.repository.lower()]
    elif not is_file:  # a bare file name
        matches += [m for m in managed if m.path.name == path.name == Path(name).name]
    if not is_file:
        matches += [m for m in models if m.name.lower() == name.strip().lower()]
    matches = list(dict.fromkeys(matches))
    if len(matches) > 1:
        names = [model.name for model in matches]
        choices = names if len(set(names)) == len(names) else [str(model.path) for model in matches]
        raise RefusedError(f"{name} could mean several files. Name one of: {reference.listed(choices)}.")
    if not matches:
        raise RefusedError(f"{path} is not a model that edgekit manages. See `edgekit models`, or delete it yourself.")
    return matches[0]


def remove(model: LocalModel) -> None:
    copies = (model.path, *model.older)
    if model.place == "hub cache":
        from edgekit.model import hub  # slow to import

        parts = (copy.with_name(name) for copy in copies for name in split.parts(copy.name))
        hub.remove_cached([part for part in parts if part.exists()])
    elif model.place == "edgekit":
        if bundled := _bundled_with(model):
            for path in bundled:
                path.unlink(missing_ok=True)
            with suppress(OSError):  # the user has put more there
                model.path.parent.rmdir()
        for part in model.parts:
            part.unlink()
    if store.saved_default() in copies:
        store.clear_default()


def _bundled_with(model: LocalModel) -> list[Path]:
    """The files that were installed with the model, if it came in a bundle."""
    record = model.path.with_name(local.BUNDLE_RECORD)
    with suppress(OSError, ValueError, KeyError, TypeError):
        members = [Path(member["name"]) for member in json.loads(record.read_bytes())["members"]]
        if Path("model", model.path.name) in members:
            return [record, *(record.with_name(member.name) for member in members if member.parent.name == "model")]
    return []
