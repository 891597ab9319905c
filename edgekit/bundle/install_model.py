"""Install a bundle's model and its Docker image: both, or neither."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from edgekit.bundle.archive import Bundle
from edgekit.bundle.manifest import CHECKSUMS, IMAGE, INSTRUCTIONS, Image
from edgekit.bundle.staging import staging_folder
from edgekit.bundle.target import machine_name
from edgekit.model import local, reports, split, store
from edgekit.model.header import read_header
from edgekit.model.shape import read_shape
from edgekit.sandbox.base import NoSandboxError
from edgekit.system import storage
from edgekit.system.errors import RefusedError
from edgekit.system.progress import OnProgress, Progress

_MAX_STEM_LENGTH = 48


def install(bundle: Bundle, on_progress: OnProgress, *, docker: bool) -> dict[str, Any]:
    """Install the model and make it the default. Return the command's JSON output."""
    manifest = bundle.manifest
    members, image = manifest.under("model"), manifest.contents.image if docker else None
    images = [member for member in manifest.members if image and member.name == IMAGE]
    if image:
        _check_docker(image)
    bundle.check([member for member in manifest.members if member.name in (INSTRUCTIONS, CHECKSUMS)], on_progress)
    name = manifest.contents.model.removeprefix("model/")
    hashes = [member.sha256 for member in members if member.file_name in split.parts(name)]
    # The folder's name has a content hash, so that another model of the same name replaces nothing.
    identity = reports.path_for(hashes).stem[:8]
    folder = local.models_folder() / f"{split.stem(name)[:_MAX_STEM_LENGTH]}-{identity}"
    with staging_folder(local.models_folder(), sum(member.size for member in (*members, *images))) as scratch:
        (staged := scratch / "model").mkdir()
        bundle.extract(members, staged, "Unpacking the model", on_progress)
        _check_model(staged / name, bundle.path)
        (staged / local.BUNDLE_RECORD).write_bytes(manifest.encode())
        if image:
            bundle.extract(images, scratch, "Unpacking the image", on_progress)
            _load(scratch / IMAGE, image, on_progress)
        _commit(staged, folder, name)
    if (report := folder / reports.FILE_NAME).exists():
        storage.write_atomically(reports.path_for(hashes), report.read_bytes())
    found = {"path": str(folder / name), "licence": manifest.contents.licence}
    return found | {"image": image.name if image else None, "command": None}


def _check_model(path: Path, bundle: Path) -> None:
    try:
        read_shape(read_header(path))
    except RefusedError as error:
        cause = str(error).replace(str(path), path.name)
        raise RefusedError(f"The model in {bundle} cannot be used: {cause}") from None


def _commit(staged: Path, folder: Path, name: str) -> None:
    with ExitStack() as undo:
        if folder.exists():  # reinstalling repairs a damaged copy
            for file in staged.iterdir():
                file.replace(folder / file.name)
        else:
            staged.rename(folder)
            undo.callback(folder.rename, staged)
        store.set_default(folder / name)
        undo.pop_all()


def _check_docker(image: Image) -> None:
    from edgekit.sandbox import docker_engine  # the SDK takes 0.1 s to load

    without = "To install the rest, add --no-docker."
    try:
        machine = machine_name(docker_engine.engine_machine())
    except NoSandboxError as error:
        raise RefusedError(f"This bundle holds a Docker image. {error}\n{without}") from None
    if machine != image.machine:
        raise RefusedError(
            f"This bundle's Docker image is for {image.machine}, and Docker here is {machine}. {without}"
        )


def _load(path: Path, image: Image, on_progress: OnProgress) -> None:
    from edgekit.sandbox import docker_engine

    on_progress(Progress("Loading the image", 0, 1))
    docker_engine.load_image(path, image.name)
    on_progress(Progress("Loading the image", 1, 1))
