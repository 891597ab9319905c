"""Make a bundle. Nothing here uses the network."""

import codecs
import json
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from edgekit.bundle import archive, installer, repack
from edgekit.bundle.manifest import IMAGE, INSTRUCTIONS, Contents, Image, Manifest, is_allowed
from edgekit.bundle.target import machine_name
from edgekit.bundle.wheelhouse import Wheelhouse
from edgekit.model import catalog, licence, reference, reports, split
from edgekit.model.header import Header
from edgekit.model.shape import read_shape
from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress, Progress

_MAX_LICENCE_BYTES = 2**20
_INSTRUCTIONS = """\
This is an edgekit bundle of {title} {file_type}. Licence: {licence}.

On a machine with only Python, if it holds wheels:  python3 BUNDLE
Where edgekit is installed:                         edgekit bundle install BUNDLE
By hand:                                            tar xf BUNDLE && sha256sum -c SHA256SUMS

Its wheels: {wheels}
"""


def create(
    model: Header,
    output: Path,
    on_progress: OnProgress,
    wheels: Wheelhouse | None = None,
    image_name: str | None = None,
    licence_file: Path | None = None,
) -> Manifest:
    read_shape(model)
    if output.exists() and any(map(output.samefile, model.paths)):
        raise RefusedError(f"{output} is the model itself. Choose another name for the bundle.")
    parts = dict(zip(_member_names(model), model.paths, strict=True))
    files = _documents(model, licence_file)
    storage.clear_abandoned(output.parent, output.name)
    storage.home().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".bundle-", dir=storage.home()) as scratch:  # /tmp may be RAM
        image = None
        if wheels:
            files |= {f"wheels/{path.name}": path for path in (repack.own_wheel(Path(scratch)), *wheels.files)}
        if image_name:
            files[IMAGE] = Path(scratch, IMAGE)
            image = _save_image(image_name, Path(scratch, IMAGE), on_progress)
        target, extras = (wheels.target, wheels.extras) if wheels else (None, [])
        description = model.name, model.file_type, licence.name_of(model)
        contents = Contents(version("edgekit"), next(iter(parts)), *description, target, extras, image)
        total = sum(len(one) if isinstance(one, bytes) else one.stat().st_size for one in (parts | files).values())
        with archive.writing(output, total, on_progress) as writer:
            text = _INSTRUCTIONS.format(**vars(contents), wheels=target or "none")
            writer.add(INSTRUCTIONS, text.encode(errors="replace"))
            hashes = [writer.add(name, path).sha256 for name, path in parts.items()]
            if (report := reports.path_for(hashes)).exists():
                writer.add(f"model/{reports.FILE_NAME}", report)
            for name, content in files.items():
                writer.add(name, content)
            return writer.finish(contents, installer.sources())


def _member_names(model: Header) -> list[str]:
    """The model's names in the bundle: its own, unless the installer would refuse them or not list them."""
    names = [f"model/{path.name}" for path in model.paths]
    if all(map(is_allowed, names)) and reference.language_models(names) and [*split.parts(names[0])] == names:
        return names
    count = len(names)
    return list(split.parts(split.part_name("model/model", 1, count))) if count > 1 else ["model/model.gguf"]


def _documents(model: Header, licence_file: Path | None) -> dict[str, Path | bytes]:
    documents: dict[str, Path | bytes] = {path.name: path for path in licence.files_of(model)}
    if licence_file:
        text = storage.read_small(licence_file, _MAX_LICENCE_BYTES, "a licence")
        if not text.strip():
            raise RefusedError(f"{licence_file} is empty. Give the text of the model's licence.")
        if b"\0" in text and not text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise RefusedError(f"{licence_file} is not text. Give the model's licence as a text file.")
        documents = {name: path for name, path in documents.items() if name.upper() != "LICENSE"} | {"LICENSE": text}
    if not any(name.lower().startswith("licen") for name in documents):
        source = model.metadata.get("general.license.link") or model.metadata.get("edgekit.source")
        statement = f"{model.name}\nLicence: {licence.name_of(model)}\n" + (f"See: {source}\n" if source else "")
        documents["LICENSE"] = statement.encode(errors="replace")
    if entry := catalog.entry_for(model):
        record = {"version": catalog.BUNDLED_ENTRY_VERSION, "entry": msgspec.to_builtins(entry)}
        documents[catalog.BUNDLED_ENTRY_FILE] = json.dumps(record, indent=2).encode()
    return {f"model/{name}": content for name, content in documents.items()}


def _save_image(name: str, path: Path, on_progress: OnProgress) -> Image:
    from edgekit.sandbox import docker_engine  # the SDK takes 0.1 s to load

    on_progress(Progress("Saving the image", 0, 1))
    name, machine = docker_engine.save_image(name, path)
    on_progress(Progress("Saving the image", 1, 1))
    return Image(name, machine_name(machine))
