"""Get a model from the hub, and make it the default."""

from dataclasses import dataclass
from pathlib import Path

from edgekit.model import catalog, checksum, licence, reference, store
from edgekit.model.header import Header, read_header
from edgekit.model.reference import HubReference
from edgekit.ops import models, profiles
from edgekit.profiles.advice import recommended_type
from edgekit.profiles.offers import Offer as Offer
from edgekit.profiles.offers import offers
from edgekit.profiles.profile import Profile
from edgekit.system import progress
from edgekit.system.display import file_size
from edgekit.system.errors import RefusedError
from edgekit.system.progress import Info, OnProgress, OnReport, Progress

SMOKE_TEST_MODEL = catalog.SMOKE_TEST_MODEL


@dataclass(frozen=True)
class Pulled:
    header: Header
    licence: str | None


def pull(model: str, profile: str | None, on_report: OnReport) -> Pulled:
    """`model` is a catalog name or a hub name. Where it names no type, the best file for the profile is chosen."""
    from edgekit.model.hub import OfflineError  # slow to import

    try:
        path, stated_licence = _download(model, profile, on_report)
    except OfflineError as offline:
        try:
            path, stated_licence = read_header(store.resolve(model)).path, None
        except RefusedError:
            raise offline from None
        on_report(progress.Warning("The hub is out of reach, so this is the copy that was already here."))
    header = read_header(path)
    store.set_default(path)
    if not header.chat_template:
        on_report(progress.Warning("This file has no chat template, so the agent cannot use it."))
    for paper in licence.files_of(header):
        on_report(Info(f"Its terms: {paper}"))
    models.warn_if_overridden(on_report)
    return Pulled(header, stated_licence or licence.name_of(header))


def choices(machine: Profile) -> tuple[list[Offer], list[Path]]:
    """The catalog's files that suit a machine, and the other usable models that are installed."""
    offered = offers(machine)
    paths = {offer.path for offer in offered}
    return offered, [path for path in store.installed_models() if path not in paths]


def install(entry: catalog.Entry, file_type: str, on_progress: OnProgress) -> Path:
    """A catalog model's file. The network is used only if no intact copy is here."""
    path = store.installed(entry, file_type)
    return path if path and _is_intact(path, on_progress) else _fetch(entry, file_type, on_progress)


def _is_intact(path: Path, on_progress: OnProgress) -> bool:
    """In the hub cache a file links to a blob that is named by its hash, so no network is needed to check it."""
    try:
        size = read_header(path).file_bytes
    except RefusedError:
        return False
    stage = f"Checking {path.name}"
    return checksum.matches(path, path.resolve().name, lambda done: on_progress(Progress(stage, done, size)))


def _fetch(entry: catalog.Entry, file_type: str, on_progress: OnProgress) -> Path:
    """Download the ready-made file, or make one from the checkpoint."""
    # Imported here because they are slow, and the TUI lists its choices without them.
    from edgekit.model.pull import download
    from edgekit.quant.job import QuantizeOptions, prepare
    from edgekit.quant.quantize import quantize
    from edgekit.quant.targets import TypeTarget

    if entry.repository:
        return download(HubReference(entry.repository, entry.file_name(file_type)), on_progress)
    path = store.local_path(entry.file_name(file_type))
    with prepare(entry.name, path, [TypeTarget(file_type)], QuantizeOptions(overwrite=True), on_progress) as job:
        quantize(job, on_progress, score=False)
    return path


def _download(model: str, profile: str | None, on_report: OnReport) -> tuple[Path, str | None]:
    """The file, and the licence that its repository states."""
    from edgekit.model.pull import choose, download

    if named := catalog.lookup(model):
        return _download_entry(*named, profile, on_report), None
    name = reference.parse(model)
    if name is None:
        raise RefusedError(
            f"{model.strip() or 'An empty name'} is not in the catalog. Choose from {', '.join(catalog.entries())}, or "
            "give a hub repository, as in owner/name:Q4_K_M. For a file that is already here, use "
            "`edgekit models default FILE`."
        )
    for entry in catalog.entries().values():
        if name == HubReference(entry.repository or ""):
            return _download_entry(entry, None, profile, on_report), None
    choice = choose(name, 0 if name.wanted else profiles.find(profile).budget_bytes)
    terms = choice.licence or "not stated; see its page on huggingface.co"
    file = f"{choice.file.repository}/{choice.file.wanted}"
    on_report(Info(f"{file}: {file_size(choice.size)} to download. Licence: {terms}."))
    return download(choice.file, on_report, choice.licence_files), choice.licence


def _download_entry(entry: catalog.Entry, file_type: str | None, profile: str | None, on_report: OnReport) -> Path:
    file_type = file_type or recommended_type(entry, profiles.find(profile))
    size = file_size(entry.download_bytes(file_type))
    on_report(Info(f"{entry.title} {file_type}: {size} to download. Licence: {entry.licence}.\n{entry.note}"))
    if entry.repository:  # even if it is here, since the hub may have a newer one
        return _fetch(entry, file_type, on_report)
    return install(entry, file_type, on_report)
